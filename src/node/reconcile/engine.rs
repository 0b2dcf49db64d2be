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
    let step = |goal: &Goal| (matches!(goal, Goal::Present(_)), goal.setting().stage());
    for group in goals::ordered(all).chunk_by(|a, b| step(a) == step(b)) {
        let (present, stage) = step(group[0]);
        if present && stage > through {
            break;
        }
        let group: Vec<Goal> = group
            .iter()
            .copied()
            .filter(|goal| !lacks_device(goal))
            .cloned()
            .collect();
        let live = observe(host, &group, |other| other == stage)?;
        let stuck = if stage == Stage::RdmaDevice {
            goals::pending(&group, &live)
        } else {
            Vec::new()
        };
        let remade = stuck.into_iter().map(|device| Change::Alter {
            from: device.clone(),
            to: device,
        });
        for change in goals::steps(
            goals::changes(&group, &live)
                .into_iter()
                .chain(remade)
                .collect(),
        ) {
            tracing::info!("{change}");
            if let Err(error) = host.apply(&change) {
                failed(
                    change.setting(),
                    io::Error::new(error.kind(), format!("{change}: {error}")),
                )?;
            }
        }
        if stage == Stage::Devlink {
            let pending = goals::pending(&group, &observe(host, &group, |other| other == stage)?);
            host.reload(&pending)
                .or_else(|error| failed(group[0].setting(), error))?;
        }
    }
    Ok(())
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
    let all: &Vec<Goal> = &all
        .iter()
        .filter(|goal| !lacks_device(goal))
        .cloned()
        .collect();
    let live = observe(host, all, |_| true)?;
    let changes = goals::changes(all, &live);
    let unloaded = goals::pending(all, &live)
        .into_iter()
        .filter(|setting| setting.stage() == Stage::Devlink);
    // The qdisc stays on purpose if someone else has hung a filter on it.
    let kept = |setting: &Setting| {
        setting.item == Item::Ingress && all.contains(&Goal::Absent(setting.clone()))
    };
    Ok(changes
        .iter()
        .filter(|change| !kept(change.setting()))
        .map(|change| change.as_drift())
        .chain(unloaded.map(|setting| format!("{setting} waits for a reload")))
        .collect())
}

/// Whether the goal is a value of an RDMA device that is not there, as after `down` has removed it.
/// Then there is nothing to set or to read back. If the device should be there, its own goal is unmet.
pub fn lacks_device(goal: &Goal) -> bool {
    goal.setting().is_on_rdma_device() && rdma::port_of(&goal.setting().port).is_none()
}

fn observe(host: &mut Host, goals: &[Goal], stages: impl Fn(Stage) -> bool) -> io::Result<Live> {
    host.observe(
        &goals.iter().map(Goal::setting).cloned().collect::<Vec<_>>(),
        &[],
        stages,
    )
}
