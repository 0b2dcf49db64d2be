//! Two agents with a card each, driven through their protocol.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{self, HOPRING, items};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/shm-verbs");

pub fn two_cores() -> [usize; 2] {
    let allowed = sched_getaffinity(Pid::from_raw(0)).unwrap();
    let cores = Vec::from_iter((0..CpuSet::count()).filter(|core| allowed.is_set(*core).unwrap()));
    *cores.first_chunk().expect("these tests need two cores")
}

/// The library, its settings, and the folder that it shares.
pub struct Cards {
    library: TempDir,
    folder: TempDir,
    settings: Vec<String>,
}

impl Cards {
    /// The settings are words such as `DELAY_NS=500`.
    pub fn with(settings: &str) -> Self {
        let library = tempfile::tempdir().unwrap();
        support::run(Command::new(format!("{SOURCE}/build")).arg(library.path())).exits(0);
        let settings = settings
            .split_whitespace()
            .map(|setting| format!("SHM_VERBS_{setting}"))
            .collect();
        Self {
            library,
            folder: tempfile::tempdir_in("/dev/shm").unwrap(),
            settings,
        }
    }

    pub fn library(&self) -> String {
        self.library.path().display().to_string()
    }

    /// `env` on a machine whose card is near these cores.
    pub fn machine(&self, cores: &str) -> Command {
        let mut command = Command::new(format!("{SOURCE}/with-card"));
        command.envs(
            self.settings
                .iter()
                .filter_map(|setting| setting.split_once('=')),
        );
        command
            .args([cores, "env"])
            .env("SHM_VERBS_FOLDER", self.folder.path());
        command
    }

    pub fn add_to_sysfs(&self, name: &str, text: &str) {
        let path = self.folder.path().join("sys").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(name)).unwrap()
    }

    /// What follows `subject: ` in each line of the log about it.
    pub fn log(&self, subject: &str) -> Vec<String> {
        let log = String::from_utf8(self.read("log")).unwrap();
        log.lines()
            .filter_map(|line| Some(line.strip_prefix(subject)?.strip_prefix(": ")?.to_owned()))
            .collect()
    }

    /// Each end has a core of its own.
    pub fn connect(&self, bytes: usize) -> Connection {
        self.connect_near(two_cores().map(|core| core.to_string()), bytes)
    }

    pub fn connect_near(&self, cores: [String; 2], bytes: usize) -> Connection {
        self.connect_by("v2", cores, bytes)
    }

    pub fn connect_by(&self, version: &str, cores: [String; 2], bytes: usize) -> Connection {
        let [mut leader, mut follower] = cores.map(|cores| Agent::start(self, &cores));
        let open = |server: bool| {
            let verbs = json!({"version": version, "traffic_class": 0, "service_level": 0, "completion": "auto"});
            json!({"Open": [{"port": "lo", "address": "127.0.0.1", "peer": "127.0.0.1", "method": {"Verbs": verbs},
                "server": server, "bytes": bytes, "or_ports": [], "gentle": false}]})
        };
        let near = leader.call(open(false)).unwrap();
        let far = follower.call(open(true)).unwrap();
        leader.call(json!({"Connect": far})).unwrap();
        follower.call(json!({"Connect": near})).unwrap();
        Connection { leader, follower }
    }
}

pub struct Agent {
    pub process: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

impl Agent {
    pub fn start(cards: &Cards, cores: &str) -> Self {
        let mut command = cards.machine(cores);
        command.args([
            &format!("LD_LIBRARY_PATH={}", cards.library()),
            HOPRING,
            "agent",
        ]);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut replies = BufReader::new(process.stdout.take().unwrap()).lines();
        let has_greeted = replies.any(|line| line.unwrap().starts_with("hopring-agent"));
        assert!(has_greeted, "these tests need unprivileged user namespaces");
        Self { process, replies }
    }

    pub fn tell(&mut self, request: Value) {
        let call = json!({"id": 1, "request": {"Probe": [1, request]}});
        writeln!(self.process.stdin.as_ref().unwrap(), "{call}").unwrap();
    }

    /// What the agent says of the card's port.
    pub fn link(&mut self) -> Value {
        let call = json!({"id": 1, "request": {"Node": {"Inventory": null}}});
        writeln!(self.process.stdin.as_ref().unwrap(), "{call}").unwrap();
        let links = self.answer().unwrap()["links"].take();
        items(&links)
            .iter()
            .find(|link| link["name"] == "lo")
            .unwrap()
            .clone()
    }

    pub fn answer(&mut self) -> Result<Value, Value> {
        let mut reply: Value =
            serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap();
        let result: Result<Value, _> = serde_json::from_value(reply["result"].take()).unwrap();
        result.map(|mut body| body["Json"].take())
    }

    pub fn call(&mut self, request: Value) -> Result<Value, Value> {
        self.tell(request);
        self.answer()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Connection {
    pub leader: Agent,
    pub follower: Agent,
}

impl Connection {
    /// What the leader measured, or its error.
    pub fn perform(&mut self, work: Value) -> Result<Value, Value> {
        self.follower.tell(json!({"Perform": {"Follow": work}}));
        let measured = self.leader.call(json!({"Perform": {"Lead": work}}))?;
        self.follower.answer().unwrap();
        Ok(measured)
    }

    /// Each round trip, in nanoseconds.
    pub fn time(&mut self, verb: &str, bytes: usize) -> Vec<u64> {
        let measured = self.perform(timing(verb, bytes)).unwrap();
        assert_eq!(measured["polled"], true);
        items(&measured["nanoseconds"])
            .iter()
            .map(|trip| trip.as_u64().unwrap())
            .collect()
    }

    /// The library counts a queue pair's work when it is destroyed.
    pub fn close(mut self) {
        self.leader.call(json!({"Close": null})).unwrap();
        self.follower.call(json!({"Close": null})).unwrap();
    }
}

pub fn timing(verb: &str, bytes: usize) -> Value {
    json!({"Time": {"verb": verb, "bytes": bytes, "length": "Full"}})
}
