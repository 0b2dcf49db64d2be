//! Finds the NCCL that a job's program would load. A shell, a container or a wrapper hides it, and then none is found.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::query::{self, variable};
use super::work::locate;
use crate::facts::libraries::{Nccl, NcclVersion};
use crate::node::host::libraries::nccl_at;
use crate::node::protocol::job::{Environment, PYTHON_PROGRAMS, Work};

pub fn find(job: &Work) -> Option<Nccl> {
    if job.container.is_some() {
        return None;
    }
    let for_all = match named_by(job, "LD_PRELOAD") {
        Some(file) => nccl_at(&file),
        None => of_program(job),
    }?;
    // vLLM loads this one itself, while torch keeps to its own.
    match named_by(job, "VLLM_NCCL_SO_PATH") {
        Some(file) => Some(std::cmp::min_by_key(for_all, nccl_at(&file)?, |nccl| {
            nccl.version
        })),
        None => Some(for_all),
    }
}

fn named_by(job: &Work, name: &str) -> Option<PathBuf> {
    let files = variable(&job.environment, name)?;
    let file = files
        .to_str()?
        .split([':', ' '])
        .find(|file| file.contains("libnccl.so"))?;
    Some(file.into())
}

fn of_program(job: &Work) -> Option<Nccl> {
    let program = locate(job)?;
    let name = program.file_name()?.to_str()?;
    let without_version = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    if PYTHON_PROGRAMS.contains(&without_version) {
        return wheel_in(program.parent()?.parent()?);
    }
    linked(&program, &job.environment)
}

/// The wheel in a Python environment, if it has just one.
fn wheel_in(prefix: &Path) -> Option<Nccl> {
    let pattern = format!(
        "{}/lib/python3*/*-packages/nvidia_nccl_cu*.dist-info",
        glob::Pattern::escape(prefix.to_str()?)
    );
    let folders: Vec<PathBuf> = glob::glob(&pattern).ok()?.flatten().collect();
    let [folder] = &folders[..] else {
        return None;
    };
    let (wheel, version) = folder.file_name()?.to_str()?.split_once('-')?;
    Some(Nccl {
        version: NcclVersion::parse(version)?,
        path: folder.parent()?.display().to_string(),
        wheel: Some(wheel.replace('_', "-")),
    })
}

fn linked(program: &Path, environment: &Environment) -> Option<Nccl> {
    let mut ldd = Command::new("ldd");
    ldd.arg(program).envs(environment.iter().cloned());
    let listing = query::output(&mut ldd).ok()?;
    let (_, rest) = listing.split_once("libnccl.so.2 => ")?;
    let (file, _) = rest.lines().next()?.rsplit_once(" (")?;
    nccl_at(Path::new(file))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    fn found(program: &str, variables: &[(&str, &Path)]) -> Option<String> {
        let job = Work {
            command: vec![program.into()],
            environment: variables
                .iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            ..Work::default()
        };
        let nccl = find(&job)?;
        Some(format!(
            "{} {}",
            nccl.version,
            nccl.wheel.unwrap_or_default()
        ))
    }

    #[test]
    fn a_python_program_has_its_environments_wheel_unless_another_is_preloaded() {
        let temp = tempfile::tempdir().unwrap();
        let venv = temp.path().join("my [env]");
        let bin = venv.join("bin");
        let wheel = "lib/python3.12/site-packages/nvidia_nccl_cu13-2.29.7.dist-info";
        fs::create_dir_all(venv.join(wheel)).unwrap();
        fs::create_dir(&bin).unwrap();
        for name in ["torchrun", "python3.12", "docker"] {
            symlink("/bin/sh", bin.join(name)).unwrap();
        }
        let path = ("PATH", bin.as_path());
        assert_eq!(
            found("torchrun", &[path]).unwrap(),
            "2.29.7 nvidia-nccl-cu13"
        );
        assert!(found(bin.join("python3.12").to_str().unwrap(), &[]).is_some());
        assert_eq!(found("docker", &[path]), None);
        assert_eq!(found("vllm", &[path]), None);

        let own = temp.path().join("libnccl.so.2");
        fs::write(temp.path().join("libnccl.so.2.30.7"), "").unwrap();
        symlink("libnccl.so.2.30.7", &own).unwrap();
        assert_eq!(
            found("torchrun", &[path, ("LD_PRELOAD", &own)]).unwrap(),
            "2.30.7 "
        );
        assert_eq!(
            found("torchrun", &[path, ("VLLM_NCCL_SO_PATH", &own)]).unwrap(),
            "2.29.7 nvidia-nccl-cu13"
        );
        let unnumbered = venv.join("libnccl.so.2");
        fs::write(&unnumbered, "").unwrap();
        assert_eq!(
            found("torchrun", &[path, ("LD_PRELOAD", &unnumbered)]),
            None
        );
    }

    #[test]
    fn a_compiled_program_has_the_library_that_it_is_linked_with() {
        let temp = tempfile::tempdir().unwrap();
        let build = "cc -shared -Wl,-soname,libnccl.so.2 -o libnccl.so.2.27.3 -xc /dev/null && ln -s libnccl.so.2.27.3 libnccl.so.2 \
                     && echo 'int main(void) { return 0; }' | cc -o all_reduce -xc - -xnone -Wl,--no-as-needed libnccl.so.2";
        let built = Command::new("sh")
            .args(["-c", build])
            .current_dir(&temp)
            .status();
        assert!(built.unwrap().success());
        let program = temp.path().join("all_reduce");
        let variables = [("LD_LIBRARY_PATH", temp.path())];
        assert_eq!(
            found(program.to_str().unwrap(), &variables).unwrap(),
            "2.27.3 "
        );
    }
}
