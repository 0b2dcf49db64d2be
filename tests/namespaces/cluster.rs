//! A ring of network namespaces joined by veth pairs. It needs no root, and has no RDMA.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::{self, HOPRING, NETWORK_WITNESS, Ran};

/// Hides the machine's own systemd and hopring files from the agent. `cat` holds the namespaces until the test ends.
const NODE: &str = "mount -t sysfs sys /sys && for folder in /run /var/lib /var/cache; do mount -t tmpfs tmp $folder; done \
    && hostname $0 && ip link set lo up && echo ready && exec cat";

pub struct Cluster {
    pub dir: tempfile::TempDir,
    nodes: Vec<Child>,
}

impl Cluster {
    pub fn ring(count: usize) -> Self {
        let cluster = Self::uncabled(count);
        cluster.cable("east0", "west0");
        cluster.describe("");
        cluster
    }

    pub fn applied_ring(count: usize) -> Self {
        let ring = Self::ring(count);
        ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
        ring
    }

    /// Gives each node a home folder of its own, `/var/lib/home`.
    pub fn with_homes(self) -> Self {
        for number in 1..=self.nodes.len() {
            self.sh(number, "mkdir /var/lib/home");
            self.write(&format!("n{number}.hook"), "export HOME=/var/lib/home");
        }
        self
    }

    /// Makes a file in the test's folder one that only the controller has.
    pub fn hide_from_nodes(&self, name: &str) {
        let file = self.dir.path().join(name);
        for number in 1..=self.nodes.len() {
            self.sh(
                number,
                &format!("mount --bind /dev/null {}", file.display()),
            );
        }
    }

    pub fn uncabled(count: usize) -> Self {
        let mut cluster = Self {
            dir: tempfile::tempdir().unwrap(),
            nodes: Vec::new(),
        };
        std::os::unix::fs::symlink(
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/namespaces/ssh"),
            cluster.dir.path().join("ssh"),
        )
        .unwrap();
        for number in 1..=count {
            let start = match cluster.nodes.first() {
                None => "unshare -Urnmu".to_owned(),
                Some(first) => format!(
                    "nsenter -t {} -U --preserve-credentials unshare -nmu",
                    first.id()
                ),
            };
            let mut command = Command::new("sh");
            command
                .args(["-c", &format!("exec {start} sh -c \"$0\" n{number}"), NODE])
                .env("PATH", cluster.path());
            let mut node = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let ready = BufReader::new(node.stdout.take().unwrap()).lines().next();
            assert!(
                ready.is_some(),
                "these tests need unprivileged user namespaces"
            );
            cluster.write(&format!("n{number}.pid"), &node.id().to_string());
            cluster.nodes.push(node);
        }
        cluster
    }

    /// One cable, between a port of each of two nodes.
    pub fn join(&self, (near, near_port): (usize, &str), (far, far_port): (usize, &str)) {
        self.sh(
            near,
            &format!(
                "ip link add {near_port} type veth peer name {far_port} netns {}",
                self.nodes[far - 1].id()
            ),
        );
    }

    pub fn cable(&self, east: &str, west: &str) {
        for number in 1..=self.nodes.len() {
            self.sh(
                number,
                &format!(
                    "ip link add {east} type veth peer name {west} netns {}",
                    self.nodes[number % self.nodes.len()].id()
                ),
            );
        }
    }

    /// Writes `ring.yaml`, with these lines added.
    pub fn describe(&self, lines: &str) {
        let names: Vec<String> = (1..=self.nodes.len())
            .map(|number| format!("n{number}"))
            .collect();
        self.write(
            "ring.yaml",
            &format!(
                "transit: routed\nroce: off\nports: {{west: west0, east: east0}}\nnodes: [{}]\n{lines}",
                names.join(", ")
            ),
        );
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.dir.path().join(name), text).unwrap();
    }

    fn path(&self) -> String {
        format!(
            "{}:{}:/usr/sbin:/sbin",
            self.dir.path().display(),
            std::env::var("PATH").unwrap()
        )
    }

    pub fn command(&self, words: &str) -> Command {
        self.command_of(HOPRING, words)
    }

    /// `hopring run` of a shell script, with these options.
    pub fn job(&self, options: &str, script: &str) -> Command {
        let mut command = self.command("run ring.yaml");
        command
            .args(options.split_whitespace())
            .args(["--", "sh", "-c", script]);
        command
    }

    /// The bytes that have arrived at a node's two ports.
    pub fn received(&self, number: usize) -> u64 {
        let counts = self.sh(number, "cat /sys/class/net/*st0/statistics/rx_bytes");
        counts
            .lines()
            .map(|line| line.parse::<u64>().unwrap())
            .sum()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&fs::read(self.dir.path().join(name)).unwrap()).unwrap()
    }

    pub fn command_of(&self, binary: &str, words: &str) -> Command {
        let mut command = Command::new(binary);
        command
            .args(words.split(' '))
            .current_dir(&self.dir)
            .env("PATH", self.path());
        command
            .env("XDG_STATE_HOME", self.dir.path())
            .env("XDG_CACHE_HOME", self.dir.path())
            .env_remove("SSH_CONNECTION");
        command
    }

    pub fn hopring(&self, words: &str) -> Ran {
        support::run(&mut self.command(words))
    }

    /// Runs the command that `ran` advises in the words of `quote`, as it was printed.
    #[track_caller]
    pub fn follow(&self, ran: &Ran, quote: &str) -> Ran {
        self.hopring(&ran.advice(quote, "ring.yaml"))
    }

    #[track_caller]
    pub fn sh(&self, number: usize, script: &str) -> String {
        support::run(&mut self.shell(number, script))
            .exits(0)
            .stdout
    }

    pub fn shell(&self, number: usize, script: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args([
            "-t",
            &self.nodes[number - 1].id().to_string(),
            "-U",
            "-n",
            "-m",
            "-u",
            "--preserve-credentials",
        ]);
        command.args(["sh", "-ec", script]).env("PATH", self.path());
        command
    }

    /// Runs a script in the test's folder, on a node from which `ssh` reaches the others' node addresses.
    #[track_caller]
    pub fn with_ssh_between_nodes(&self, number: usize, script: &str) -> String {
        let ssh = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/namespaces/node-ssh");
        let setup = format!(
            "cd {}; export HOPRING_TEST_NODES=$PWD PATH=$PWD/bin:$PATH",
            self.dir.path().display()
        );
        self.sh(
            number,
            &format!("{setup}; mkdir -p bin; ln -sf {ssh} bin/ssh; {script}"),
        )
    }

    /// The id and name of each process on a node, but the one that holds its namespaces.
    pub fn processes(&self, number: usize) -> Vec<(u32, String)> {
        let holder = self.nodes[number - 1].id();
        let network = |pid: u32| fs::read_link(format!("/proc/{pid}/ns/net")).ok();
        let pids = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let name = |pid| {
            Some((
                pid,
                fs::read_to_string(format!("/proc/{pid}/comm"))
                    .ok()?
                    .trim()
                    .to_owned(),
            ))
        };
        let own = network(holder);
        pids.filter(|pid| *pid != holder && own.is_some() && network(*pid) == own)
            .filter_map(name)
            .collect()
    }

    /// Ends whatever the test has started on a node.
    pub fn end_processes(&self, number: usize) {
        for (pid, _) in self.processes(number) {
            let _ = nix::sys::signal::kill(
                nix::unistd::Pid::from_raw(pid as i32),
                nix::sys::signal::SIGKILL,
            );
        }
    }

    #[track_caller]
    pub fn assert_idle(&self) {
        support::eventually("no process is left", || {
            (1..=self.nodes.len()).all(|node| self.processes(node).is_empty())
        });
    }

    pub fn witness(&self) -> Vec<String> {
        (1..=self.nodes.len())
            .map(|number| self.sh(number, &format!("set +e; {NETWORK_WITNESS}")))
            .collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        (1..=self.nodes.len()).for_each(|number| self.end_processes(number));
        for node in &mut self.nodes {
            let _ = node.kill();
            let _ = node.wait();
        }
    }
}
