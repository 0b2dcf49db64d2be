//! A guest's initramfs. Besides what mounts the disk, it carries the seed: files copied to the disk at the first boot.
//! Changing them needs no new base image.

use std::collections::BTreeSet;
use std::{fs, io};

use super::driver;
use super::hardware::{Guest, Node};
use super::image::Image;

/// Path in the guest, mode and contents.
const SEED: &[(&str, u32, &str)] = &[
    (
        "etc/ssh/sshd_config",
        0o644,
        include_str!("assets/guest/sshd_config"),
    ),
    (
        "etc/ssh/ssh_config",
        0o644,
        include_str!("assets/guest/ssh_config"),
    ),
    (
        "usr/local/bin/mstconfig",
        0o755,
        include_str!("assets/guest/mstconfig"),
    ),
    (
        "usr/local/sbin/lab-card-rdma",
        0o755,
        include_str!("assets/guest/lab-card-rdma"),
    ),
    (
        "etc/systemd/system/ssh.service.d/lab.conf",
        0o644,
        include_str!("assets/guest/ssh.conf"),
    ),
    (
        "etc/systemd/system/systemd-udev-trigger.service.d/lab.conf",
        0o644,
        include_str!("assets/guest/udev-trigger.conf"),
    ),
    (
        "usr/lib/systemd/system/hopring-.service.d/lab.conf",
        0o644,
        include_str!("assets/guest/libmlx5.conf"),
    ),
    (
        "etc/lab-strict.nft",
        0o644,
        include_str!("assets/guest/lab-strict.nft"),
    ),
    (
        "etc/sudoers.d/lab",
        0o440,
        "Defaults !fqdn\nadmin ALL=(ALL:ALL) NOPASSWD: ALL\nnosudo ALL=(ALL:ALL) ALL\n",
    ),
    (
        "etc/security/limits.d/lab.conf",
        0o644,
        "* - memlock unlimited\nroot - memlock unlimited\n",
    ),
    (
        "etc/NetworkManager/conf.d/lab.conf",
        0o644,
        "[keyfile]\nunmanaged-devices=interface-name:mgmt0\n",
    ),
];

/// Writes `<guest>.initramfs` in the current folder, which holds the keys.
pub fn write(guest: Guest, node: &Node, image: &Image) -> io::Result<()> {
    let mut archive = Archive::default();
    archive.file("parts", 0o644, image.system.list_of_parts().as_bytes());
    let image = &image.folder;
    archive.file("init", 0o755, include_bytes!("assets/init.sh"));
    archive.file(
        "first-boot.sh",
        0o755,
        include_bytes!("assets/first-boot.sh"),
    );
    archive.file("number", 0o644, guest.number().to_string().as_bytes());
    let ports: Vec<String> = node
        .ports
        .iter()
        .map(|port| format!("{}={}", port.mac, port.interface))
        .collect();
    archive.file("ports", 0o644, ports.join(",").as_bytes());
    archive.file("bin/busybox", 0o755, &fs::read(image.join("busybox"))?);
    archive.file("labnic.ko", 0o644, &fs::read(driver::module(image))?);
    for module in fs::read_dir(image.join("modules"))? {
        let module = module?;
        archive.file(
            &format!("modules/{}", module.file_name().display()),
            0o644,
            &fs::read(module.path())?,
        );
    }

    add_seed(&mut archive, guest, node)?;
    let libmlx5 = fs::read(driver::libmlx5(image))?;
    archive.seed("usr/local/lib/lab/libmlx5.so.1", 0o644, &libmlx5);
    archive.entry("TRAILER!!!", 0, &[]);
    fs::write(format!("{guest}.initramfs"), archive.bytes)
}

fn add_seed(archive: &mut Archive, guest: Guest, node: &Node) -> io::Result<()> {
    for (path, mode, contents) in SEED {
        archive.seed(path, *mode, contents.as_bytes());
    }
    archive.seed("etc/hostname", 0o644, format!("{}\n", node.name).as_bytes());
    archive.seed(
        "etc/hosts",
        0o644,
        format!("127.0.0.1 localhost\n127.0.1.1 {}\n", node.name).as_bytes(),
    );
    archive.seed(
        "etc/machine-id",
        0o444,
        format!("{:032x}\n", fastrand::u128(1..)).as_bytes(),
    );
    archive.seed(
        "etc/ssh/authorized_keys",
        0o644,
        &fs::read("login.key.pub")?,
    );
    // So that mpirun can start ranks. Guests know each other by fabric address, which the lab does not choose.
    archive.seed("home/admin/.ssh/id_ed25519", 0o600, &fs::read("login.key")?);
    let mut known_hosts = String::new();
    for line in fs::read_to_string("known_hosts")?.lines() {
        if let Some((_, key)) = line.split_once(' ') {
            known_hosts += &format!("* {key}\n");
        }
    }
    archive.seed("etc/ssh/ssh_known_hosts", 0o644, known_hosts.as_bytes());
    archive.seed(
        "etc/ssh/ssh_host_ed25519_key",
        0o600,
        &fs::read(format!("{guest}.key"))?,
    );
    Ok(())
}

/// A cpio archive in the "newc" form of the kernel's Documentation/driver-api/early-userspace/buffer-format.rst.
#[derive(Default)]
struct Archive {
    bytes: Vec<u8>,
    folders: BTreeSet<String>,
}

impl Archive {
    /// Adds a file that the first boot copies to `path` on the guest's disk.
    fn seed(&mut self, path: &str, mode: u32, contents: &[u8]) {
        self.file(&format!("seed/{path}"), mode, contents);
    }

    /// Adds a file, after those of its folders that are not there yet.
    fn file(&mut self, path: &str, mode: u32, contents: &[u8]) {
        for (slash, _) in path.match_indices('/') {
            if self.folders.insert(path[..slash].to_owned()) {
                self.entry(&path[..slash], libc::S_IFDIR | 0o755, &[]);
            }
        }
        self.entry(path, libc::S_IFREG | mode, contents);
    }

    fn entry(&mut self, path: &str, mode: u32, contents: &[u8]) {
        // Inode, mode, owner, group, links, time, size, four device numbers, name's size, checksum.
        let fields = [
            0,
            mode as usize,
            0,
            0,
            1,
            0,
            contents.len(),
            0,
            0,
            0,
            0,
            path.len() + 1,
            0,
        ];
        let header = format!(
            "070701{}{path}\0",
            fields.map(|field| format!("{field:08x}")).concat()
        );
        for part in [header.as_bytes(), contents] {
            self.bytes.extend(part);
            self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        }
    }
}
