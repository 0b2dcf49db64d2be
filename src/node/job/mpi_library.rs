//! Asks a node's Open MPI how it was built, and which UCX it loads.
#![allow(unsafe_code)]

use std::ffi::{OsString, c_uint};
use std::io::{self, Read};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::facts::Ucx;
use crate::node::poll::{Timeout, poll_until};

/// For each program. Two fit in the deadline of the call that runs them.
const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const INFO: &str = "ompi_info";
const ASK_FOR_UCX: &str = "--parsable --path libdir --path pkglibdir --param pml ucx --level 9";
const ASK_FOR_BUILD: &str = "--parsable -c --param pml all --level 9";

/// `ompi_info` is looked for beside `mpirun`. Both see the job's `environment`.
pub fn ucx(mpirun: &Path, environment: &[(OsString, OsString)]) -> Ucx {
    let mut ask = Command::new(mpirun.with_file_name(INFO));
    ask.args(ASK_FOR_UCX.split(' '))
        .envs(environment.iter().cloned());
    let Ok(info) = output(&mut ask, TIMEOUT) else {
        return Ucx::Unknown;
    };
    // The UCX layer is a plug-in, or part of the library.
    let mut files = Vec::new();
    for (key, name) in [
        ("path:pkglibdir:", "mca_pml_ucx.so"),
        ("path:libdir:", "libmpi.so.40"),
    ] {
        if let Some(folder) = info.lines().find_map(|line| line.strip_prefix(key)) {
            files.push(format!("{folder}/{name}"));
        }
    }
    if !files.is_empty() && !info.contains("mca:pml:ucx:") {
        return Ucx::Missing;
    }

    // In a process of its own, since UCX hooks signals and the allocator as it is loaded.
    let mut load = Command::new("/proc/self/exe");
    load.args(["job", "ucx-version"])
        .args(files)
        .envs(environment.iter().cloned());
    let Ok(text) = output(&mut load, TIMEOUT) else {
        return Ucx::Unknown;
    };
    // With `UCX_LOG_LEVEL` set, UCX prints lines of its own.
    text.lines()
        .find_map(|line| serde_json::from_str(line).ok())
        .unwrap_or(Ucx::Unknown)
}

/// What `ompi_info --parsable` says of the build's options, and of its messaging layers.
pub fn build_info(mpirun: &Path) -> io::Result<String> {
    let mut program = mpirun.with_file_name(INFO);
    // A wrapper round mpirun has none beside it.
    if !program.is_file() {
        program = INFO.into();
    }
    output(
        Command::new(program).args(ASK_FOR_BUILD.split(' ')),
        TIMEOUT,
    )
    .map_err(|error| io::Error::other(format!("{INFO}: {error}")))
}

/// What a program prints, if it succeeds within `timeout`. One that takes longer is killed.
fn output(command: &mut Command, timeout: Duration) -> io::Result<String> {
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut stdout = child.stdout.take().expect("it is piped");
    let reader = thread::spawn(move || {
        let mut bytes = Vec::new();
        stdout.read_to_end(&mut bytes).map(|_| bytes)
    });
    let ended = poll_until(&mut Timeout::after(timeout), POLL_INTERVAL, || {
        if !reader.is_finished() {
            return None;
        }
        child.try_wait().transpose()
    });
    let Some(status) = ended else {
        child.kill()?;
        // On a thread, as a process that is stuck on a dead file server may never end.
        thread::spawn(move || child.wait());
        return Err(io::Error::other(format!(
            "it did not end within {timeout:?}"
        )));
    };
    let status = status?;
    if !status.success() {
        return Err(io::Error::other(format!("it failed ({status})")));
    }
    let bytes = reader.join().expect("reading does not panic")?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Prints the version of the UCX that the first of these libraries to have one is linked with.
pub fn print_ucx_version(libraries: &[PathBuf]) -> io::Result<u8> {
    let version = libraries.iter().find_map(|path| linked_ucx(path));
    println!(
        "{}",
        serde_json::to_string(&version.unwrap_or(Ucx::Unknown))?
    );
    Ok(0)
}

fn linked_ucx(library: &Path) -> Option<Ucx> {
    type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
    let mut major = 0;
    let mut minor = 0;
    let mut release = 0;
    // SAFETY: the job itself will load this library, and `ucp_get_version` has the type that ucp.h declares.
    unsafe {
        let library = ManuallyDrop::new(Library::open(Some(library), RTLD_LAZY).ok()?);
        let get_version = library.get::<GetVersion>(b"ucp_get_version").ok()?;
        get_version(&mut major, &mut minor, &mut release);
    }
    Some(Ucx::Version(major, minor))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, timeout: Duration) -> Result<String, String> {
        output(Command::new("sh").args(["-c", script]), timeout).map_err(|error| error.to_string())
    }

    #[test]
    fn a_program_gives_all_its_output_or_the_reason_why_not() {
        let more_than_a_pipe_holds = shell("head -c 200000 /dev/zero", TIMEOUT);
        assert_eq!(more_than_a_pipe_holds.unwrap().len(), 200_000);
        assert_eq!(
            shell("echo half; exit 3", TIMEOUT).unwrap_err(),
            "it failed (exit status: 3)"
        );
    }

    #[test]
    fn a_program_that_hangs_is_given_up_on_whether_or_not_it_has_closed_its_output() {
        for script in ["exec sleep 900", "exec sleep 900 >&-"] {
            assert_eq!(
                shell(script, Duration::from_millis(100)).unwrap_err(),
                "it did not end within 100ms"
            );
        }
    }
}
