//! The calls that concern a node as a whole.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::call::{QUICK, SLOW, calls};
use super::timing::Activity;
use crate::fabric::{Mac, RoceVersion};
use crate::facts::{self, Detail, NodeFacts, PortFacts, machine, software};
use crate::plan::change;
use crate::plan::probe::spec::{self, Beacons, Silence};
use crate::plan::request::Wanted;
use crate::plan::router::{self, RouterReport};
use crate::plan::setting::Stage;
use crate::plan::state::PreparedTransaction;

calls! {
    /// The agent carries these out one after another.
    #[derive(Debug)]
    NodeRequest {
        Heartbeat => Activity, QUICK;

        Inventory => NodeFacts, SLOW;
        Ports => Vec<PortFacts>, SLOW;
        Software => software::Absent, SLOW;
        Counters => facts::Counters, SLOW;
        Firmware => Vec<facts::Firmware>, SLOW;
        Machine => machine::Machine, SLOW;
        Router => RouterReport, SLOW;
        RoutesInForce => Vec<facts::RouteInForce>, QUICK;

        Diff => change::Diff, SLOW;
        Begin => (), SLOW;
        Start => (), SLOW;
        Apply => (), SLOW;
        Prepare => (), SLOW;
        Commit => Vec<String>, SLOW;
        Rollback => (), SLOW;
        Resolve => (), SLOW;

        Revive => (), SLOW;
        ForgetRepairs => (), QUICK;
        Leave => (), QUICK;
        Reboot => Option<String>, SLOW;

        Arp => Vec<bool>, QUICK;
        WhoHas => (), QUICK;
        WhoAnswered => Vec<BTreeSet<Mac>>, QUICK;
        OpenPorts => Vec<u16>, QUICK;
        Dial => Vec<Result<(), String>>, QUICK;
        ClosePorts => (), QUICK;
        Listen => (), QUICK;
        Announce => Vec<Result<(), String>>, QUICK;
        Heard => Vec<Vec<spec::Heard>>, QUICK;
        Burst => (), QUICK;
        FrameCounts => Vec<Option<u64>>, QUICK;
        StartKeepalive => (), QUICK;
        Silences => Vec<Silence>, QUICK;
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Heartbeat;

/// Reads the node's links and what hopring holds there, given the client's and the server's address
/// of the ssh connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Inventory(pub Option<[IpAddr; 2]>);

/// Reads each port, with the GIDs of the addresses beside its name.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ports {
    pub ports: Vec<(String, facts::PortAddresses)>,
    pub version: RoceVersion,
    pub detail: Detail,
}

/// Asks which of this software is absent.
#[derive(Debug, Serialize, Deserialize)]
pub struct Software(pub Vec<software::Software>);

/// Reads the traffic counters of these ports.
#[derive(Debug, Serialize, Deserialize)]
pub struct Counters(pub Vec<String>);

/// Reads the firmware settings of the card at each PCI address.
#[derive(Debug, Serialize, Deserialize)]
pub struct Firmware(pub Vec<String>);

/// Reads the cards, the GPUs and the PCIe tree.
#[derive(Debug, Serialize, Deserialize)]
pub struct Machine;

/// Asks the routing daemon of this node device how it is.
#[derive(Debug, Serialize, Deserialize)]
pub struct Router(pub String, pub router::Router);

/// Reads the routes that the kernel follows from one of the node's addresses, whoever made them.
#[derive(Debug, Serialize, Deserialize)]
pub struct RoutesInForce {
    pub from: Ipv4Addr,
    pub to: Vec<Ipv4Addr>,
}

/// Asks what would change, and changes nothing.
#[derive(Debug, Serialize, Deserialize)]
pub struct Diff(pub Wanted);

/// Takes the node's lock, and checks that the changes are still those that were shown.
#[derive(Debug, Serialize, Deserialize)]
pub struct Begin {
    pub holder: String,
    pub wanted: Wanted,
    pub shown: Option<Box<change::Diff>>,
}

/// Writes the transaction's journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start;

/// Makes the transaction's changes up to and including this stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Apply(pub Stage);

/// Does all else that can fail. The change then stays, even if the controller goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prepare(pub PreparedTransaction);

/// Ends the transaction. The reply lists what the user must see to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Commit;

/// Takes the transaction back, if one is open, and lets go of the lock.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollback;

/// Commits or takes back a change that another controller left prepared.
#[derive(Debug, Serialize, Deserialize)]
pub struct Resolve {
    pub holder: String,
    pub number: u64,
    pub commit: bool,
}

/// Has the routing daemon of this node device try its failed sessions now.
#[derive(Debug, Serialize, Deserialize)]
pub struct Revive(pub String);

/// Clears the list of what the node's service has had to put back.
#[derive(Debug, Serialize, Deserialize)]
pub struct ForgetRepairs;

/// Removes the copies of the agent, unless the node still holds a fabric.
#[derive(Debug, Serialize, Deserialize)]
pub struct Leave;

/// Reboots the node. The reply says why it will not, if it will not.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reboot;

/// Asks for each port whether the address beside it answers ARP there.
#[derive(Debug, Serialize, Deserialize)]
pub struct Arp(pub Vec<(String, Ipv4Addr)>);

/// Sends these ARP requests.
#[derive(Debug, Serialize, Deserialize)]
pub struct WhoHas(pub Vec<spec::ArpQuestion>);

/// Asks which ports have answered each of them.
#[derive(Debug, Serialize, Deserialize)]
pub struct WhoAnswered;

/// Listens at this address, at a free port of each kind. The reply has their numbers.
#[derive(Debug, Serialize, Deserialize)]
pub struct OpenPorts(pub Ipv4Addr, pub Vec<spec::TcpPort>);

/// Connects to each of these, and hangs up. The reply says of each why it could not, if it could not.
#[derive(Debug, Serialize, Deserialize)]
pub struct Dial {
    /// `None` leaves the address to the routes, as a job does.
    pub from: Option<Ipv4Addr>,
    pub to: Vec<SocketAddrV4>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ClosePorts;

/// Starts to listen for beacons.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listen(pub Beacons);

/// Sends beacons from each listening port. The reply says of each why it could not, if it could not.
#[derive(Debug, Serialize, Deserialize)]
pub struct Announce;

/// Listens on for at least this long. The reply has what each port heard.
#[derive(Debug, Serialize, Deserialize)]
pub struct Heard(pub Duration);

/// Sends beacons from one listening port to each of these addresses.
#[derive(Debug, Serialize, Deserialize)]
pub struct Burst {
    pub sender: usize,
    pub to: Vec<Mac>,
}

/// Asks for the frames that each port has had off the wire, if it counts them.
#[derive(Debug, Serialize, Deserialize)]
pub struct FrameCounts(pub Vec<String>);

/// Starts the keepalives, with the addresses that each port is to ask for.
#[derive(Debug, Serialize, Deserialize)]
pub struct StartKeepalive(pub Beacons, pub Vec<Vec<Ipv4Addr>>);

/// Asks how long each port has heard no keepalive.
#[derive(Debug, Serialize, Deserialize)]
pub struct Silences;
