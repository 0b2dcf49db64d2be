//! Which run `--append` may add rounds to. A file has one verdict and one environment for all its rounds.

use std::path::{Path, PathBuf};

use crate::compare;
use crate::error::{Error, Exit, Result};
use crate::fabric::Topology;
use crate::record::bench::Bench;
use crate::record::job::Job;
use crate::record::run::{Run, Verdict};
use crate::store::record;

/// A stored run of the same fabric and job, which passed.
pub struct Earlier {
    path: PathBuf,
    run: Run,
}

impl Earlier {
    /// Returns `None` if there is no such file yet.
    pub fn load(path: &Path, topology: &Topology) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let earlier = Self {
            path: path.to_owned(),
            run: record::load(path)?,
        };
        earlier.check(topology)?;
        Ok(Some(earlier))
    }

    fn check(&self, topology: &Topology) -> Result<()> {
        if !self.is_of_fabric(topology) {
            return Err(self.refusal("it is a run of another topology"));
        }
        if self.run.verdict != Verdict::Pass {
            return Err(self.refusal("it did not pass, so its rounds may be those of a fault"));
        }
        Ok(())
    }

    fn is_of_fabric(&self, topology: &Topology) -> bool {
        let mut recorded = self.run.evidence.topology.clone();
        recorded.ssh = topology.ssh.clone();
        // That was learnt from the cards, and no file says it.
        recorded.roce.found_v1 = topology.roce.found_v1;
        recorded == *topology
    }

    /// Refuses a job that is not the one that it has timed, if it has timed any.
    pub fn check_job(&self, now: &Job) -> Result<()> {
        let Some(job) = self.run.bench.as_ref().and_then(|bench| bench.job.as_ref()) else {
            return Ok(());
        };
        if job.command != now.command {
            return Err(self.refusal("it is a run of another job"));
        }
        let is_profiled = |job: &Job| job.setup.as_ref().map(|setup| setup.profiled);
        if job.setup.is_some() && is_profiled(job) != is_profiled(now) {
            return Err(self.refusal("only one of the two jobs is profiled"));
        }
        if job.setup != now.setup {
            return Err(self.refusal("its job had other nodes, options or transports"));
        }
        Ok(())
    }

    /// Gives up its rounds, if the fabric passes `now` and is as it was.
    pub(super) fn into_rounds(self, now: &Run) -> Result<Bench> {
        if now.verdict != Verdict::Pass {
            let message = format!(
                "the fabric does not pass, so nothing was added to {}. Run hopring validate.",
                self.path.display()
            );
            return Err(Error {
                exit: Exit::Fault,
                message,
            });
        }
        if let Some(what) = compare::unlike(&self.run, now) {
            return Err(self.refusal(&format!("it was measured with other {what}")));
        }
        Ok(self.run.bench.unwrap_or_default())
    }

    fn refusal(&self, cause: &str) -> Error {
        Error::bad_input(format!(
            "{}: {cause}. Name another file.",
            self.path.display()
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;
    use crate::testing;

    const HEAD: &str = "transit: tc";

    fn job(command: &str) -> Job {
        Job {
            command: command.into(),
            ..Job::default()
        }
    }

    fn earlier() -> Earlier {
        let mut run = testing::benched(testing::run(4, HEAD), |_| 2.0);
        run.bench.as_mut().unwrap().job = Some(job("solver"));
        Earlier {
            path: "run.json".into(),
            run,
        }
    }

    #[test]
    fn rounds_are_added_only_to_a_passing_run_of_the_same_fabric_and_job() {
        let mut earlier = earlier();
        let mut same = earlier.run.evidence.topology.clone();
        same.file = crate::fabric::FileName::of("ring.yaml".as_ref());
        assert!(earlier.check(&same).is_ok());
        assert!(earlier.check_job(&job("solver")).is_ok());
        assert!(earlier.check_job(&job("other")).is_err());
        assert!(earlier.check(&topology(5, HEAD)).is_err());
        earlier.run.verdict = Verdict::Fail;
        let refusal = earlier.check(&same).unwrap_err();
        assert!(refusal.message.contains("did not pass"));
    }

    #[test]
    fn the_earlier_rounds_go_on_only_while_the_fabric_passes() {
        let mut now = testing::run(4, HEAD);
        assert_eq!(earlier().into_rounds(&now).ok(), earlier().run.bench);
        now.verdict = Verdict::Fail;
        let refusal = earlier().into_rounds(&now).unwrap_err();
        assert!(refusal.message.contains("nothing was added"));
    }
}
