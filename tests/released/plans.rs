use std::net::Ipv4Addr;
use std::process::Command;

use fastrand::Rng;
use ipnet::Ipv4Net;

use crate::releases::Release;
use crate::support::{self, HOPRING};

const SEED: u64 = 11;
const FABRICS: [(&str, Option<&str>); 7] = [
    ("ring", Some("firmware")),
    ("ring", Some("tc")),
    ("ring", Some("routed")),
    ("chain", Some("firmware")),
    ("chain", Some("tc")),
    ("chain", Some("routed")),
    ("switch", None),
];

/// In order, or with gaps and in any order, which changes the size of the address blocks.
fn ids(dice: &mut Rng, size: usize) -> Vec<usize> {
    let highest = [size, size, size.max(127), 128, 254][dice.usize(..5)];
    let mut ids: Vec<usize> = (1..=highest).collect();
    if dice.u8(..4) > 0 {
        dice.shuffle(&mut ids);
    }
    ids.truncate(size);
    ids
}

/// The default, or one from roomy to too small.
fn subnet(dice: &mut Rng, size: usize) -> String {
    if dice.u8(..4) == 0 {
        return String::new();
    }
    let longest = 30 - size.ilog2() as u8;
    let network = Ipv4Net::new_assert(
        Ipv4Addr::from_bits(10 << 24 | dice.u32(..1 << 24)),
        dice.u8(12..=longest),
    );
    format!("subnet: {}\n", network.trunc())
}

fn topology(dice: &mut Rng, size: usize, (layout, transit): (&str, Option<&str>)) -> String {
    // A plan grows with the rails and with the square of the size.
    let rails = if size <= 16 || dice.u8(..8) == 0 {
        dice.usize(1..=8)
    } else {
        dice.usize(1..=2)
    };
    let sides: &[&str] = if layout == "switch" {
        &["uplink"]
    } else {
        &["west", "east"]
    };
    let port = |side: &&str| {
        let devices: Vec<String> = (0..rails).map(|rail| format!("{side}{rail}")).collect();
        format!("  {side}: [{}]\n", devices.join(", "))
    };
    let ports: String = sides.iter().map(port).collect();
    let transit = transit
        .map(|transit| format!("transit: {transit}\n"))
        .unwrap_or_default();
    let roce = ["{soft: false}", "lossy", "lossless", "off"][dice.usize(..4)];
    let subnet = subnet(dice, size);
    let nodes: String = (1..)
        .zip(ids(dice, size))
        .map(|(n, id)| format!("  - {{name: n{n}, id: {id}}}\n"))
        .collect();
    format!("layout: {layout}\n{transit}roce: {roce}\n{subnet}ports:\n{ports}nodes:\n{nodes}")
}

/// The first release warns that PFC can deadlock a routed ring, where the kernel breaks the loop. An
/// offline plan has no card settings, so without that warning it is the plan of a lossy ring.
fn for_the_release(release: Release, topology: &str) -> String {
    if release != Release::First {
        return topology.to_owned();
    }
    topology.replace(
        "layout: ring\ntransit: routed\nroce: lossless",
        "layout: ring\ntransit: routed\nroce: lossy",
    )
}

/// Returns the exit status that both binaries gave.
fn assert_same_plan(release: Release, topology: &str) -> i32 {
    let plan = |binary: &str, topology: &str| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("fabric.yaml"), topology).unwrap();
        support::run(
            Command::new(binary)
                .args(["plan", "--offline", "--json", "fabric.yaml"])
                .current_dir(&folder),
        )
    };
    let (mut old, new) = std::thread::scope(|scope| {
        let old = scope.spawn(|| plan(&release.binary(), &for_the_release(release, topology)));
        let new = plan(HOPRING, topology);
        (old.join().unwrap(), new)
    });
    // Both releases recommend `tc`, which carries no card's RoCE.
    old.stdout = old.stdout.replace(
        "use `transit: firmware` or `tc`.",
        "use `transit: firmware` on ConnectX-5 cards, or `relay` on ConnectX-7.",
    );
    assert_eq!(new.code, old.code, "{topology}\n{}", new.stderr);
    if new.stdout != old.stdout {
        let same = old
            .stdout
            .bytes()
            .zip(new.stdout.bytes())
            .take_while(|(old, new)| old == new)
            .count();
        let around = |text: &str| {
            text.chars()
                .skip(same.saturating_sub(300))
                .take(600)
                .collect::<String>()
        };
        panic!(
            "{topology}\nreleased:\n{}\n\nnow:\n{}",
            around(&old.stdout),
            around(&new.stdout)
        );
    }
    old.code
}

#[test]
#[ignore = "needs the released binary"]
fn every_ring_chain_and_switch_is_planned_as_by_the_first_release() {
    assert_same_plans(Release::First);
}

#[test]
#[ignore = "needs the released binary"]
fn every_ring_chain_and_switch_is_planned_as_by_the_second_release() {
    assert_same_plans(Release::Second);
}

fn assert_same_plans(release: Release) {
    let mut dice = Rng::with_seed(SEED);
    let mut exits = Vec::new();
    for size in 2..=128 {
        let draws = if size <= 8 { 8 } else { 1 };
        for fabric in FABRICS.repeat(draws) {
            exits.push(assert_same_plan(
                release,
                &topology(&mut dice, size, fabric),
            ));
        }
    }
    let planned = exits.iter().filter(|exit| **exit == 0).count();
    assert!(
        planned > exits.len() * 2 / 3 && exits.contains(&2),
        "{planned} of {} were planned",
        exits.len()
    );
}
