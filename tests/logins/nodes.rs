//! A ring of nodes with a user `owner`. ssh reaches each one's sshd through a pipe.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use sha2::{Digest, Sha256};

use crate::support::{self, HOPRING, Ran};

/// With what a shell or a format string would spoil.
pub const PASSWORD: &str = "c0rrect 'h\\orse\" $%s ß";
const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Nodes {
    pub dir: tempfile::TempDir,
    holders: Vec<Child>,
}

impl Nodes {
    /// The key needs no passphrase, the host keys are known, and sudo wants [`PASSWORD`].
    pub fn ring(count: usize) -> Self {
        Self::with_tools(count, &["logins"])
    }

    pub fn with_tools(count: usize, tools: &[&str]) -> Self {
        let mut nodes = Self {
            dir: tempfile::tempdir().unwrap(),
            holders: Vec::new(),
        };
        let layers =
            Vec::from_iter(tools.iter().map(|name| support::tool(name) + "/usr")).join(":");
        nodes.here("ssh-keygen -q -t ed25519 -N '' -f login.key");
        let mut config = String::new();
        let mut known_hosts = String::new();
        for number in 1..=count {
            let mut command = Command::new("unshare");
            command.args([
                "-nmu",
                &format!("{PROJECT}/tests/logins/node"),
                &format!("n{number}"),
                &layers,
            ]);
            let mut holder = command
                .current_dir(&nodes.dir)
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let ready = BufReader::new(holder.stdout.take().unwrap()).lines().next();
            assert!(ready.is_some(), "these tests need root");
            let sshd = format!(
                "nsenter -t {} -n -m -u /usr/sbin/sshd -i -f /etc/sshd_config",
                holder.id()
            );
            config += &format!("Host n{number}\n ProxyCommand {sshd}\n");
            nodes.holders.push(holder);
            nodes.set_password(number, PASSWORD);
            known_hosts += &format!("n{number} {}", nodes.sh(number, "cat /etc/host.key.pub"));
        }
        for number in 1..=count {
            let next = nodes.holders[number % count].id();
            nodes.sh(
                number,
                &format!("ip link add east0 type veth peer name west0 netns {next}"),
            );
        }
        let folder = nodes.dir.path().display();
        config += &format!(
            "Host *\n User owner\n IdentityFile {folder}/login.key\n IdentityAgent none\n \
             UserKnownHostsFile {folder}/known_hosts\n GlobalKnownHostsFile /dev/null\n"
        );
        nodes.write("ssh_config", &config);
        nodes.write("known_hosts", &known_hosts);
        let names = Vec::from_iter((1..=count).map(|number| format!("n{number}"))).join(", ");
        let ports = "ports: {west: west0, east: east0}";
        nodes.write(
            "ring.yaml",
            &format!("transit: routed\nroce: off\nssh: {{config: ./ssh_config}}\n{ports}\nnodes: [{names}]\n"),
        );
        nodes
    }

    pub fn set_password(&self, number: usize, password: &str) {
        support::run(
            self.shell(number, r#"printf 'owner:%s\n' "$0" | chpasswd -c SHA512"#)
                .arg(password),
        )
        .exits(0);
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.dir.path().join(name), text).unwrap();
    }

    /// Runs a script in the test's folder, on the controller.
    #[track_caller]
    pub fn here(&self, script: &str) -> String {
        support::run(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(&self.dir),
        )
        .exits(0)
        .stdout
    }

    pub fn shell(&self, number: usize, script: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args([
            "-t",
            &self.holders[number - 1].id().to_string(),
            "-n",
            "-m",
            "-u",
            "sh",
            "-ec",
            script,
        ]);
        command
    }

    #[track_caller]
    pub fn sh(&self, number: usize, script: &str) -> String {
        support::run(&mut self.shell(number, script))
            .exits(0)
            .stdout
    }

    #[track_caller]
    pub fn everywhere(&self, script: &str) -> Vec<String> {
        Vec::from_iter((1..=self.holders.len()).map(|number| self.sh(number, script)))
    }

    /// hopring in a session of its own, whose terminal is its standard input if `setsid` gets `--ctty`.
    pub fn command(&self, setsid: &str, words: &str) -> Command {
        let mut command = Command::new("setsid");
        // Tests that a script starts in the background inherit an ignored SIGINT, which a login does not.
        command
            .args([setsid, "env", "--default-signal=INT", HOPRING])
            .args(words.split(' '))
            .current_dir(&self.dir);
        command
            .env("XDG_STATE_HOME", self.dir.path())
            .env("TERM", "xterm");
        command
    }

    /// Runs hopring with no terminal, and this on its standard input.
    pub fn piped(&self, words: &str, input: &str) -> Ran {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(input.as_bytes()).unwrap();
        drop(writer);
        let output = self
            .command("--wait", words)
            .stdin(reader)
            .output()
            .unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// For each node, how often `sshd` or `sudo` has been given this password.
    pub fn tried(&self, service: &str, password: &str) -> Vec<usize> {
        let hash = hex::encode(Sha256::digest(password));
        let attempts = self.everywhere(&format!("cat /run/tried-{service}"));
        Vec::from_iter(attempts.iter().map(|hashes| hashes.matches(&hash).count()))
    }

    /// For each node, the failures that count towards locking the account.
    pub fn failures(&self) -> Vec<usize> {
        let tallies = self.everywhere("faillock --user owner");
        Vec::from_iter(
            tallies
                .iter()
                .map(|tally| tally.lines().filter(|line| line.ends_with(" V")).count()),
        )
    }

    /// Ends the node's connections, as its reboot would.
    pub fn hang_up(&self, number: usize) {
        let holder = self.holders[number - 1].id();
        self.sh(
            number,
            &format!("kill $(pgrep --ns {holder} --nslist net -x sshd)"),
        );
    }
}

impl Drop for Nodes {
    fn drop(&mut self) {
        for holder in &mut self.holders {
            let _ = holder.kill();
            let _ = holder.wait();
        }
    }
}
