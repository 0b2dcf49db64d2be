//! Machine lists and MPI settings for Ansys Mechanical and Fluent, which start their own Intel MPI.

use std::net::Ipv4Addr;

use super::basis::Basis;
use super::intelmpi::notes;
use super::script;
use crate::error::Result;
use crate::job::memlock;
use crate::job::proof::Proof;
use crate::job::settings::{Value, Variable, intelmpi};

const USAGE: &str = r#"#
# usage, on the first node, with SLOTS as the number of cores to use on each:
#   SLOTS=16; . ./FILE
#   mapdl -b -dis -mpi intelmpi -machines "$MECHANICAL_MACHINES" -i job.dat -o job.out
#   echo "$FLUENT_HOSTS" > fluent.hosts
#   fluent 3ddp -g $FLUENT_OPTIONS -cnf=fluent.hosts -i job.jou
"#;

pub fn environment(basis: &Basis) -> Result<String> {
    let Basis {
        proof, tcp, rdma, ..
    } = basis;
    let nodes = tcp.hosts(proof);
    let mut notes = notes(basis);
    if let Some(warning) = rdma
        .as_ref()
        .and_then(|rdma| memlock::soft_warning(proof, rdma))
    {
        notes.push(format!("WARNING: {warning}"));
    }
    let mut settings = intelmpi::variables(proof, tcp, rdma.as_ref())?;
    settings.push(Variable::new(
        "I_MPI_HYDRA_IFACE",
        tcp.netdevs[0],
        "The other nodes call back to this device.",
    ));
    settings.retain(|setting| setting.common_value() != Some(""));

    // The solver hands one environment to every node, so only a value that suits them all can go in it.
    for setting in &mut settings {
        let Some(values) = setting.per_node_values() else {
            continue;
        };
        match setting.common_value() {
            Some(value) => setting.value = Value::Shared(value.into()),
            None => notes.extend(differences(proof, setting.name, values)),
        }
    }
    let interconnect = if rdma.is_some() { "-pib" } else { "-peth" };

    let mut text = script::header(proof, &basis.named("Ansys"), notes);
    text += USAGE;
    text += "SLOTS=${SLOTS:-1}\n\n";
    text += "# Mechanical's machine list, in cable order.\n";
    text += &format!("MECHANICAL_MACHINES=\"{}\"\n", machines(&nodes, ":"));
    text += "# Fluent's hosts file.\n";
    text += &format!("FLUENT_HOSTS=\"{}\"\n", machines(&nodes, "\n"));
    text += "# The number of processes, the MPI and the interconnect.\n";
    text += &format!(
        "FLUENT_OPTIONS=\"-t$((SLOTS * {})) -mpi=intel {interconnect}\"\n\n",
        nodes.len()
    );
    text += &script::exports(&settings)?;
    Ok(text)
}

/// The notes for a variable that cannot be set, as it differs between nodes.
fn differences(proof: &Proof, name: &str, values: &[String]) -> Vec<String> {
    let advice = if name.starts_with("UCX_") {
        "Put each node's line in its /etc/ucx/ucx.conf:"
    } else {
        "Until they agree it is not set, and the job may take another network:"
    };
    let mut notes = vec![format!("WARNING: {name} differs between nodes. {advice}")];
    for (node, value) in proof.records().zip(values) {
        if !value.is_empty() {
            notes.push(format!("  {}: {name}={value}", node.name));
        }
    }
    notes
}

fn machines(nodes: &[Ipv4Addr], separator: &str) -> String {
    let machines: Vec<String> = nodes.iter().map(|node| format!("{node}:$SLOTS")).collect();
    machines.join(separator)
}
