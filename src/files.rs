//! Reads and writes the files that a user names.

use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::error::{Context, Error, Result};
use crate::units;

/// The text of a UTF-8 file of at most `limit` bytes, without its byte order mark.
pub fn read(path: &Path, limit: usize) -> Result<String> {
    read_text(path, limit).map_err(|cause| Error::bad_input(format!("{}: {cause}", path.display())))
}

fn read_text(path: &Path, limit: usize) -> io::Result<String> {
    if fs::metadata(path).is_ok_and(|file| file.len() > limit as u64) {
        return Err(too_large(limit));
    }
    let file = File::open(path)?;
    let kind = file.metadata()?.file_type();
    if kind.is_block_device() || (kind.is_char_device() && !file.is_terminal()) {
        return Err(io::Error::other("a device, not a file."));
    }
    // A pipe has no length to ask for.
    let mut bytes = Vec::new();
    if file.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(too_large(limit));
    }
    let Ok(mut text) = String::from_utf8(bytes) else {
        return Err(io::Error::other("not UTF-8 text. Save it as UTF-8."));
    };
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Ok(text)
}

fn too_large(limit: usize) -> io::Error {
    let limit = units::bytes(limit);
    io::Error::other(format!(
        "larger than the limit of {limit}. Is it the right file?"
    ))
}

/// Replaces the file in one step, so that a reader or a crash never meets half of it.
pub fn write(path: &Path, text: &str) -> Result<()> {
    replace(path, text).context(format_args!("writing {}", path.display()))
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    match Destination::of(path)? {
        Destination::Stdout => io::stdout().write_all(text.as_bytes()),
        Destination::Stderr => io::stderr().write_all(text.as_bytes()),
        Destination::Special => fs::write(path, text),
        Destination::File(file) => swap_in(
            &file,
            fs::metadata(&file).map_or(0o666, |old| old.mode()),
            text.as_bytes(),
        ),
    }
}

enum Destination {
    /// Even where a stream leads to a file, that file is the shell's, and may hold more than this output.
    Stdout,
    Stderr,
    /// A device or a pipe, which is written to and never renamed over.
    Special,
    File(PathBuf),
}

impl Destination {
    fn of(path: &Path) -> io::Result<Self> {
        if is_stdout(path) {
            Ok(Self::Stdout)
        } else if same(path, Path::new("/dev/stderr")) {
            Ok(Self::Stderr)
        } else if path.exists() && !path.is_file() {
            Ok(Self::Special)
        } else {
            Ok(Self::File(resolve(path)?))
        }
    }

    fn check(self) -> io::Result<()> {
        let Self::File(file) = self else {
            return Ok(());
        };
        Ok(access(file.parent().unwrap_or(&file), AccessFlags::W_OK)?)
    }
}

/// The one atomic write: a new file beside `path`, renamed once it is on the disk.
pub fn swap_in(path: &Path, mode: u32, mut contents: impl Read) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)?;
    io::copy(&mut contents, &mut file)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    sync_folder(folder)
}

/// Makes a rename or a removal outlast a power cut, unless the folder cannot be read or its file system cannot do that.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder).and_then(|folder| folder.sync_all()) {
        Err(error) if matches!(error.kind(), PermissionDenied | InvalidInput | Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

/// Whether writing to the path replaces a file. Otherwise it adds to a stream.
pub fn is_replaced(path: &Path) -> bool {
    matches!(Destination::of(path), Ok(Destination::File(_)))
}

/// The time since a file was last written.
pub fn age(path: &Path) -> Option<std::time::Duration> {
    fs::metadata(path).ok()?.modified().ok()?.elapsed().ok()
}

pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || same(path, Path::new("/dev/stdout"))
}

/// Refuses the outputs before the work that would fill them is done, and before any of them is written.
pub fn check_outputs(outputs: &[&Path], inputs: &[&Path]) -> Result<()> {
    for (index, output) in outputs.iter().enumerate() {
        let cause = if inputs.iter().any(|input| same(input, output)) {
            "it is also an input".into()
        } else if outputs[..index].iter().any(|earlier| same(earlier, output)) {
            "it is named twice".into()
        } else if output.is_dir() {
            "it is a folder".into()
        } else if let Err(error) = Destination::of(output).and_then(Destination::check) {
            format!("its folder cannot be written to: {error}")
        } else {
            continue;
        };
        return Err(Error::bad_input(format!(
            "{}: {cause}. Name another file to write.",
            output.display()
        )));
    }
    Ok(())
}

/// Whether two paths lead to one file, or will once it is written.
fn same(a: &Path, b: &Path) -> bool {
    match (fs::metadata(a), fs::metadata(b)) {
        (Ok(a), Ok(b)) => (a.dev(), a.ino()) == (b.dev(), b.ino()),
        _ => resolve(a).is_ok_and(|a| resolve(b).is_ok_and(|b| a == b)),
    }
}

/// The path without links. The file need not exist, but its folder must.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|error| {
        let path = std::path::absolute(path)?;
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(error)?;
        Ok(folder.canonicalize()?.join(name))
    })
}

/// hopring's folder under an XDG base directory, which is `usual` in the home unless `variable` says.
pub fn user_folder(variable: &str, usual: &str) -> Option<PathBuf> {
    let base = match absolute_path_in(variable) {
        Some(base) => base,
        None => absolute_path_in("HOME")?.join(usual),
    };
    Some(base.join("hopring"))
}

pub fn absolute_path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_past_the_limit_is_refused_and_one_at_it_is_read() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}four").unwrap();
        assert_eq!(read(file.path(), 7).unwrap(), "four");
        assert!(
            read(file.path(), 6)
                .unwrap_err()
                .message
                .contains("limit of 6 B")
        );
    }

    #[test]
    fn writing_follows_a_link_keeps_a_file_private_and_leaves_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let (file, link) = (folder.path().join("file"), folder.path().join("link"));
        write(&file, "old").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        std::os::unix::fs::symlink(&file, &link).unwrap();
        write(&link, "new").unwrap();
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        assert_eq!(fs::metadata(&file).unwrap().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}
