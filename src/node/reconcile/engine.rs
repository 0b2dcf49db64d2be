//! Brings a node to a set of goals. Apply, rollback and the restore at boot all come through here.

use std::io;

use crate::node::host::{Host, rdma};
use crate::plan::change::{Change, Goal, Live};
use crate::plan::goals;
use crate::plan::setting::{Item, Setting, Stage};

/// Works through the stages up to `through`. `failed` decides whether a failure ends the work.
///
/// Each stage is observed afresh, since an earlier one may have swept it away: a reload takes the
/// port with it, and an address its routes.
pub fn enforce(
    host: &mut Host,
    all: &[Goal],
    through: Stage,
    mut failed: impl FnMut(&Setting, io::Error) -> io::Result<()>,
) -> io::Result<()> {
    for group in goals::ordered(all).chunk_by(|a, b| is_same_step(a, b)) {
        let stage = group[0].setting().stage();
        if group[0].is_present() && stage > through {
            break;
        }
        let group = attainable(group.iter().copied());
        for change in steps_of_stage(host, &group, stage)? {
            tracing::info!("{change}");
            if let Err(error) = host.apply(&change) {
                let named = io::Error::new(error.kind(), format!("{change}: {error}"));
                failed(change.setting(), named)?;
            }
        }
        if stage == Stage::Devlink {
            let live = observe(host, &group, |other| other == stage)?;
            if let Err(error) = host.reload(&goals::pending(&group, &live)) {
                failed(group[0].setting(), error)?;
            }
        }
    }
    Ok(())
}

fn is_same_step(a: &Goal, b: &Goal) -> bool {
    a.is_present() == b.is_present() && a.setting().stage() == b.setting().stage()
}

/// What the kernel has to be asked, to meet these goals of one stage.
fn steps_of_stage(host: &mut Host, group: &[Goal], stage: Stage) -> io::Result<Vec<Change>> {
    let live = observe(host, group, |other| other == stage)?;
    let mut changes = goals::changes(group, &live);
    if stage == Stage::RdmaDevice {
        // A device that is there but not in effect is made anew.
        for device in goals::pending(group, &live) {
            changes.push(Change::Alter {
                from: device.clone(),
                to: device,
            });
        }
    }
    Ok(goals::steps(changes))
}

/// Does all that can be done, and returns what went wrong.
pub fn enforce_most(host: &mut Host, all: &[Goal]) -> io::Result<Vec<String>> {
    let mut failures = Vec::new();
    enforce(host, all, Stage::Redirect, |_, error| {
        failures.push(error.to_string());
        Ok(())
    })?;
    Ok(failures)
}

/// Reads the goals back, and describes those that are not met.
pub fn unmet(host: &mut Host, all: &[Goal]) -> io::Result<Vec<String>> {
    let all = attainable(all);
    let live = observe(host, &all, |_| true)?;
    let mut unmet = Vec::new();
    for change in goals::changes(&all, &live) {
        let setting = change.setting();
        // The qdisc stays on purpose if someone else has hung a filter on it.
        let is_kept = setting.item == Item::Ingress && all.contains(&Goal::Absent(setting.clone()));
        if !is_kept {
            unmet.push(change.as_drift());
        }
    }
    for setting in goals::pending(&all, &live) {
        if setting.stage() == Stage::Devlink {
            unmet.push(format!("{setting} waits for a reload"));
        }
    }
    Ok(unmet)
}

/// Whether the goal is a value of an RDMA device that is not there, as after `down` has removed it.
/// Then there is nothing to set or to read back. If the device should be there, its own goal is unmet.
pub fn lacks_device(goal: &Goal) -> bool {
    goal.setting().is_on_rdma_device() && rdma::port_of(&goal.setting().port).is_none()
}

fn attainable<'a>(goals: impl IntoIterator<Item = &'a Goal>) -> Vec<Goal> {
    goals
        .into_iter()
        .filter(|goal| !lacks_device(goal))
        .cloned()
        .collect()
}

fn observe(host: &mut Host, goals: &[Goal], stages: impl Fn(Stage) -> bool) -> io::Result<Live> {
    let settings: Vec<Setting> = goals.iter().map(Goal::setting).cloned().collect();
    host.observe(&settings, &[], stages)
}
