//! Which cables node addresses should keep off. `heal`, `watch --heal` and the verdict all decide by this.

use super::run::{CableState, Run};
use crate::fabric::{Outage, Topology};

/// The outage of these cables of rail 0, if every node still reaches every other without them.
pub fn detour(topology: &Topology, cables: impl IntoIterator<Item = usize>) -> Option<Outage> {
    let outage = Outage::of_cables(cables);
    topology.paths_round(&outage).cut_off_from(0).is_none().then_some(outage)
}

/// The cables of rail 0 that a run does not show to work. Only those carry node addresses.
pub fn unusable(run: &Run) -> Vec<usize> {
    let cables = 0..run.evidence.topology.fabric.first_rail().len();
    cables.filter(|cable| !matches!(run.cables[*cable].state, CableState::Up | CableState::Unverified)).collect()
}

/// The cables that are not up, if all of them are dead and there is a way round. Rails may share a cable,
/// so each counts as the one beside it on rail 0.
pub fn survived(run: &Run) -> Option<Outage> {
    let topology = &run.evidence.topology;
    let broken = run.cables.iter().enumerate().filter(|(_, cable)| cable.state != CableState::Up);
    let dead =
        broken.map(|(number, cable)| cable.state.is_dead().then_some(number % topology.fabric.first_rail().len()));
    detour(topology, dead.collect::<Option<Vec<_>>>().filter(|dead| !dead.is_empty())?)
}
