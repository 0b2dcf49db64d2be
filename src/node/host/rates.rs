//! How fast this node is sending through its ports.

use std::time::{Duration, Instant};

use super::{rdma, sysfs};

/// Long enough for a stream to show, and short beside a login.
const WINDOW: Duration = Duration::from_millis(20);

/// Each port's bits per second; `None` where a counter cannot be read.
pub fn sending(ports: &[String]) -> Vec<Option<f64>> {
    // A card's RDMA passes the kernel by. Soft-RoCE's is in the port's own counter.
    let mut cards = rdma::ports();
    cards.retain(|port| !port.soft);
    let first: Vec<_> = ports.iter().map(|port| read(port, &cards)).collect();
    std::thread::sleep(WINDOW);
    let mut rates = Vec::new();
    for (port, first) in ports.iter().zip(first) {
        rates.push(first.and_then(|first| rate(first, read(port, &cards)?)));
    }
    rates
}

fn rate((then, before): (Instant, u64), (now, after): (Instant, u64)) -> Option<f64> {
    Some(8.0 * after.checked_sub(before)? as f64 / (now - then).as_secs_f64())
}

fn read(port: &str, cards: &[rdma::Port]) -> Option<(Instant, u64)> {
    let mut bytes: u64 = sysfs::number(sysfs::netdev(port).join("statistics/tx_bytes"))?;
    for card in cards.iter().filter(|card| card.netdev == port) {
        bytes += card.bytes_sent()?;
    }
    Some((Instant::now(), bytes))
}
