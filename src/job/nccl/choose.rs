//! The devices that NCCL is given.

use super::{gid, offer, rule};
use crate::job::devices::{Pairing, Rdma};
use crate::job::proof::Proof;

/// The best devices that NCCL is sure to connect. `None` means sockets.
pub fn choose<'a>(proof: &Proof<'a>) -> Option<Rdma<'a>> {
    by_plugs(proof).filter(|rdma| gid::selection(proof, rdma).is_ok())
}

/// The best devices as far as the cabling goes.
pub fn by_plugs<'a>(proof: &Proof<'a>) -> Option<Rdma<'a>> {
    if let Some(rails) = offer::one_device_a_rail(proof) {
        if rule::holds(proof, &rails) {
            return Some(rails);
        }
        let first = rails.networks[0].clone();
        return Some(Rdma::new(proof, vec![first], Pairing::Any));
    }
    offer::by_cable(proof)
        .into_iter()
        .find(|rdma| rule::holds(proof, rdma))
}
