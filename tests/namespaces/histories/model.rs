//! What has been done to a fabric, and which pairs have a way. It shares no code with hopring.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

pub type Pairs = BTreeSet<(usize, usize)>;

/// A cable, or a switch if it has more than two ends.
#[derive(Clone, Debug)]
pub struct Segment {
    pub ends: Vec<(usize, String)>,
    pub mtu: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Silent,
    Lossy,
    DropsLargeFrames,
}

/// A segment's position, and that of one of its ends. A cable goes by its first end.
pub type Cable = (usize, usize);

#[derive(Debug, Default)]
pub struct Model {
    /// The nodes are numbered from 1.
    pub count: usize,
    pub is_ring: bool,
    pub heals_itself: bool,
    pub segments: Vec<Segment>,
    pub faults: BTreeMap<Cable, Fault>,
    pub off: BTreeSet<usize>,
    /// Reinstalled, and not applied to since.
    pub blank: BTreeSet<usize>,
    pub aside: BTreeSet<usize>,
    /// Found dead by a healer, and not taken back yet.
    pub left_out: BTreeSet<usize>,
}

impl Model {
    /// A ring of three to five. A mesh has a chord or a switch besides, and mixed MTUs.
    pub fn random(rng: &mut Rng) -> Self {
        let count = rng.usize(3..=5);
        let mut model = Self {
            count,
            is_ring: rng.bool(),
            heals_itself: rng.u8(..3) == 0,
            ..Self::default()
        };
        for node in 1..=count {
            let ends = vec![(node, "east0".into()), (node % count + 1, "west0".into())];
            model.add(ends, rng);
        }
        if !model.is_ring && count > 3 && rng.bool() {
            model.add(vec![(1, "chord0".into()), (3, "chord0".into())], rng);
        }
        if !model.is_ring && rng.bool() {
            let last_three = count - 2..=count;
            model.add(last_three.map(|node| (node, "up0".into())).collect(), rng);
        }
        model
    }

    fn add(&mut self, ends: Vec<(usize, String)>, rng: &mut Rng) {
        let mtu = if !self.is_ring && rng.u8(..3) == 0 {
            1500
        } else {
            9000
        };
        self.segments.push(Segment { ends, mtu });
    }

    pub fn file(&self) -> String {
        let names: Vec<String> = (1..=self.count).map(|node| format!("n{node}")).collect();
        let mut text = format!("roce: off\nnodes: [{}]\n", names.join(", "));
        if self.heals_itself {
            text += "heal: nodes\n";
        }
        if self.is_ring {
            return text + "transit: routed\nports: {west: west0, east: east0}\n";
        }
        text += "layout: mesh\ncables:\n";
        for Segment { ends, mtu } in &self.segments {
            let ends: Vec<String> = ends
                .iter()
                .map(|(node, port)| format!("n{node}:{port}"))
                .collect();
            text += &format!("  - {{ends: [{}], mtu: {mtu}}}\n", ends.join(", "));
        }
        text
    }

    pub fn cables(&self) -> Vec<Cable> {
        let mut cables = Vec::new();
        for (at, segment) in self.segments.iter().enumerate() {
            let count = if segment.ends.len() == 2 {
                1
            } else {
                segment.ends.len()
            };
            cables.extend((0..count).map(|end| (at, end)));
        }
        cables
    }

    pub fn ports_of(&self, node: usize) -> Vec<&str> {
        let ends = self.segments.iter().flat_map(|segment| &segment.ends);
        ends.filter(|end| end.0 == node)
            .map(|end| end.1.as_str())
            .collect()
    }

    pub fn running(&self) -> Vec<usize> {
        (1..=self.count)
            .filter(|node| !self.off.contains(node))
            .collect()
    }

    /// The nodes that run and are configured.
    pub fn working(&self) -> Vec<usize> {
        let mut nodes = self.running();
        nodes.retain(|node| !self.blank.contains(node));
        nodes
    }

    /// The working nodes between which this segment carries large messages.
    fn joined_by(&self, at: usize) -> Vec<usize> {
        let ends = &self.segments[at].ends;
        let mut nodes = Vec::new();
        for (end, (node, _)) in ends.iter().enumerate() {
            let cable = (at, if ends.len() == 2 { 0 } else { end });
            let carries = matches!(self.faults.get(&cable), None | Some(Fault::Lossy));
            if carries && self.working().contains(node) {
                nodes.push(*node);
            }
        }
        nodes
    }

    /// The pairs that have a way, each in both directions.
    pub fn joined(&self) -> Pairs {
        let mut pairs = Pairs::new();
        for from in self.working() {
            let mut reached = BTreeSet::from([from]);
            for _ in 0..self.count {
                for at in 0..self.segments.len() {
                    let nodes = self.joined_by(at);
                    if nodes.iter().any(|node| reached.contains(node)) {
                        reached.extend(nodes);
                    }
                }
            }
            pairs.extend(
                reached
                    .into_iter()
                    .filter(|to| *to != from)
                    .map(|to| (from, to)),
            );
        }
        pairs
    }

    pub fn drops_large_frames(&self) -> bool {
        self.faults
            .values()
            .any(|fault| *fault == Fault::DropsLargeFrames)
    }

    pub fn is_well(&self) -> bool {
        let troubled = [&self.off, &self.blank, &self.aside, &self.left_out];
        self.faults.is_empty() && troubled.iter().all(|nodes| nodes.is_empty())
    }
}
