//! Looks for libraries, programs and kernel modules. It loads no module and runs no program.

use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY};

use super::{program, sysfs};
use crate::facts::software::{Absent, Software};

pub fn absent(mut software: Vec<Software>) -> Absent {
    software.retain(|one| !is_present(one));
    Absent {
        software,
        distribution: own_distribution(),
    }
}

pub fn own_distribution() -> Vec<String> {
    let release = sysfs::text("/etc/os-release").or_else(|| sysfs::text("/usr/lib/os-release"));
    distribution(&release.unwrap_or_default())
}

fn is_present(software: &Software) -> bool {
    match software {
        Software::Library(name) => load(name).is_some(),
        Software::Provider(name) => has_provider(name.as_deref()),
        Software::Program(names) => names.iter().any(|name| program::find(name).is_some()),
        Software::Module(name) => {
            let release = sysfs::text("/proc/sys/kernel/osrelease").unwrap_or_default();
            if Path::new("/sys/module").join(name).exists() {
                return true;
            }
            // A kernel that takes no modules has RDMA's built in, or not at all.
            if name == "rdma_rxe" && !Path::new("/proc/modules").exists() {
                return Path::new("/sys/class/infiniband").exists();
            }
            can_load(Path::new("/lib/modules"), &release, name)
        }
    }
}

/// It stays loaded, since a provider such as libmlx5 leaves pointers to itself in libibverbs.
#[allow(unsafe_code)]
fn load(name: &str) -> Option<Library> {
    // SAFETY: these are the system's libraries that the probes load as well, and nothing in them is called.
    unsafe { Library::open(Some(name), RTLD_LAZY | libc::RTLD_NODELETE) }.ok()
}

/// A provider is `libNAME-rdmavN.so`, in the folder `libibverbs` beside the library or, in a build tree, next to it.
fn has_provider(name: Option<&str>) -> bool {
    let Some(_mapped) = load("libibverbs.so.1") else {
        return false;
    };
    let maps = sysfs::text("/proc/self/maps").unwrap_or_default();
    let mut files = maps
        .lines()
        .filter_map(|line| Some(PathBuf::from(&line[line.find('/')?..])));
    let library = files.find(|file| {
        file.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"libibverbs.so"))
    });
    let Some(folder) = library.as_deref().and_then(Path::parent) else {
        return true;
    };
    let part = match name {
        Some(name) => format!("lib{name}-rdmav"),
        None => "-rdmav".to_owned(),
    };
    let mut providers = sysfs::names(folder.join("libibverbs"));
    providers.extend(sysfs::names(folder));
    providers.iter().any(|file| file.contains(&part))
}

/// Whether a module is built in or installed. A machine with no modules at all, such as a container, cannot tell,
/// and is given the benefit of the doubt.
fn can_load(modules: &Path, release: &str, name: &str) -> bool {
    let folder = modules.join(release);
    let Some(installed) = sysfs::text(folder.join("modules.dep")) else {
        return true;
    };
    for (path, _) in installed.lines().filter_map(|line| line.split_once(':')) {
        // The index may list modules of a package that is not installed.
        if is_module(path, name) && folder.join(path).exists() {
            return true;
        }
    }
    let built_in = sysfs::text(folder.join("modules.builtin")).unwrap_or_default();
    built_in.lines().any(|path| is_module(path, name))
}

fn is_module(path: &str, name: &str) -> bool {
    let file = path.rsplit('/').next().unwrap_or(path);
    file.split_once(".ko")
        .is_some_and(|(stem, _)| stem.replace('-', "_") == name)
}

fn distribution(os_release: &str) -> Vec<String> {
    let mut names = Vec::new();
    for key in ["ID=", "ID_LIKE="] {
        let last = os_release
            .lines()
            .rev()
            .find_map(|line| line.trim().strip_prefix(key));
        let value = last.unwrap_or_default().trim_matches(['"', '\'']);
        names.extend(value.split_whitespace().map(str::to_lowercase));
    }
    names
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_distribution_is_its_id_and_then_those_that_it_is_like() {
        let rocky = "NAME=\"Rocky Linux\"\nID_LIKE=\"rhel centos fedora\"\nID=\"rocky\"\nVERSION_ID=\"9.4\"";
        assert_eq!(distribution(rocky), ["rocky", "rhel", "centos", "fedora"]);
        assert_eq!(distribution("VERSION_ID=12\r\nID=debian\r\n"), ["debian"]);
    }

    #[test]
    fn a_module_is_there_if_it_is_built_in_or_its_file_is() {
        let modules = tempfile::tempdir().unwrap();
        let folder = modules.path().join("6.8");
        fs::create_dir_all(folder.join("kernel")).unwrap();
        fs::write(folder.join("kernel/act-gact.ko.zst"), "").unwrap();
        fs::write(
            folder.join("modules.dep"),
            "kernel/act-gact.ko.zst: kernel/a.ko\nkernel/rdma_rxe.ko.xz:\n",
        )
        .unwrap();
        fs::write(folder.join("modules.builtin"), "kernel/net/cls_flower.ko\n").unwrap();
        let found = ["act_gact", "cls_flower", "rdma_rxe", "a"]
            .map(|name| can_load(modules.path(), "6.8", name));
        assert_eq!(found, [true, true, false, false]);
        assert!(can_load(modules.path(), "unknown", "rdma_rxe"));
    }
}
