//! The files that `scripts/dist` builds: their contents, an old C library, and the other architecture.

#[allow(dead_code, reason = "the namespace tests use the rest")]
#[path = "../namespaces/cluster.rs"]
mod cluster;
#[path = "../support/mod.rs"]
mod support;

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use cluster::Cluster;
use support::{Background, Ran, eventually, items, run};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// Runs a script in `folder`, with `$dist` as the folder of the release files.
fn sh(folder: &Path, script: &str) -> Ran {
    let dist = std::env::var("HOPRING_DIST")
        .expect("HOPRING_DIST names the folder that scripts/dist fills");
    run(Command::new("sh")
        .args(["-ec", script])
        .env("dist", dist)
        .current_dir(folder))
}

/// Unpacks the x86-64 tarball, and returns the path of its binary.
fn unpack(folder: &Path) -> String {
    sh(
        folder,
        "mkdir release; tar -xzf $dist/hopring-*-x86_64.tar.gz --strip-components=1 -C release",
    )
    .exits(0);
    folder.join("release/bin/hopring").display().to_string()
}

#[test]
#[ignore = "needs scripts/dist"]
fn every_package_has_the_binary_and_the_other_architectures_agent() {
    let folder = tempfile::tempdir().unwrap();
    sh(folder.path(), "cd $dist; sha256sum -c SHA256SUMS").exits(0);
    for (own, debian, other) in [
        ("x86_64", "amd64", "aarch64"),
        ("aarch64", "arm64", "x86_64"),
    ] {
        for list in [
            format!("tar -tzf $dist/*-{own}.tar.gz"),
            format!("dpkg-deb -c $dist/*_{debian}.deb"),
            format!("rpm --dbpath $PWD -qlp $dist/*.{own}.rpm"),
        ] {
            let listed = sh(folder.path(), &list)
                .exits(0)
                .says("/bin/hopring\n")
                .says("man1/hopring-apply.1.gz");
            listed.says(&format!("/lib/hopring/agent-{other}\n"));
        }
    }
}

#[test]
#[ignore = "needs scripts/dist"]
fn the_controller_and_its_agents_run_on_glibc_2_28() {
    let ring = Cluster::ring(3);
    let binary = unpack(ring.dir.path());
    let libraries = support::tool("glibc") + "/x86_64-conda-linux-gnu/sysroot/lib64";
    let loader = format!("{libraries}/ld-linux-x86-64.so.2");
    let start = format!("--inhibit-cache --library-path {libraries} {binary}");
    sh(
        ring.dir.path(),
        &format!("{loader} --library-path {libraries} {libraries}/libc.so.6"),
    )
    .says("version 2.28");
    let loaded = sh(
        ring.dir.path(),
        &format!("LD_TRACE_LOADED_OBJECTS=1 {loader} {start}"),
    )
    .exits(0)
    .stdout;
    assert!(
        loaded
            .lines()
            .filter(|line| line.contains("=>"))
            .all(|line| line.contains(&libraries)),
        "{loaded}"
    );

    (1..=3).for_each(|node| {
        ring.write(
            &format!("n{node}.hook"),
            &format!("command='{loader} {start} agent'"),
        )
    });
    run(&mut ring.command_of(&loader, &format!("{start} apply ring.yaml --yes")))
        .exits(0)
        .says("PASS");
    assert!(ring.sh(1, "ip route get 10.77.255.2").contains("dev east0"));
}

#[test]
#[ignore = "needs scripts/dist"]
fn an_x86_64_controller_applies_and_validates_two_arm64_guests() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, guest) = (folder.path(), support::tool("arm64-guest"));
    let binary = unpack(folder);
    let script = format!(
        "ssh-keygen -q -t ed25519 -N '' -f key; cp {PROJECT}/tests/dist/init .
        printf 'init\\nkey\\nkey.pub\\n' | cpio --quiet -o -H newc -R 0:0 | cat {guest}/initrd - >initrd
        echo \"guest $(cat key.pub)\" >known_hosts"
    );
    sh(folder, &script).exits(0);
    let mut config = String::new();
    let _guests = [(1, "on"), (2, "off")].map(|(number, is_server)| {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        config += &format!("Host n{number}\n Port {port}\n");
        let options = format!(
            "-M virt -accel tcg -cpu cortex-a57 -m 1024 -nographic -kernel {guest}/vmlinuz -initrd initrd \
             -netdev user,id=lan,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22 -device virtio-net-pci,netdev=lan,romfile= \
             -netdev stream,id=cable,server={is_server},addr.type=unix,addr.path=cable \
             -device virtio-net-pci,netdev=cable,mac=02:00:00:00:00:0{number},romfile="
        );
        let guest =
            Background::start(Command::new("qemu-system-aarch64").args(options.split(' ')).current_dir(folder));
        eventually("the cable is there", || folder.join("cable").exists());
        guest
    });
    config += "Host *\n HostName 127.0.0.1\n HostKeyAlias guest\n User root\n IdentityFile key\n UserKnownHostsFile known_hosts\n";
    std::fs::write(folder.join("ssh_config"), config).unwrap();
    let file = "roce: off\nmtu: 1500\nssh: {config: ssh_config}\nnodes: [n1, n2]\ncables: [[n1:eth1, n2:eth1]]\n";
    std::fs::write(folder.join("pair.yaml"), file).unwrap();
    for node in ["n1", "n2"] {
        let ask = format!("ssh -F ssh_config -oBatchMode=yes -oConnectTimeout=20 {node} uname -m");
        eventually("an arm64 guest answers", || {
            sh(folder, &ask).stdout == "aarch64\n"
        });
    }

    let hopring = |words: &str| sh(folder, &format!("XDG_STATE_HOME=$PWD {words}"));
    hopring(&format!("{} plan pair.yaml", support::HOPRING))
        .exits(3)
        .says("it is aarch64")
        .says("--agent FILE");
    hopring(&format!("{binary} apply pair.yaml --yes --no-validate")).exits(0);
    let run = hopring(&format!("{binary} validate pair.yaml --json"))
        .exits(0)
        .json();
    assert_eq!(
        items(&run["paths"])
            .iter()
            .filter(|path| path["status"] == "pass")
            .count(),
        2
    );
    sh(
        folder,
        "ssh -F ssh_config n1 busybox ping -c1 -W5 10.77.255.2",
    )
    .exits(0);
    hopring(&format!("{binary} down pair.yaml --yes")).exits(0);
    assert!(
        !sh(folder, "ssh -F ssh_config n1 ip address")
            .exits(0)
            .stdout
            .contains("10.77.")
    );
}
