//! Machine lists and MPI settings for Ansys Mechanical and Fluent, which start their own Intel MPI.

use super::basis::Basis;
use super::intelmpi::notes;
use super::script;
use crate::error::Result;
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
        if let Some(value) = setting.common_value() {
            setting.value = Value::Shared(value.into());
        } else {
            let advice = match setting.name.starts_with("UCX_") {
                true => "Put each node's line in its /etc/ucx/ucx.conf:",
                false => "Until they agree it is not set, and the job may take another network:",
            };
            notes.push(format!(
                "WARNING: {} differs between nodes. {advice}",
                setting.name
            ));
            let lines = proof
                .records()
                .zip(values)
                .filter(|(_, value)| !value.is_empty());
            notes.extend(
                lines.map(|(node, value)| format!("  {}: {}={value}", node.name, setting.name)),
            );
        }
    }
    let list = |separator| {
        nodes
            .iter()
            .map(|node| format!("{node}:$SLOTS"))
            .collect::<Vec<_>>()
            .join(separator)
    };
    let interconnect = if rdma.is_some() { "-pib" } else { "-peth" };
    Ok([
        script::header(proof, &basis.named("Ansys"), notes),
        format!("{USAGE}SLOTS=${{SLOTS:-1}}\n\n"),
        format!(
            "# Mechanical's machine list, in cable order.\nMECHANICAL_MACHINES=\"{}\"\n",
            list(":")
        ),
        format!("# Fluent's hosts file.\nFLUENT_HOSTS=\"{}\"\n", list("\n")),
        "# The number of processes, the MPI and the interconnect.\n".into(),
        format!(
            "FLUENT_OPTIONS=\"-t$((SLOTS * {})) -mpi=intel {interconnect}\"\n\n",
            nodes.len()
        ),
        script::exports(&settings)?,
    ]
    .concat())
}
