//! Why another tool's output cannot be compared.

use crate::units::{bytes, count, list};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("larger than the limit of {} for another tool's output.", bytes(*.0))]
    TooLarge(usize),
    #[error("the file is empty. Did the test run?")]
    Empty,
    #[error(
        "the format is unknown. compare reads hopring's run files and the output of {}. Give that output as it was \
         printed, with its header lines.",
        .0.join(", ")
    )]
    Unknown(Vec<&'static str>),
    #[error("it has the start of {0} output but no results. Did the test finish?")]
    NoResults(&'static str),
    #[error(
        "hopring has no counterpart to {}. Give a test of latency, bandwidth or allreduce over RDMA, TCP or MPI.",
        list(.0, 4)
    )]
    NoCounterpart(Vec<String>),
    #[error("{0} measured RDMA here, not TCP. Leave out :tcp.")]
    NotTcp(&'static str),
    #[error("it has {}, so there is no set-up {wanted}.", count(*found, "set-up"))]
    NoSuchSetup { wanted: usize, found: usize },
    #[error("it has more than {0} set-ups. Give a file with fewer.")]
    TooManySetups(usize),
    #[error("line {0}: {1}")]
    Line(usize, Flaw),
}

/// What is wrong at one line.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("`{0:.24}` is not a size in bytes. Give the output as it was printed.")]
    Size(String),
    #[error(
        "`{0:.24}` is not a figure as the tool prints it, with a decimal point. Give the output as it was printed."
    )]
    Figure(String),
    #[error("`{0:.24}` is not a known unit for this figure. Give the output as it was printed.")]
    Unit(String),
    #[error("{found} figures stand under {wanted} columns. Is the line cut short or wrapped?")]
    Width { found: usize, wanted: usize },
    #[error("no column is {0}. Give the output as it was printed.")]
    NoColumn(&'static str),
    #[error("{0} is missing. Give the whole output.")]
    Missing(&'static str),
    #[error(
        "the figures do not agree as {0}, so their units are unknown. Give the output as it was written."
    )]
    Disagreement(&'static str),
    #[error(
        "the times are whole CPU cycles, which perftest prints under the heading usec. Run it without -C."
    )]
    Cycles,
    #[error(
        "qperf does not say which message size this result is for. Run it with -vu, which prints the size."
    )]
    UnstatedSize,
    #[error("the JSON that starts here is damaged or cut short. Give the whole output.")]
    Json,
    #[error("the test failed with `{0:.120}`. Run it again.")]
    Failed(String),
}
