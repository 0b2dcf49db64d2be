//! The whole product on real kernels with Soft-RoCE. All but the meshes take turns on one booted lab.
//! `ip`, `tc`, `devlink`, `dcb`, `ethtool`, perftest and the patch panel's counters are the witnesses.
//!
//! They run in order of name, and are named so that neighbours want the same layout and size.

mod advice_slow;
mod any_cabling;
mod bench_slow;
mod cards;
mod cards_say_why;
mod cards_slow;
mod faults;
mod jobs;
mod latency;
mod layouts;
mod line_rate;
mod load;
mod outages_slow;
mod pairs;
mod persistence;
mod recipes_slow;
mod rig;
mod slow;
mod stock_slow;
#[path = "../support/mod.rs"]
mod support;
mod transports;
mod watch;
mod with_chaining;
mod with_relays;
mod witnesses;
