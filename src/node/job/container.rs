//! Runs a job's command in a container. That is a child of Docker's daemon, so it is found and ended through Docker.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::node::docker;
use crate::node::home::in_home;
use crate::node::host::{program, soft_roce};
use crate::node::protocol::job::{Container, Program, Work};

/// A container sees the fabric's addresses and GIDs only in the host's own network namespace.
/// Without an init, its first process would ignore the SIGTERM that ends a job.
pub const NETWORK_FLAGS: &str = "--init --network host --ipc host";
pub const RDMA_FLAGS: &str = "--device /dev/infiniband --cap-add IPC_LOCK --ulimit memlock=-1:-1";

fn name(job: &str) -> String {
    format!("hopring-{job}")
}

/// Whether Docker can give a container this node's GPUs. `None` if it has none.
pub fn can_have_gpus() -> Option<bool> {
    if !Path::new("/dev/nvidiactl").exists() {
        return None;
    }
    let mut toolkit = ["nvidia-container-runtime-hook", "nvidia-cdi-hook"].into_iter();
    Some(toolkit.any(|name| program::find(name).is_some()))
}

/// Turns a rank's program into the `docker run` that starts it. Docker writes the container's id to `id_file`.
pub fn wrap(program: &mut Program, work: &Work, container: &Container, id_file: &Path) {
    let mut flags = format!("{} run --rm {NETWORK_FLAGS}", docker::PROGRAM);
    if Path::new("/dev/infiniband").exists() {
        flags += &format!(" {RDMA_FLAGS}");
    }
    if can_have_gpus() == Some(true) {
        flags += " --gpus all";
    }
    if program.input.is_some() {
        flags += " --interactive";
    }
    let mut words: Vec<OsString> = flags.split(' ').map(Into::into).collect();
    words.extend(["--name".into(), name(&work.name).into()]);
    words.extend(["--cidfile".into(), id_file.into()]);
    if let Some(folder) = &work.folder {
        words.extend(["--volume".into(), joined(folder, ":", folder)]);
        words.extend(["--workdir".into(), folder.clone()]);
    }
    for volume in &container.volumes {
        words.extend(["--volume".into(), from_home(volume)]);
    }

    // A value on the command line would show in every user's `ps`. Docker takes it from its own environment instead.
    let variables = std::mem::take(&mut program.environment);
    for (name, value) in variables {
        if would_mislead_docker(&name) {
            words.extend(["--env".into(), joined(&name, "=", &value)]);
        } else {
            words.extend(["--env".into(), name.clone()]);
            program.environment.push((name, value));
        }
    }
    words.extend_from_slice(&container.arguments);
    words.extend(["--".into(), container.image.clone().into()]);
    words.append(&mut program.arguments);
    program.arguments = words;
}

fn joined(first: &OsStr, between: &str, second: &OsStr) -> OsString {
    [first, second].join(OsStr::new(between))
}

/// Docker takes a source without a slash for the name of a volume. Any other starts in the home folder.
fn from_home(volume: &OsStr) -> OsString {
    let mut parts = volume.as_bytes().splitn(2, |byte| *byte == b':');
    match (parts.next(), parts.next()) {
        (Some(source), Some(rest)) if source.contains(&b'/') || source == b"~" => {
            let source = in_home(OsStr::from_bytes(source));
            joined(source.as_os_str(), ":", OsStr::from_bytes(rest))
        }
        _ => volume.into(),
    }
}

fn would_mislead_docker(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let of_docker = ["DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG"];
    let of_any = ["PATH", "HOME", "LD_PRELOAD", "LD_LIBRARY_PATH"];
    of_docker.contains(&&*name) || of_any.contains(&&*name)
}

/// Only root may list a container's open files. Any user may ask the kernel which processes use an RDMA device.
pub fn has_rdma_open(id_file: &Path) -> bool {
    let id = fs::read_to_string(id_file).unwrap_or_default();
    if id.trim().is_empty() {
        return false;
    }
    soft_roce::users().unwrap_or_default().iter().any(|pid| {
        fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|own| own.contains(id.trim()))
    })
}

/// Ends and removes the job's container, if it has one still.
pub fn remove(job: &str) {
    // It is gone already unless `docker run` was killed.
    let _ = docker::run(&["rm", "--force", &name(job)]);
}
