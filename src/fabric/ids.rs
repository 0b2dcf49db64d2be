//! How nodes and cables are known within one topology.
//!
//! Either id indexes a list that has an item for each node or for each cable, as in `topology.nodes[node]`.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// A node, by its position in the topology. The `id` in a topology file is another number, which decides addresses.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct NodeId(pub usize);

/// A cable, by its position in [`Fabric::cables`](super::Fabric::cables).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CableId(pub usize);

impl NodeId {
    pub const FIRST: Self = Self(0);

    /// The ids of so many nodes, in order.
    pub fn all(count: usize) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator + Clone {
        (0..count).map(Self)
    }
}

/// A pair as it is looked up, whichever of the two is named first.
pub fn in_order<T: Ord + Copy>(a: T, b: T) -> [T; 2] {
    [a.min(b), a.max(b)]
}

impl From<NodeId> for usize {
    fn from(node: NodeId) -> Self {
        node.0
    }
}

impl From<CableId> for usize {
    fn from(cable: CableId) -> Self {
        cable.0
    }
}

macro_rules! index_by {
    ($id:ty, $list:ty) => {
        impl<T> Index<$id> for $list {
            type Output = T;

            fn index(&self, id: $id) -> &T {
                &self[id.0]
            }
        }

        impl<T> IndexMut<$id> for $list {
            fn index_mut(&mut self, id: $id) -> &mut T {
                &mut self[id.0]
            }
        }
    };
}
index_by!(NodeId, [T]);
index_by!(NodeId, Vec<T>);
index_by!(CableId, [T]);
index_by!(CableId, Vec<T>);

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn an_id_is_stored_as_a_bare_number_even_as_a_key() {
        let cables = BTreeMap::from([(NodeId(2), vec![CableId(1), CableId(7)])]);
        let stored = r#"{"2":[1,7]}"#;
        assert_eq!(serde_json::to_string(&cables).unwrap(), stored);
        assert_eq!(cables, serde_json::from_str(stored).unwrap());
    }
}
