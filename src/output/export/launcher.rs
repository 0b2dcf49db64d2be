//! The shell script that starts an MPI job, with each node's own settings made on that node.

use super::proof::Proof;
use super::script::{self, Variable};
use crate::error::Result;

const USAGE: &str = "\
#
# usage: sh FILE [mpirun options] -- PROGRAM [ARGS...]
#        sh FILE PROGRAM [ARGS...]
# Run it on one of the nodes. SLOTS is the number of ranks on each; MPIRUN names another mpirun.
";

/// Reads the arguments, and leaves them as the options, the wrapper and the program.
const ARGUMENTS: &str = include_str!("launcher.sh");

/// `start` is the shell that runs mpirun, given `$nodes`, `$slots`, `$own_hosts` and the arguments.
pub fn write(proof: &Proof, what: &str, notes: Vec<String>, settings: &[Variable], start: &str) -> Result<String> {
    let nodes = proof.node_addresses()?;
    let wrapper = format!("\n{}exec \"$@\"", script::by_host(proof, settings, "exit 1")?);
    Ok([
        "#!/bin/sh\n".into(),
        script::header(proof, what, notes),
        format!("{USAGE}set -eu\n\n{}\n", script::exports(settings)?),
        "# Every rank starts through this, so the other nodes need no file.\n".into(),
        script::per_node_comments(settings),
        format!("per_node='{}'\n\n", wrapper.replace('\'', r"'\''")),
        "# In cable order, so that neighbouring ranks are neighbouring nodes.\n".into(),
        format!("nodes={}\nnode_count={}\n\n{ARGUMENTS}\n{start}", script::quote(&nodes.join(" "))?, nodes.len()),
    ]
    .concat())
}
