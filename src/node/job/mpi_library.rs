//! Finds which UCX a node's Open MPI loads.
#![allow(unsafe_code)]

use std::ffi::{OsString, c_uint};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::facts::Ucx;

/// `ompi_info` is looked for beside `mpirun`. Both see the job's `environment`.
pub fn ucx(mpirun: &Path, environment: &[(OsString, OsString)]) -> Ucx {
    let output = |program: &Path, arguments: &[&str]| {
        let mut command = Command::new(program);
        let output = command
            .args(arguments)
            .envs(environment.iter().cloned())
            .stdin(Stdio::null())
            .output()
            .ok()?;
        output
            .status
            .success()
            .then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let ask = [
        "--parsable",
        "--path",
        "libdir",
        "--path",
        "pkglibdir",
        "--param",
        "pml",
        "ucx",
        "--level",
        "9",
    ];
    let Some(info) = output(&mpirun.with_file_name("ompi_info"), &ask) else {
        return Ucx::Unknown;
    };
    let file = |key: &str, name: &str| {
        info.lines()
            .find_map(|line| Some(format!("{}/{name}", line.strip_prefix(key)?)))
    };
    // The UCX layer is a plug-in, or part of the library.
    let files = Vec::from_iter(
        [
            file("path:pkglibdir:", "mca_pml_ucx.so"),
            file("path:libdir:", "libmpi.so.40"),
        ]
        .into_iter()
        .flatten(),
    );
    if !files.is_empty() && !info.contains("mca:pml:ucx:") {
        return Ucx::Missing;
    }
    // In a process of its own, since UCX hooks signals and the allocator as it is loaded.
    let arguments = Vec::from_iter(
        ["job", "ucx-version"]
            .into_iter()
            .chain(files.iter().map(String::as_str)),
    );
    // With `UCX_LOG_LEVEL` set, UCX prints lines of its own.
    output("/proc/self/exe".as_ref(), &arguments)
        .and_then(|text| {
            text.lines()
                .find_map(|line| serde_json::from_str(line).ok())
        })
        .unwrap_or(Ucx::Unknown)
}

/// Prints the version of the UCX that the first of these libraries to have one is linked with.
pub fn print_ucx_version(libraries: &[PathBuf]) -> io::Result<u8> {
    type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
    // SAFETY: these are the libraries that the job itself will load, and `ucp_get_version` has the type that ucp.h declares.
    let version = |path: &PathBuf| unsafe {
        let library = std::mem::ManuallyDrop::new(Library::open(Some(path), RTLD_LAZY).ok()?);
        let [mut major, mut minor, mut release] = [0; 3];
        library.get::<GetVersion>(b"ucp_get_version").ok()?(&mut major, &mut minor, &mut release);
        Some(Ucx::Version(major, minor))
    };
    println!(
        "{}",
        serde_json::to_string(&libraries.iter().find_map(version).unwrap_or(Ucx::Unknown))?
    );
    Ok(0)
}
