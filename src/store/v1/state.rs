//! A node's state and journal.

use serde::{Deserialize, Serialize};

use crate::fabric::Mac;
use crate::plan::change::Goal;
use crate::plan::detour::{Avoided, Detour};
use crate::plan::port_id::PortId;
use crate::plan::roster::Peer;
use crate::plan::setting::Setting;
use crate::plan::state as model;
use crate::plan::state::{Agreement, AppliedFabric, Entry, NodeState, Taken};

#[derive(Serialize, Deserialize)]
pub struct State {
    fabrics: Vec<Fabric>,
    #[serde(default)]
    left: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    changes: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
struct Fabric {
    ports: Vec<PortId>,
    entries: Vec<Entry>,
    declined: Vec<Setting>,
    persist: bool,
    #[serde(flatten)]
    detour: StoredDetour,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    roster: Vec<Peer>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    originals_lost: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    open_firewall: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    taken: Vec<Taken>,
}

#[derive(Serialize, Deserialize)]
pub struct Journal {
    previous: State,
    undo: Vec<Goal>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    ports: Vec<PortId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    taken: Vec<Taken>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    prepared: Option<Agreement>,
}

/// The first release knew of one cable, in `avoid`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredDetour {
    avoid: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub avoid_at: Option<Mac>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    avoid_also: Vec<Avoided>,
    /// All but the cables.
    #[serde(skip_serializing_if = "Detour::is_blank")]
    detour: Detour,
}

impl From<Detour> for StoredDetour {
    fn from(mut detour: Detour) -> Self {
        let mut cables = std::mem::take(&mut detour.cables).into_iter();
        let first = cables.next();
        let avoid = first.map(|first| first.cable);
        Self {
            avoid,
            avoid_at: first.and_then(|first| first.at),
            avoid_also: cables.collect(),
            detour,
        }
    }
}

impl From<StoredDetour> for Detour {
    fn from(
        StoredDetour {
            avoid,
            avoid_at,
            avoid_also,
            detour,
        }: StoredDetour,
    ) -> Self {
        let first = avoid.map(|cable| Avoided {
            cable,
            at: avoid_at,
        });
        Self {
            cables: first.into_iter().chain(avoid_also).collect(),
            ..detour
        }
    }
}

/// Between the model and its stored form, whose fields have the same names.
macro_rules! convert_both_ways {
    ($one:ty, $other:ty: $($field:ident),*) => {
        convert_both_ways!(@ $one, $other: $($field),*);
        convert_both_ways!(@ $other, $one: $($field),*);
    };
    (@ $from:ty, $to:ty: $($field:ident),*) => {
        impl From<$from> for $to {
            fn from(from: $from) -> Self {
                Self { $($field: from.$field.into()),* }
            }
        }
    };
}
convert_both_ways!(Fabric, AppliedFabric: ports, entries, declined, persist, detour, roster, originals_lost, open_firewall, taken);
convert_both_ways!(Journal, model::Journal: previous, undo, ports, taken, prepared);

impl From<NodeState> for State {
    fn from(
        NodeState {
            fabrics,
            left,
            changes,
        }: NodeState,
    ) -> Self {
        Self {
            fabrics: fabrics.into_iter().map(Into::into).collect(),
            left,
            changes,
        }
    }
}

impl From<State> for NodeState {
    fn from(
        State {
            fabrics,
            left,
            changes,
        }: State,
    ) -> Self {
        Self {
            fabrics: fabrics.into_iter().map(Into::into).collect(),
            left,
            changes,
        }
    }
}
