//! Runs a user's job on some of the nodes, and says which transport carried it.
//!
//! [`members::connect`] logs in to the job's nodes as the ssh user. [`submit::run`] then takes these steps:
//!
//! 1. [`send`] copies the job's files, and [`obstacles`] refuses a program that is missing.
//! 2. [`prepare`] has [`survey`] probe the paths that the job would take. From that [`proof`], [`tcp`] and
//!    [`rdma`] choose addresses and devices among the [`networks`]. A choice rests only on paths that a probe crossed.
//!    [`readiness`] holds it against the [`libraries`] and the limits that the job's user will meet.
//! 3. [`settings`] turns the [`choice`] into variables, and [`programs`] into what each node is to start.
//! 4. Each node starts a keeper, and the controller is no longer needed. It may stay: [`console`] has [`follow`] read the
//!    logs through the [`logins`], prints them [`marked`], passes on the [`input`], and listens for Ctrl-C.
//!
//! The first node's keeper runs [`lead`], which reaches all the keepers by [`links`]:
//!
//! 5. [`launch`] has [`conduct`] start the programs, follow them and end them.
//! 6. [`traffic`] judges the transport by the counters, and [`verdict`] gives the exit status and the report.
//!
//! [`listing`] finds jobs again. [`text`] has the lines that open and close one; [`why_tcp`] and [`cut`] explain a
//! fallback and a refusal. `validate --mpi` and `bench` run their jobs with [`prepare`] and [`launch`] too, over ssh.
//! [`routing`] keeps the ways that a job was given, for what is later concluded from its time.

pub mod choice;
mod conduct;
pub mod console;
mod cut;
mod devices;
mod follow;
mod for_ucx;
pub mod input;
pub mod launch;
pub mod lead;
pub mod libraries;
mod links;
pub mod listing;
pub mod logins;
mod marked;
pub mod members;
pub mod memlock;
pub mod meter;
pub mod nccl;
mod networks;
mod obstacles;
#[cfg(test)]
mod pair_tests;
pub mod prepare;
mod programs;
pub mod proof;
pub mod rdma;
pub mod readiness;
#[cfg(test)]
mod readiness_tests;
mod rendezvous;
pub mod routing;
pub mod send;
pub mod settings;
pub mod shortfall;
pub mod spec;
pub mod submit;
pub mod survey;
pub mod tcp;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
pub mod text;
pub mod traffic;
mod verbs;
pub mod verdict;
mod why_tcp;
