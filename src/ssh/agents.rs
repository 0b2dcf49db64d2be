//! Which binary a node of each architecture is sent: one that the user named, this one, or the package's.

use std::collections::BTreeMap;
use std::env::consts::ARCH;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use crate::node::protocol::{self, AGENT_FOLDER, stamp};
use crate::text::printable;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// As `uname -m` and Rust name them, with ELF's `e_machine`.
const ARCHITECTURES: [(&str, u16); 2] = [("x86_64", 62), ("aarch64", 183)];
const MAX_BYTES: u64 = 512 << 20;

static NAMED: OnceLock<BTreeMap<&str, Vec<u8>>> = OnceLock::new();
static OWN: LazyLock<Vec<u8>> =
    LazyLock::new(|| std::fs::read("/proc/self/exe").unwrap_or_default());
static PACKAGED: [OnceLock<Result<Vec<u8>, String>>; ARCHITECTURES.len()] =
    [const { OnceLock::new() }; ARCHITECTURES.len()];

/// Has these files sent to the nodes of their architectures. The error begins with the file at fault.
pub fn prefer(files: &[PathBuf]) -> Result<(), String> {
    let mut named = BTreeMap::new();
    for file in files {
        add(&mut named, file).map_err(|cause| format!("{}: {cause}", file.display()))?;
    }
    let _ = NAMED.set(named);
    Ok(())
}

fn add(named: &mut BTreeMap<&str, Vec<u8>>, file: &Path) -> Result<(), String> {
    let binary = read(file).map_err(|error| error.to_string())?;
    let architecture = check(&binary)?;
    if named.insert(architecture, binary).is_some() {
        return Err(format!(
            "it is the second for {architecture}. Name one for each architecture"
        ));
    }
    Ok(())
}

/// Where a node keeps its agent. The name is the same on every architecture, so that a login need not ask for that.
/// A package's agents are built with its controller, whose hash therefore stands for them.
pub fn path() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let mut hash = blake3::Hasher::new();
        hash.update(&OWN);
        if let Some(named) = NAMED.get() {
            for binary in named.values() {
                hash.update(binary);
            }
        }
        format!("{AGENT_FOLDER}/agent-{}", &hash.finalize().to_hex()[..24])
    });
    &PATH
}

/// The agent for a node whose `uname -m` is `architecture`, or else how to get one.
pub fn binary_for(architecture: &str) -> Result<&'static [u8], String> {
    if let Some(named) = NAMED.get().and_then(|named| named.get(architecture)) {
        return Ok(named);
    }
    if architecture == ARCH {
        return Ok(&OWN);
    }
    let Some(index) = ARCHITECTURES
        .iter()
        .position(|(name, _)| *name == architecture)
    else {
        let architecture = printable(architecture);
        return Err(format!(
            "it is {architecture}, for which there is no agent. Build hopring {VERSION} on the node"
        ));
    };
    PACKAGED[index].get_or_init(|| packaged(architecture)).as_deref().map_err(|cause| {
        format!(
            "it is {architecture}, and {cause}. Install hopring here from a package, which has both agents, or add \
             --agent FILE with bin/hopring from hopring-{VERSION}-{architecture}.tar.gz. scripts/dist builds these"
        )
    })
}

/// A package has PREFIX/bin/hopring, and PREFIX/lib/hopring/agent-ARCHITECTURE.
fn packaged(architecture: &str) -> Result<Vec<u8>, String> {
    let own = std::env::current_exe()
        .map_err(|error| format!("hopring cannot find its own folder: {error}"))?;
    let file = own
        .ancestors()
        .nth(2)
        .unwrap_or(Path::new("/"))
        .join(format!("lib/hopring/agent-{architecture}"));
    let flaw = match read(&file) {
        Ok(binary) => match check(&binary) {
            Ok(found) if found == architecture => return Ok(binary),
            Ok(found) => format!("it is for {found}"),
            Err(flaw) => flaw,
        },
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Err(format!("there is no agent for that at {}", file.display()));
        }
        Err(error) => error.to_string(),
    };
    Err(format!("{} will not do: {flaw}", file.display()))
}

fn read(file: &Path) -> io::Result<Vec<u8>> {
    let metadata = file.metadata()?;
    if !metadata.is_file() || metadata.len() > MAX_BYTES {
        return Err(io::Error::other(format!(
            "it is not a file of at most {} MiB",
            MAX_BYTES >> 20
        )));
    }
    let mut binary = Vec::new();
    File::open(file)?.read_to_end(&mut binary)?;
    Ok(binary)
}

/// The architecture of `binary`, if that is a whole hopring of this version.
fn check(binary: &[u8]) -> Result<&'static str, String> {
    let Some(header) = binary
        .first_chunk::<64>()
        .filter(|header| header.starts_with(b"\x7fELF"))
    else {
        return Err("it is no ELF program. From a tarball or a package, unpack bin/hopring".into());
    };
    // The offsets are those of a 64-bit, little-endian header, in elf(5).
    let e_machine = u16::from_le_bytes([header[18], header[19]]);
    let section_bytes = u16::from_le_bytes([header[58], header[59]]);
    let section_count = u16::from_le_bytes([header[60], header[61]]);
    let known = ARCHITECTURES
        .iter()
        .find(|(_, machine)| header[4..6] == [2, 1] && e_machine == *machine);
    let (architecture, _) = known.ok_or("it is for neither x86_64 nor aarch64")?;
    // The table of sections is the last thing in the file.
    let sections = u64::from_le_bytes(header[40..48].try_into().expect("eight bytes"));
    if sections.saturating_add(u64::from(section_bytes) * u64::from(section_count))
        > binary.len() as u64
    {
        return Err("it is cut short. Copy it again".into());
    }
    let ours = protocol::greeting();
    match stamp::greeting_of(binary) {
        Some(theirs) if theirs == ours => Ok(architecture),
        Some(theirs) => Err(format!(
            "it is `{}`, and this is `{ours}`. Use the same version",
            printable(&theirs)
        )),
        None => Err(format!(
            "it is not hopring, or is older than this one. Use a build of `{ours}`"
        )),
    }
}
