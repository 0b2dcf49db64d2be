//! Topologies for tests.

use super::ids::NodeId;
use super::topology::Topology;

/// The nodes at these positions.
pub fn nodes_at(positions: &[usize]) -> Vec<NodeId> {
    positions.iter().copied().map(NodeId).collect()
}

/// `count` nodes called `n1` onwards, with ports `west0` and `east0`, under the YAML lines `head`.
pub fn topology(count: usize, head: &str) -> Topology {
    let names: Vec<String> = (1..=count).map(|n| format!("n{n}")).collect();
    let ports = if head.contains("switch") {
        "{uplink: east0}"
    } else {
        "{west: west0, east: east0}"
    };
    let ports = if head.contains("ports:") {
        String::new()
    } else {
        format!("ports: {ports}")
    };
    let text = format!("{head}\n{ports}\nnodes: [{}]\n", names.join(", "));
    super::parse(&text, std::path::Path::new("test.yaml")).unwrap()
}

/// A mesh of `count` nodes. A cable lists its nodes from 1, and a node's ports are `p0` onwards.
pub fn mesh(count: usize, cables: &[impl AsRef<[usize]>], head: &str) -> Topology {
    let mut used = vec![0; count + 1];
    let mut end = |node: &usize| {
        used[*node] += 1;
        format!("n{node}:p{}", used[*node] - 1)
    };
    let cables: Vec<Vec<String>> = cables
        .iter()
        .map(|nodes| nodes.as_ref().iter().map(&mut end).collect())
        .collect();
    let names: Vec<String> = (1..=count).map(|n| format!("n{n}")).collect();
    super::parse(
        &format!("{head}\nnodes: {names:?}\ncables: {cables:?}"),
        std::path::Path::new("test.yaml"),
    )
    .unwrap()
}

pub fn full_mesh() -> Topology {
    mesh(4, &[[1, 2], [1, 3], [1, 4], [2, 3], [2, 4], [3, 4]], "")
}

pub fn star() -> Topology {
    mesh(4, &[[1, 2], [1, 3], [1, 4]], "")
}

pub fn torus(side: usize) -> Topology {
    let node = |row: usize, column: usize| row % side * side + column % side + 1;
    let cables =
        |at: usize| [node(at / side, at + 1), node(at / side + 1, at)].map(|next| [at + 1, next]);
    mesh(
        side * side,
        &Vec::from_iter((0..side * side).flat_map(cables)),
        "",
    )
}

/// A ring of four, of which `n1` and `n3` share a switch without RoCE with `w1` and `w2`.
pub fn with_workstations() -> Topology {
    let text = "nodes: [n1, n2, n3, n4, w1, w2]\ncables: [[n1:e, n2:w], [n2:e, n3:w], [n3:e, n4:w], [n4:e, n1:w],\n  \
                {ends: [n1:lan, n3:lan, w1:eno1, w2:eno1], roce: off, mtu: 1500}]";
    super::parse(text, std::path::Path::new("test.yaml")).unwrap()
}

pub fn meshes() -> [Topology; 5] {
    [
        full_mesh(),
        star(),
        torus(3),
        with_workstations(),
        mesh(2, &[[1, 2], [1, 2], [2, 1]], ""),
    ]
}
