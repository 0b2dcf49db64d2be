//! Starts a UCX as a job would, to learn its version and the RDMA devices that it really has.
#![allow(unsafe_code)]

use std::ffi::{c_uint, c_void};
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, ptr};

use libloading::os::unix::{Library, RTLD_LAZY};

use super::query;
use crate::facts::Ucx;
use crate::facts::libraries::Verbs;
use crate::node::host::libraries::has_verbs_module;
use crate::node::protocol::job::{Environment, FoundUcx};

/// The lines that [`describe`] prints beside UCX's own.
const NOT_FOUND: &str = "hopring: no ucx";
const VERSION: &str = "hopring: version ";
const STARTED: &str = "hopring: started";
const HAS_VERBS_MODULE: &str = "hopring: verbs module";
const MODULE_NOT_LOADED: &str = "hopring: a module for verbs did not load";

/// Asks the UCX that the first of these libraries to have one is linked with. `None` if none has.
pub fn ask(libraries: &[String], environment: &Environment) -> Option<FoundUcx> {
    // In a process of its own, since UCX hooks signals and the allocator as it is loaded.
    let mut load = Command::new("/proc/self/exe");
    load.args(["job", "ucx"])
        .args(libraries)
        .envs(environment.iter().cloned())
        // A job's settings replace these too, whatever a login script or ucx.conf says.
        .env("UCX_NET_DEVICES", "all")
        .env("UCX_TLS", "ib,self");
    // This binary loads libibverbs as it starts. An installation that has one of its own needs that one.
    let mut folders: Vec<PathBuf> = Vec::new();
    folders.extend(
        query::variable(environment, "LD_LIBRARY_PATH")
            .iter()
            .flat_map(env::split_paths),
    );
    folders.extend(
        libraries
            .iter()
            .filter_map(|file| Some(Path::new(file).parent()?.into())),
    );
    folders.retain(|folder| folder.is_absolute());
    load.env(
        "LD_LIBRARY_PATH",
        env::join_paths(folders).unwrap_or_default(),
    );
    match query::output(&mut load) {
        Ok(text) => read(&text),
        Err(_) => Some(FoundUcx::UNKNOWN),
    }
}

fn read(text: &str) -> Option<FoundUcx> {
    let mut found = FoundUcx::UNKNOWN;
    let mut devices = Vec::new();
    for line in text.lines() {
        if line == NOT_FOUND {
            return None;
        }
        if let Some(version) = line.strip_prefix(VERSION) {
            found.version = serde_json::from_str(version).unwrap_or(Ucx::Unknown);
        }
        devices.extend(device_of(line));
    }
    devices.sort();
    devices.dedup();
    // That may be the doing of the libibverbs that this binary has loaded, which the job will not have.
    if text.contains(STARTED) && !text.contains(MODULE_NOT_LOADED) {
        found.verbs = if devices.is_empty() && !text.contains(HAS_VERBS_MODULE) {
            Verbs::NoModule
        } else {
            Verbs::Devices(devices)
        };
    }
    Some(found)
}

/// The device in a line such as `#  resource 1  :  md 1  dev 1  flags -- rc_verbs/mlx5_0:1`.
fn device_of(line: &str) -> Option<String> {
    if !line.starts_with('#') || !line.contains("resource") {
        return None;
    }
    let (_, device) = line.split_whitespace().last()?.split_once('/')?;
    let (name, _) = device.rsplit_once(':')?;
    Some(name.into())
}

/// The other process's part: prints what [`read`] takes.
pub fn describe(libraries: &[PathBuf]) -> io::Result<u8> {
    for path in libraries {
        // SAFETY: the job itself will load this library.
        let Ok(library) = (unsafe { Library::open(Some(path), RTLD_LAZY) }) else {
            continue;
        };
        let library = ManuallyDrop::new(library);
        let Some(version) = version(&library) else {
            continue;
        };
        println!("{VERSION}{}", serde_json::to_string(&version)?);
        io::stdout().flush()?;
        if print_resources(&library, version).is_some() {
            println!("{STARTED}");
        }
        let maps = std::fs::read_to_string("/proc/self/maps")?;
        let uct = maps
            .split_whitespace()
            .find(|word| word.contains("/libuct.so"));
        if maps.contains("libuct_ib.so") {
            println!("{HAS_VERBS_MODULE}");
        } else if uct.is_some_and(|file| has_verbs_module(Path::new(file))) {
            println!("{MODULE_NOT_LOADED}");
        }
        return Ok(0);
    }
    println!("{NOT_FOUND}");
    Ok(0)
}

fn version(library: &Library) -> Option<Ucx> {
    type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
    let mut major = 0;
    let mut minor = 0;
    let mut release = 0;
    // SAFETY: `ucp_get_version` has the type that ucp.h declares.
    unsafe {
        let get_version = library.get::<GetVersion>(b"ucp_get_version").ok()?;
        get_version(&mut major, &mut minor, &mut release);
    }
    Some(Ucx::Version(major, minor))
}

/// Makes a context, which opens every device that UCX can use, and has UCX list them.
fn print_resources(library: &Library, version: Ucx) -> Option<()> {
    type Context = *mut c_void;
    type Init = unsafe extern "C" fn(c_uint, c_uint, *const u64, *const c_void, *mut Context) -> i8;
    type Print = unsafe extern "C" fn(Context, *mut libc::FILE);
    type Cleanup = unsafe extern "C" fn(Context);
    let Ucx::Version(major, minor) = version else {
        return None;
    };
    // `ucp_params_t` begins with a mask of the fields that are set, and the features. Tag matching is all that MPI needs.
    let mut parameters = [0_u64; 64];
    parameters[..2].fill(1);
    let mut context = ptr::null_mut();
    // SAFETY: the functions have the types that ucp.h declares, and UCX reads only the parameters that the mask names.
    unsafe {
        let init = library.get::<Init>(b"ucp_init_version").ok()?;
        let print = library.get::<Print>(b"ucp_context_print_info").ok()?;
        let cleanup = library.get::<Cleanup>(b"ucp_cleanup").ok()?;
        let stdout = libc::fdopen(libc::STDOUT_FILENO, c"w".as_ptr());
        if stdout.is_null()
            || init(major, minor, parameters.as_ptr(), ptr::null(), &mut context) != 0
        {
            return None;
        }
        print(context, stdout);
        libc::fflush(stdout);
        cleanup(context);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SELF: &str = "#      resource 0  :  md 0  dev 0  flags -- self/memory0\n";

    fn verbs(lines: &str) -> Verbs {
        read(&format!("{VERSION}{{\"Version\":[1,13]}}\n{lines}"))
            .unwrap()
            .verbs
    }

    #[test]
    fn devices_are_believed_only_from_a_context_that_started() {
        let card = "#      resource 1  :  md 1  dev 1  flags -- rc_verbs/mlx5_0:1\n\
                    #      resource 2  :  md 1  dev 1  flags -a ud_verbs/mlx5_0:1\n";
        assert_eq!(
            verbs(&format!("{SELF}{card}{STARTED}\n{HAS_VERBS_MODULE}")),
            Verbs::Devices(vec!["mlx5_0".into()])
        );
        assert_eq!(verbs(&format!("{SELF}{STARTED}")), Verbs::NoModule);
        assert_eq!(
            verbs(&format!("{SELF}{STARTED}\n{HAS_VERBS_MODULE}")),
            Verbs::Devices(Vec::new())
        );
        assert_eq!(
            verbs(&format!("{SELF}{STARTED}\n{MODULE_NOT_LOADED}")),
            Verbs::Unknown
        );
        assert_eq!(verbs("UCX  ERROR something"), Verbs::Unknown);
        assert!(read(NOT_FOUND).is_none());
    }
}
