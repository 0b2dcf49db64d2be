//! Chooses the ways by which a copy spreads. No I/O.
//!
//! Each tree reaches all the nodes, and no two leave or enter a node by the same port. Each block goes down one tree.
//! So a ring has one tree each way round on each rail, and each carries its share over each cable once.

use std::collections::{BTreeMap, BTreeSet};

use crate::fabric::{CableId, NodeId, Path, PortRef, Topology};

/// Its paths, each after the one that leads to its start.
pub type Tree = Vec<Path>;

/// What is not to be used.
#[derive(Default)]
pub struct Avoided {
    pub cables: BTreeSet<CableId>,
    /// Each by its ends.
    pub paths: BTreeSet<(PortRef, PortRef)>,
}

/// The paths that leave each node, the shortest first.
type Paths = BTreeMap<NodeId, Vec<Path>>;

/// The ports that trees already send from, and receive at.
#[derive(Default)]
struct Taken {
    sending: BTreeSet<PortRef>,
    receiving: BTreeSet<PortRef>,
}

/// The trees from `root` to those of `wanting` that it can reach. The rest of `nodes` only pass blocks on.
pub fn choose(
    topology: &Topology,
    root: NodeId,
    nodes: &BTreeSet<NodeId>,
    wanting: &BTreeSet<NodeId>,
    avoided: &Avoided,
) -> Vec<Tree> {
    let mut paths = usable_paths(topology, nodes, avoided);
    let reachable = grow(&paths, root, None).len();
    // A longer path crosses nodes that are not in the copy, or cables that are in use already.
    for most_hops in 1.. {
        let mut short = paths.clone();
        for leaving in short.values_mut() {
            leaving.retain(|path| path.hops <= most_hops);
        }
        if grow(&short, root, None).len() == reachable {
            paths = short;
            break;
        }
    }

    let mut trees = Vec::new();
    let mut taken = Taken::default();
    loop {
        let tree = grow(&paths, root, Some(&mut taken));
        if tree.is_empty() || tree.len() < reachable {
            break;
        }
        trees.push(tree);
    }
    if trees.is_empty() {
        trees.push(grow(&paths, root, None));
    }
    for tree in &mut trees {
        prune(tree, wanting);
    }
    trees.retain(|tree| !tree.is_empty());
    trees
}

fn usable_paths(topology: &Topology, nodes: &BTreeSet<NodeId>, avoided: &Avoided) -> Paths {
    let mut paths = Paths::new();
    for &node in nodes {
        let mut leaving = Vec::new();
        for port in topology.fabric.ports_of(node) {
            leaving.extend(topology.paths.facing(port));
        }
        leaving.retain(|path| {
            nodes.contains(&path.to.node) && !avoided.paths.contains(&(path.from, path.to))
        });
        if !avoided.cables.is_empty() {
            leaving.retain(|path| {
                let cables = topology.paths.cables(path);
                !cables.iter().any(|cable| avoided.cables.contains(cable))
            });
        }
        leaving.sort_by_key(|path| path.hops);
        paths.insert(node, leaving);
    }
    paths
}

/// Goes as far as it can before it branches, so that a node sends each block once. With `taken`, each port is used once.
fn grow(paths: &Paths, root: NodeId, mut taken: Option<&mut Taken>) -> Tree {
    let mut tree = Tree::new();
    let mut reached = BTreeSet::from([root]);
    let mut way = vec![root];
    while let Some(node) = way.last() {
        let next = paths[node].iter().find(|path| {
            !reached.contains(&path.to.node)
                && taken.as_ref().is_none_or(|taken| taken.allows(path))
        });
        let Some(path) = next else {
            way.pop();
            continue;
        };
        if let Some(taken) = &mut taken {
            taken.sending.insert(path.from);
            taken.receiving.insert(path.to);
        }
        reached.insert(path.to.node);
        way.push(path.to.node);
        tree.push(*path);
    }
    tree
}

impl Taken {
    fn allows(&self, path: &Path) -> bool {
        !self.sending.contains(&path.from) && !self.receiving.contains(&path.to)
    }
}

/// Cuts off the branches on which no node wants anything.
fn prune(tree: &mut Tree, wanting: &BTreeSet<NodeId>) {
    let mut needed = wanting.clone();
    for path in tree.iter().rev() {
        if needed.contains(&path.to.node) {
            needed.insert(path.from.node);
        }
    }
    tree.retain(|path| needed.contains(&path.to.node));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fabric::testing::topology;

    /// Each tree from the first node, as the numbers of the nodes at the ends of its paths.
    fn trees(
        topology: &Topology,
        nodes: &[usize],
        wanting: &[usize],
        avoided: &Avoided,
    ) -> Vec<String> {
        let ids = |numbers: &[usize]| numbers.iter().map(|number| NodeId(number - 1)).collect();
        let chosen = choose(topology, NodeId::FIRST, &ids(nodes), &ids(wanting), avoided);
        let ends = |path: &Path| format!("{}{}", path.from.node.0 + 1, path.to.node.0 + 1);
        let mut shown: Vec<String> = chosen
            .iter()
            .map(|tree| tree.iter().map(ends).collect::<Vec<_>>().join(" "))
            .collect();
        shown.sort();
        shown
    }

    #[test]
    fn a_ring_is_served_both_ways_round_and_no_further_than_is_wanted() {
        let ring = topology(4, "transit: routed");
        let all = [1, 2, 3, 4];
        let none = Avoided::default();
        assert_eq!(trees(&ring, &all, &all, &none), ["12 23 34", "14 43 32"]);
        assert_eq!(trees(&ring, &all, &[3], &none), ["12 23", "14 43"]);
        assert_eq!(trees(&ring, &all, &[1], &none), [""; 0]);
        assert_eq!(trees(&ring, &[1, 2], &all, &none), ["12"]);
        assert_eq!(trees(&ring, &[1, 3], &all, &none), ["13", "13"]);
        assert_eq!(trees(&ring, &[1, 2, 4], &all, &none), ["14 12"]);
    }

    #[test]
    fn a_broken_path_is_gone_round() {
        let ring = topology(4, "transit: routed");
        let path = ring.paths.between(NodeId(1), NodeId(2)).unwrap();
        let broken = Avoided {
            paths: [(path.from, path.to), (path.to, path.from)].into(),
            ..Avoided::default()
        };
        let all = [1, 2, 3, 4];
        assert_eq!(trees(&ring, &all, &all, &broken), ["14 43 12"]);
    }

    #[test]
    fn on_a_switch_each_node_sends_once() {
        let switch = topology(4, "layout: switch");
        let all = [1, 2, 3, 4];
        assert_eq!(
            trees(&switch, &all, &all, &Avoided::default()),
            ["12 23 34"]
        );
    }
}
