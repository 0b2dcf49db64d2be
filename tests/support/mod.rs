//! Runs the binary as a user would, and reads its answers.
#![allow(dead_code, reason = "each test program uses its own part")]

pub mod advice;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const HOPRING: &str = env!("CARGO_BIN_EXE_hopring");

/// Goes before a lab's `ssh_config`. A login costs an emulated guest more than most commands do.
pub const SHARED_LOGIN: &str =
    "User root\nControlMaster auto\nControlPath shared-%n\nControlPersist 600\n";

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Ran {
    ran(command.stdin(Stdio::null()))
}

pub fn run_with_input(command: &mut Command, input: &str) -> Ran {
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, input.as_bytes()).unwrap();
    drop(writer);
    ran(command.stdin(reader))
}

fn ran(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        code: output.status.code().unwrap_or(-1),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

/// For a command whose fault would be to hang. It gets SIGTERM after so many seconds.
pub fn run_within(seconds: u32, command: &Command) -> Ran {
    let mut limited = Command::new("timeout");
    limited
        .arg(seconds.to_string())
        .arg(command.get_program())
        .args(command.get_args());
    limited.envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    run(limited.current_dir(command.get_current_dir().unwrap()))
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        let findings = serde_json::from_str::<Value>(&self.stdout)
            .ok()
            .filter(|json| json["kind"] == "run");
        let shown = findings.map_or(self.stdout.clone(), |run| {
            format!("{}\n{}", run["findings"], run["bench"]["failures"])
        });
        assert_eq!(self.code, code, "{shown}\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let unwrapped =
            |output: &str| Vec::from_iter(output.lines().map(str::trim_start)).join(" ");
        assert!(
            [&self.stdout, &self.stderr]
                .iter()
                .any(|output| output.contains(text) || unwrapped(output).contains(text)),
            "no `{text}` in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// The arguments of the command that this advises in the words of `quote`, for the topology in `file`.
    #[track_caller]
    pub fn advice(&self, quote: &str, file: &str) -> String {
        advice::command(&format!("{}\n{}", self.stdout, self.stderr), quote, file)
    }

    /// The shell command that this gives in backticks, and that begins with `start`. It is as printed, line breaks included.
    #[track_caller]
    pub fn quoted_command(&self, start: &str) -> String {
        let printed = format!("{}\n{}", self.stdout, self.stderr);
        let found = printed.split('`').find(|part| part.starts_with(start));
        found
            .unwrap_or_else(|| panic!("no `{start}` in:\n{printed}"))
            .into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("no JSON:\n{}\n{}", self.stdout, self.stderr))
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// Whether `new` has everything that `old` has.
pub fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => old
            .iter()
            .all(|(key, old)| new.get(key).is_some_and(|new| holds(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

/// Each finding of this severity as `code node side`, less what it lacks.
pub fn findings(run: &Value, severity: &str) -> Vec<String> {
    let shown = |finding: &Value| {
        ["code", "node", "side"]
            .iter()
            .filter_map(|key| finding[key].as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    items(&run["findings"])
        .iter()
        .filter(|finding| finding["severity"] == severity)
        .map(shown)
        .collect()
}

#[track_caller]
pub fn eventually(what: &str, mut is_true: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !is_true() {
        assert!(Instant::now() < deadline, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(250));
    }
}

#[track_caller]
pub fn eventually_equal(read: impl Fn() -> Vec<String>, expected: Vec<String>) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while read() != expected && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(250));
    }
    read()
        .iter()
        .zip(&expected)
        .for_each(|(found, expected)| assert!(found == expected, "{found}\nis not\n{expected}"));
}

/// A command that runs beside the test, and is killed with it.
pub struct Background {
    pub child: Child,
    lines: Receiver<String>,
    pub seen: Vec<String>,
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(writer.try_clone().unwrap())
            .stderr(writer)
            .spawn()
            .unwrap();
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            BufReader::new(reader)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self {
            child,
            lines,
            seen: Vec::new(),
        }
    }

    /// Reads on to the next line with `text` in it.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> String {
        let deadline = Instant::now() + Duration::from_secs(180);
        while let Ok(line) = self
            .lines
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            self.seen.push(line.clone());
            if line.contains(text) {
                return line;
            }
        }
        panic!("no `{text}` in:\n{}", self.seen.join("\n"));
    }

    pub fn interrupt(&mut self) -> Option<i32> {
        nix::sys::signal::kill(
            nix::unistd::Pid::from_raw(self.child.id() as i32),
            nix::sys::signal::SIGINT,
        )
        .unwrap();
        self.child.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// What iproute2 and procfs say about a node's IPv4 configuration, in a form that survives a driver reload.
pub const NETWORK_WITNESS: &str = r#"
    ip -br -4 address show group 177 2>/dev/null
    for port in lo west0 east0; do
        ip -o link show $port | grep -oE '[<,]UP|PROMISC|mtu [0-9]+'
        ip -br -4 address show $port | tr -s ' ' '\n' | grep / | sort
        grep . /proc/sys/net/ipv4/conf/$port/forwarding /proc/sys/net/ipv4/conf/$port/rp_filter /proc/sys/net/ipv4/conf/$port/arp_*
        tc qdisc show dev $port ingress
    done
    ip -4 route show table all | sed 's/ linkdown//' | sort; ip rule | sort; ip -4 neigh show nud permanent | sort
    cat /proc/sys/net/ipv4/ip_forward; ls /var/lib/hopring 2>&1; true
"#;

/// The path of the released binary.
pub fn released() -> String {
    std::env::var("HOPRING_RELEASED")
        .expect("HOPRING_RELEASED names the released binary, as scripts/released prints it")
}

/// The folder of a program that `scripts/programs` installs.
pub fn program(name: &str) -> String {
    format!(
        "{}/{name}",
        std::env::var("HOPRING_PROGRAMS")
            .expect("HOPRING_PROGRAMS is what scripts/programs prints")
    )
}

/// The folder of a tool that `scripts/tools` fetches.
pub fn tool(name: &str) -> String {
    run(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/tools")).arg(name))
        .exits(0)
        .stdout
        .trim()
        .into()
}

/// A build of Open MPI.
pub struct Mpi {
    /// For `hopring run`.
    pub options: String,
    pub mpirun: String,
    /// What its ranks need, as a shell takes it.
    pub variables: String,
    /// Its UCX is 1.19 or later.
    pub reads_routes: bool,
}

impl Mpi {
    pub fn debians() -> Self {
        Self {
            options: "--mpi".into(),
            mpirun: "mpirun".into(),
            variables: String::new(),
            reads_routes: false,
        }
    }
}

/// Compiles one of the programs in `tests/mpi` into `folder`. Every build of Open MPI can run what Debian's has compiled.
pub fn compile_mpi(name: &str, folder: &std::path::Path) -> std::path::PathBuf {
    let source = format!("{}/tests/mpi/{name}.c", env!("CARGO_MANIFEST_DIR"));
    let binary = folder.join(name);
    run(Command::new("mpicc")
        .args(["-O", "-Werror", &source, "-o"])
        .arg(&binary))
    .exits(0);
    binary
}
