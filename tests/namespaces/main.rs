//! The controller and agent against a real kernel, in network namespaces. `ip` is the witness.

mod advice;
mod apply;
mod arp;
mod bandwidth;
mod causes;
mod cluster;
mod commands;
mod cut_short;
mod damaged;
mod discover;
mod failed_queries;
mod false_passes;
mod first_release;
mod foreign;
mod hand_made;
mod histories;
mod installed;
mod last_resorts;
mod membership;
mod mesh;
mod mpi;
mod newer;
mod node_address;
mod open_mpi;
mod outages;
mod packages;
mod refusals;
mod routers;
mod run;
mod service;
#[path = "../support/mod.rs"]
mod support;
mod take_over;
mod traffic;
mod transactions;
