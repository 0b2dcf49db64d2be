//! What an export of job settings rests on, and the notes that all of them share.

use super::script;
use crate::error::Result;
use crate::facts::libraries::NcclVersion;
use crate::job::memlock;
use crate::job::proof::Proof;
use crate::job::rdma::{Library, Pairing, Rdma};
use crate::job::readiness::Readiness;
use crate::job::tcp::Tcp;
use crate::units::count;

pub struct Basis<'a> {
    pub proof: &'a Proof<'a>,
    pub tcp: Tcp<'a>,
    /// The library to set up for RDMA; `None` where TCP was asked for.
    library: Option<Library>,
    pub rdma: Option<Rdma<'a>>,
    /// Why the settings use TCP, where RDMA was wanted.
    pub why_tcp: Option<String>,
    /// Why they do between some of the pairs.
    pub why_some_tcp: Option<String>,
    why_one_way: Option<String>,
    /// What makes RDMA slower than the fabric allows.
    warnings: Vec<String>,
}

impl<'a> Basis<'a> {
    pub fn new(proof: &'a Proof<'a>, library: Option<Library>) -> Result<Self> {
        let mut basis = Self {
            proof,
            tcp: Tcp::of(proof)?,
            library,
            rdma: None,
            why_tcp: None,
            why_some_tcp: None,
            why_one_way: None,
            warnings: Vec::new(),
        };
        if let Some(library) = library {
            let readiness = Readiness::under_other_limits(proof, library);
            basis.why_tcp = readiness.why_tcp(proof);
            basis.why_some_tcp = readiness.why_some_tcp(proof);
            basis.why_one_way = readiness.why_one_way(proof);
            basis.warnings = readiness
                .shortfalls
                .iter()
                .map(ToString::to_string)
                .collect();
            basis.rdma = readiness.rdma;
        }
        Ok(basis)
    }

    /// What the export is for, as in `Open MPI over RDMA`.
    pub fn named(&self, program: &str) -> String {
        let transport = match (&self.rdma, &self.why_some_tcp) {
            (None, _) => "TCP",
            (Some(_), None) => "RDMA",
            (Some(_), Some(_)) => "RDMA and TCP",
        };
        format!("{program} over {transport}")
    }

    /// What the export's first comment says besides its title.
    pub fn notes(&self) -> Vec<String> {
        let Self { proof, library, .. } = self;
        let mut notes = Vec::new();
        if let Some(why) = &self.why_tcp {
            notes.push(format!("This uses TCP. {why}"));
        }
        let Some(rdma) = &self.rdma else {
            return notes;
        };
        for warning in &self.warnings {
            notes.push(format!("WARNING: {warning}"));
        }
        if let Some(warning) = memlock::shortfall(proof, rdma) {
            notes.push(format!("WARNING: {warning}"));
        }
        if rdma.is_one_way() {
            notes.push(format!(
                "Each node uses one side, so messages go round the ring one way, and take up to {}. \
                 For two of the nodes, export again with --nodes: they then use the ports that face each other.",
                count(rdma.most_hops(proof), "hop")
            ));
        }
        notes.extend(self.why_one_way.clone());
        match (library, rdma.pairing) {
            (Some(Library::Nccl), Pairing::Subnet(_)) => {
                notes.push(format!(
                    "Each cable has its own device and subnet. This needs NCCL {} or later.",
                    NcclVersion::BY_SUBNET
                ));
            }
            (_, Pairing::Route) => {
                notes.push("This needs UCX 1.19 or later. An older one would hang.".into())
            }
            _ => {}
        }
        if let Some(why) = &self.why_some_tcp {
            let joined = rdma.joined_pairs().into_keys();
            let pairs: Vec<String> = joined
                .map(|pair| proof.topology.names(pair).join("/"))
                .collect();
            notes.push(format!(
                "These pairs have RDMA, and the others TCP: {}. {why}",
                pairs.join(", ")
            ));
        } else if !rdma.joins_all(proof) {
            let order = script::node_names(proof);
            notes.push(format!(
                "Only RDMA between neighbours is used, so give the nodes their ranks in cable order: {order}. \
                 All-to-all, and send and receive between other nodes, will not work; for those, replace \
                 NCCL_NET=IB with NCCL_NET=Socket."
            ));
        }
        notes
    }
}
