//! Asks a node's Open MPI how it was built, and which UCX it loads.

use std::io;
use std::path::Path;
use std::process::Command;

use super::{query, ucx};
use crate::facts::Ucx;
use crate::facts::libraries::Verbs;
use crate::node::protocol::job::{Environment, FoundUcx};

const INFO: &str = "ompi_info";
const ASK_FOR_UCX: &str = "--parsable --path libdir --path pkglibdir --param pml ucx --level 9";
const ASK_FOR_BUILD: &str = "--parsable -c --param pml all --level 9";

/// `ompi_info` is looked for beside `mpirun`. Both see the job's `environment`.
pub fn ucx(mpirun: &Path, environment: &Environment) -> FoundUcx {
    let mut ask = Command::new(mpirun.with_file_name(INFO));
    ask.args(ASK_FOR_UCX.split(' '))
        .envs(environment.iter().cloned());
    let Ok(info) = query::output(&mut ask) else {
        return FoundUcx::UNKNOWN;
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
        return FoundUcx {
            version: Ucx::Missing,
            verbs: Verbs::Unknown,
        };
    }
    ucx::ask(&files, environment).unwrap_or(FoundUcx::UNKNOWN)
}

/// What `ompi_info --parsable` says of the build's options, and of its messaging layers.
pub fn build_info(mpirun: &Path) -> io::Result<String> {
    let mut program = mpirun.with_file_name(INFO);
    // A wrapper round mpirun has none beside it.
    if !program.is_file() {
        program = INFO.into();
    }
    query::output(Command::new(program).args(ASK_FOR_BUILD.split(' ')))
        .map_err(|error| io::Error::other(format!("{INFO}: {error}")))
}
