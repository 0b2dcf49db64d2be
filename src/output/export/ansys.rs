//! Machine lists and MPI settings for Ansys Mechanical and Fluent, which start their own Intel MPI.

use super::intelmpi::{self, Choice};
use super::proof::Proof;
use super::script::{self, Value, Variable};
use super::tcp::Tcp;
use crate::error::Result;

const USAGE: &str = r#"#
# usage, on the first node, with SLOTS as the number of cores to use on each:
#   SLOTS=16; . ./FILE
#   mapdl -b -dis -mpi intelmpi -machines "$MECHANICAL_MACHINES" -i job.dat -o job.out
#   echo "$FLUENT_HOSTS" > fluent.hosts
#   fluent 3ddp -g $FLUENT_OPTIONS -cnf=fluent.hosts -i job.jou
"#;

pub fn environment(proof: &Proof) -> Result<String> {
    let (nodes, tcp) = (proof.node_addresses()?, Tcp::of(proof)?);
    let Choice { rdma, mut notes, mut settings } = intelmpi::choose(proof, &tcp)?;
    let control = tcp.netdevs(proof)?[0];
    settings.push(Variable::new("I_MPI_HYDRA_IFACE", control, "The other nodes call back to this port."));

    // The solver hands one environment to every node, so only a value that suits them all can go in it.
    for setting in &mut settings {
        let Some(values) = setting.per_node_values() else { continue };
        if values.iter().all(|value| *value == values[0]) {
            setting.value = Value::Shared(values[0].clone());
        } else {
            let advice = match setting.name.starts_with("UCX_") {
                true => "Put each node's line in its /etc/ucx/ucx.conf:",
                false => "Until they agree it is not set, and the job may take another network:",
            };
            notes.push(format!("WARNING: {} differs between nodes. {advice}", setting.name));
            let lines = proof.topology.nodes.iter().zip(values);
            notes.extend(lines.map(|(node, value)| format!("  {}: {}={value}", node.name, setting.name)));
        }
    }
    let list = |separator| nodes.iter().map(|node| format!("{node}:$SLOTS")).collect::<Vec<_>>().join(separator);
    let (what, interconnect) = if rdma { ("Ansys over RDMA", "-pib") } else { ("Ansys over TCP", "-peth") };
    Ok([
        script::header(proof, what, notes),
        format!("{USAGE}SLOTS=${{SLOTS:-1}}\n\n"),
        format!("# Mechanical's machine list, in cable order.\nMECHANICAL_MACHINES=\"{}\"\n", list(":")),
        format!("# Fluent's hosts file.\nFLUENT_HOSTS=\"{}\"\n", list("\n")),
        "# The number of processes, the MPI and the interconnect.\n".into(),
        format!("FLUENT_OPTIONS=\"-t$((SLOTS * {})) -mpi=intel {interconnect}\"\n\n", nodes.len()),
        script::exports(&settings)?,
    ]
    .concat())
}
