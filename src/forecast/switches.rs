//! The switches that a forecast is for.

use super::costs::{self, Costs};
use crate::fabric::Transport;
use crate::record::run::Run;
use crate::record::stats::interval::Interval;
use crate::units::{gbps, micros};

/// What a switch is taken to add to a direct cable's latency, in µs. One cut-through SX6030 was measured at 0.27
/// (github.com/IBM/tulips). A plain one stores each frame first, and 10GBASE-T takes some 2 µs to code it.
const ROCE_SWITCH_US: Interval = Interval {
    low: 0.3,
    high: 1.0,
};
const PLAIN_SWITCH_US: Interval = Interval {
    low: 1.0,
    high: 6.0,
};
const PLAIN_GBPS: f64 = 10.0;
/// The share of a link's speed that headers leave.
const PAYLOAD: f64 = 0.95;

/// What the user has said of a switch. The rest is that of the usual one for its transport.
#[derive(Clone, Copy, Default)]
pub struct Wish {
    pub transport: Option<Transport>,
    pub latency_us: Option<f64>,
    pub gbps: Option<f64>,
}

pub struct Switch {
    pub name: String,
    pub transport: Transport,
    latency_us: Option<f64>,
    speed: Speed,
}

#[derive(Clone, Copy)]
enum Speed {
    /// A node sends as fast as it has been seen to.
    AsSeen,
    OfTheCards,
    /// The cards' own speed limits this.
    Gbps(f64),
}

/// The one that is wished for, or else the two that owners weigh. `own` is the transport that the job has now.
pub fn chosen(run: &Run, wish: Wish, own: Transport) -> Vec<Switch> {
    if wish.transport.is_none() && wish.latency_us.is_none() && wish.gbps.is_none() {
        let speed = match costs::link_gbps(run) {
            Some(speed) => format!("the cards' {}", gbps(speed)),
            None => "the cards' speed".into(),
        };
        let roce = Switch {
            name: format!("a RoCE switch at {speed}"),
            transport: Transport::Rdma,
            latency_us: None,
            speed: Speed::OfTheCards,
        };
        let plain = Switch {
            name: "a plain 10G switch, over TCP".into(),
            transport: Transport::Tcp,
            latency_us: None,
            speed: Speed::Gbps(PLAIN_GBPS),
        };
        return vec![roce, plain];
    }
    let transport = wish.transport.unwrap_or(own);
    let mut name = "a switch".to_owned();
    if let Some(speed) = wish.gbps {
        name += &format!(" of {}", gbps(speed));
    }
    if let Some(latency) = wish.latency_us {
        name += &format!(" with {} between nodes", micros(latency));
    }
    vec![Switch {
        name: format!("{name}, over {transport}"),
        transport,
        latency_us: wish.latency_us,
        speed: wish.gbps.map_or(Speed::AsSeen, Speed::Gbps),
    }]
}

impl Switch {
    /// One way, between any two nodes.
    pub fn latency_us(&self, costs: &Costs) -> Interval {
        if let Some(given) = self.latency_us {
            return Interval::at(given);
        }
        let added = match self.transport {
            Transport::Rdma => ROCE_SWITCH_US,
            Transport::Tcp => PLAIN_SWITCH_US,
        };
        Interval {
            low: costs.direct_latency_us() + added.low,
            high: costs.direct_latency_us() + added.high,
        }
    }

    /// What a node could send through it. The nodes may be no faster than they have been seen to be.
    pub fn gbps(&self, costs: &Costs, lanes: usize, cards: Option<f64>) -> Interval {
        let seen = costs.gbps() * lanes as f64;
        let cards = cards.map(|gbps| gbps * lanes as f64);
        let speed = match (self.speed, cards) {
            (Speed::AsSeen, _) | (Speed::OfTheCards, None) => return Interval::at(seen),
            (Speed::OfTheCards, Some(speed)) | (Speed::Gbps(speed), None) => speed,
            (Speed::Gbps(speed), Some(cards)) => speed.min(cards),
        };
        Interval {
            low: seen.min(PAYLOAD * speed),
            high: PAYLOAD * speed,
        }
    }
}
