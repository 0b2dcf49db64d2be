//! The manual's recipes, typed word for word into a shell whose ssh reaches the lab's guests by their names.

mod proxmox;
mod rehearsals;
mod rocky;
mod serving;
mod spark;

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use crate::rig::Rig;
use crate::support::{self, HOPRING, Ran};

/// The lines of the first `sh` block under `heading`, which is given whole: `## Two Sparks`.
pub fn recipe(page: &str, heading: &str) -> Vec<String> {
    let text = fs::read_to_string(format!("{}/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let lines: Vec<String> = text
        .lines()
        .skip_while(|line| *line != heading)
        .skip_while(|line| *line != "```sh")
        .skip(1)
        .take_while(|line| *line != "```")
        .map(str::to_owned)
        .collect();
    assert!(!lines.is_empty(), "{page} has no recipe under {heading}");
    lines
}

/// A script for a guest, which installs `text` as this program.
pub fn install(path: &str, text: &str) -> String {
    format!(
        "mkdir -p $(dirname {path}); cat >{path} <<'END-OF-FILE'\n{text}\nEND-OF-FILE\nchmod 755 {path}"
    )
}

/// The lab's guests have spare addresses on their ports, which a new machine has not.
pub const NO_SPARE_ADDRESSES: &str = "ip -4 address flush scope link";

/// An owner's terminal on the controller. It starts in an empty folder.
pub struct Terminal {
    pub folder: PathBuf,
    path: String,
}

impl Terminal {
    pub fn open(lab: &Rig) -> Self {
        let folder = lab.dir.join("owner");
        let programs = lab.dir.join("bin");
        fs::create_dir(&folder).unwrap();
        fs::create_dir(&programs).unwrap();
        symlink(HOPRING, programs.join("hopring")).unwrap();
        let ssh = format!(
            "#!/bin/sh\nexec /usr/bin/ssh -F '{}/ssh_config' \"$@\"\n",
            lab.dir.display()
        );
        fs::write(programs.join("ssh"), ssh).unwrap();
        fs::set_permissions(programs.join("ssh"), fs::Permissions::from_mode(0o755)).unwrap();
        let path = format!("{}:{}", programs.display(), env::var("PATH").unwrap());
        Self { folder, path }
    }

    /// Types one line, and then `y` for any question. Both output streams come back as `stdout`.
    pub fn enter(&self, line: &str) -> Ran {
        // hopring asks only at a terminal, which `script` gives it.
        let mut shell = Command::new("script");
        shell
            .args(["--quiet", "--return", "--command", line, "/dev/null"])
            .current_dir(&self.folder)
            .env("SHELL", "/bin/bash")
            .env("PATH", &self.path)
            .env("TERM", "dumb")
            .env("NO_COLOR", "1")
            .env("XDG_STATE_HOME", &self.folder);
        let start = Instant::now();
        let mut ran = support::run_with_input(&mut shell, "y\n");
        ran.stdout = ran.stdout.replace("\r\n", "\n");
        let seconds = start.elapsed().as_secs_f64();
        eprintln!("{seconds:6.1} s  $ {line}\n{}", ran.stdout);
        ran
    }

    /// Types each line, all of which must succeed.
    #[track_caller]
    pub fn follow(&self, lines: &[String]) -> Vec<Ran> {
        let mut all = Vec::new();
        for line in lines {
            all.push(self.enter(line).exits(0));
        }
        all
    }

    /// Runs, as the ssh user on each of the nodes, the command that a message gives in backticks and that begins so.
    #[track_caller]
    pub fn follow_on(&self, nodes: &[&str], said: &Ran, start: &str) {
        let command = said.quoted_command(start);
        for node in nodes {
            let quoted = shlex::try_quote(&command).unwrap();
            self.enter(&format!("ssh {node} {quoted}")).exits(0);
        }
    }

    /// The text of a file that a recipe has written.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }
}
