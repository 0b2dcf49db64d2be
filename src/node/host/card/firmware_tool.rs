//! Finds the program that reaches a card's firmware settings, and runs it.
//!
//! mstflint's `mstconfig` writes to the PCI configuration space through sysfs, which a kernel in lockdown refuses.
//! NVIDIA's `mlxconfig` goes through a kernel module of its own. Newer releases of both can also go through the
//! card's driver, if they are given its RDMA device (mstflint's issue 1371).

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::node::host::{program, sysfs};

const PROGRAMS: [&str; 2] = ["mstconfig", "mlxconfig"];
/// Under the time that a controller waits for this request, and for those behind it.
const QUERY_DEADLINE: Duration = Duration::from_secs(40);
/// After a query has hung, no other is tried for this long, or their waits would add up.
const RESPITE: Duration = Duration::from_secs(60);
const TABLE_HEAD: &str = "Configurations:";

static HUNG_AT: Mutex<Option<Instant>> = Mutex::new(None);

/// A program, and the name by which it knows the card.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tool {
    program: PathBuf,
    device: String,
}

/// What a query printed.
#[derive(Debug)]
pub struct Table {
    pub text: String,
    /// The program prints the rows that it can, and then fails if there is one that it cannot.
    pub complaint: Option<String>,
}

/// The first tool that gives a table of the card's settings, with that table. The error says why none does.
pub fn reach(pci: &str) -> Result<(Tool, Table), String> {
    let function = Path::new("/sys/bus/pci/devices").join(pci);
    if !sysfs::names("/sys/bus/pci/devices")
        .iter()
        .any(|name| name == pci)
    {
        return Err(format!("there is no PCI function {pci}"));
    }
    let programs: Vec<PathBuf> = PROGRAMS.into_iter().filter_map(program::find).collect();
    let locked_down = sysfs::is_locked_down();
    let mut devices = vec![pci.to_owned()];
    if locked_down {
        devices.extend(sysfs::names(function.join("infiniband")));
    }
    first_to_answer(&programs, &devices, locked_down)
}

fn first_to_answer(
    programs: &[PathBuf],
    devices: &[String],
    locked_down: bool,
) -> Result<(Tool, Table), String> {
    let mut causes = Vec::new();
    for device in devices {
        for program in programs {
            let tool = Tool {
                program: program.clone(),
                device: device.clone(),
            };
            match tool.query(&[]) {
                Ok(table) => return Ok((tool, table)),
                Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                    return Err(error.to_string());
                }
                Err(error) if causes.contains(&error.to_string()) => {}
                Err(error) => causes.push(error.to_string()),
            }
        }
    }
    if programs.is_empty() {
        causes
            .push("neither mstconfig nor mlxconfig is installed (the package is mstflint)".into());
    }
    if locked_down {
        causes.push(
            "the kernel is in lockdown, as under Secure Boot, which keeps mstconfig from the card"
                .into(),
        );
    }
    Err(causes.join("; "))
}

impl Tool {
    /// Queries these settings or, with none named, all. A card that cannot give its Default and Current values is asked
    /// for those of the next boot alone.
    pub fn query(&self, names: &[&str]) -> io::Result<Table> {
        let mut table = self.ask(&[&["-e", "query"], names].concat())?;
        if table.names_the_card() && !table.has_rows() {
            table = self.ask(&[&["query"], names].concat())?;
        }
        match &table.complaint {
            Some(complaint) if !table.has_rows() => Err(io::Error::other(complaint.clone())),
            _ => Ok(table),
        }
    }

    fn ask(&self, arguments: &[&str]) -> io::Result<Table> {
        let mut hung_at = HUNG_AT
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        if hung_at.is_some_and(|at| at.elapsed() < RESPITE) {
            return Err(hung());
        }
        let start = Instant::now();
        let ran = program::attempt(
            &self.program,
            &[&["-d", &self.device], arguments].concat(),
            QUERY_DEADLINE,
        )?;
        // Its last row may have been cut short.
        if ran.complaint.is_some() && start.elapsed() >= QUERY_DEADLINE {
            *hung_at = Some(Instant::now());
            return Err(hung());
        }
        Ok(Table {
            text: ran.stdout,
            complaint: ran.complaint,
        })
    }

    pub fn set(&self, name: &str, value: u32) -> io::Result<()> {
        // Never -yy, which would also agree to a reboot.
        program::run(
            &self.program,
            &["-d", &self.device, "-y", "set", &format!("{name}={value}")],
        )
        .map(drop)
    }
}

fn hung() -> io::Error {
    let cause = format!(
        "a query of the firmware did not end within {} s",
        QUERY_DEADLINE.as_secs()
    );
    io::Error::new(io::ErrorKind::TimedOut, cause)
}

impl Table {
    /// Whether the program got as far as opening the card.
    fn names_the_card(&self) -> bool {
        self.text.contains("Device type:")
    }

    fn has_rows(&self) -> bool {
        let mut rows = self
            .text
            .lines()
            .skip_while(|line| !line.starts_with(TABLE_HEAD))
            .skip(1);
        rows.any(|line| line.starts_with([' ', '*']) && !line.trim().is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const TABLE: &str =
        "printf 'Device type: ConnectX5\\nConfigurations: Next Boot\\n   SRIOV_EN False(0)\\n'";
    const SHUT_OUT: &str = "echo '-E- Failed to open the device'; exit 3";

    /// The scripts stand for the programs, in order. The answer names the tool as `PROGRAM DEVICE`.
    fn reached(scripts: &[&str], locked_down: bool) -> Result<(String, Table), String> {
        let folder = tempfile::tempdir().unwrap();
        let install = |(name, script): (&&str, &&str)| {
            // By another process: a file that this one had open for writing could not be run while a fork held it.
            let write = r#"printf '#!/bin/sh\n%s\n' "$1" >"$0" && chmod +x "$0""#;
            let path = folder.path().join(name);
            assert!(
                Command::new("sh")
                    .args(["-c", write])
                    .arg(&path)
                    .arg(script)
                    .status()
                    .unwrap()
                    .success()
            );
            path
        };
        let programs: Vec<PathBuf> = PROGRAMS.iter().zip(scripts).map(install).collect();
        let (tool, table) =
            first_to_answer(&programs, &["3b:00.0".into(), "mlx5_0".into()], locked_down)?;
        Ok((
            format!(
                "{} {}",
                tool.program.file_name().unwrap().display(),
                tool.device
            ),
            table,
        ))
    }

    #[test]
    fn the_first_program_and_name_that_reach_the_card_are_used() {
        assert_eq!(
            reached(&[TABLE, TABLE], false).unwrap().0,
            "mstconfig 3b:00.0"
        );
        assert_eq!(
            reached(&[SHUT_OUT, TABLE], true).unwrap().0,
            "mlxconfig 3b:00.0"
        );
        let by_driver = format!("[ $2 = mlx5_0 ] || {{ {SHUT_OUT}; }}; {TABLE}");
        assert_eq!(reached(&[&by_driver], true).unwrap().0, "mstconfig mlx5_0");
    }

    #[test]
    fn a_table_is_kept_though_the_program_fails_after_it() {
        let (_, table) = reached(
            &[&format!("{TABLE}; echo '-E- Failed to query'; exit 3")],
            false,
        )
        .unwrap();
        assert!(
            table.text.contains("SRIOV_EN")
                && table.complaint.unwrap().ends_with("-E- Failed to query")
        );
    }

    #[test]
    fn a_card_that_has_no_current_values_gives_those_of_the_next_boot() {
        let script =
            format!("[ $3 != -e ] || {{ echo 'Device type: ConnectX3'; {SHUT_OUT}; }}; {TABLE}");
        assert_eq!(reached(&[&script], false).unwrap().1.complaint, None);
    }

    #[test]
    fn lockdown_is_blamed_only_where_it_is_on() {
        let cause = |scripts: &[&str], locked_down| reached(scripts, locked_down).unwrap_err();
        assert!(
            cause(&[SHUT_OUT], false)
                .ends_with("mstconfig failed (exit status: 3): -E- Failed to open the device")
        );
        assert!(cause(&[SHUT_OUT], true).contains("open the device; the kernel is in lockdown"));
        assert_eq!(
            cause(&[], false),
            "neither mstconfig nor mlxconfig is installed (the package is mstflint)"
        );
    }
}
