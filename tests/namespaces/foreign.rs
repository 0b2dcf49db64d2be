//! What is not hopring's is the same after `down` as before `apply`, or else `apply` refuses and changes nothing.

use crate::cluster::Cluster;

/// Each is run on a port `$p`, whose sibling is `$q`. `$n` tells the ports' networks apart.
const THINGS: [&str; 34] = [
    "ip address add 192.0.$n.1/24 dev $p",
    "ip address add 192.0.$n.1/24 dev $p; ip address add 192.0.$n.2/24 dev $p label $p:two",
    "ip address add 192.0.$n.3 peer 192.0.$n.4/32 dev $p",
    "ip address add 2001:db8:$n::1/64 dev $p; ip address add 2001:db8:$n::2/64 dev $p nodad",
    "ip address add 2001:db8:1$n::1/64 dev $p noprefixroute; ip address add fe80::123$n/64 dev $p",
    "ip route add 198.51.$n.0/24 dev $p mtu 1200 metric 7",
    "ip route add 198.51.1$n.0/24 dev $p; ip route add 198.51.2$n.0/24 via 198.51.1$n.1",
    "ip route add 198.51.3$n.0/24 via 203.0.113.1 dev $p onlink table 50",
    "ip route add 198.51.4$n.0/24 nexthop dev $p weight 2 nexthop dev $q",
    "ip route add 198.51.5$n.0/24 nexthop dev $p nexthop dev other",
    "ip route add 198.51.6$n.0/24 dev $p; ip route append 198.51.6$n.0/24 dev $q",
    "ip route add 198.51.7$n.0/24 dev $p; ip route append 198.51.7$n.0/24 dev other; ip route append 198.51.7$n.0/24 dev $q",
    "ip route add 198.51.8$n.0/24 tos 0x10 dev $p proto static",
    "ip route add local 198.51.9$n.0/24 dev $p",
    "ip route add blackhole 198.18.$n.0/24; ip route add throw 198.18.1$n.0/24 table 50",
    "ip nexthop add id $n dev $p; ip route add 198.18.2$n.0/24 nhid $n",
    "ip route add 2001:db8:2$n::/64 dev $p mtu 1400",
    "ip route add 2001:db8:3$n::/64 nexthop via fe80::1 dev $p nexthop via fe80::2 dev $q",
    "ip rule add iif $p table 50; ip rule add from 192.0.$n.1 table 51; ip -6 rule add oif $p table 50",
    "ip neigh add 192.0.$n.9 lladdr 02:00:00:00:00:09 dev $p",
    "ip neigh add 192.0.$n.8 lladdr 02:00:00:00:00:08 dev $p nud noarp",
    "ip neigh add 2001:db8:$n::9 lladdr 02:00:00:00:00:09 dev $p router",
    "ip neigh add proxy 192.0.$n.7 dev $p",
    "ip neigh add proxy 2001:db8:$n::7 dev $p",
    "tc qdisc add dev $p root handle 1: pfifo limit 5000",
    "tc qdisc add dev $p clsact",
    "ip link add link $p name mv$n up type macvlan; ip address add 192.0.1$n.1/24 dev mv$n",
    "ip link add link $p name vl$n type vlan id 7; ip address add 2001:db8:4$n::1/64 dev vl$n",
    "ip link add link $p name iv$n type ipvlan",
    "echo 1300 >/proc/sys/net/ipv6/conf/$p/mtu",
    "echo 0 >/proc/sys/net/ipv6/conf/$p/accept_ra",
    "echo 1 >/proc/sys/net/ipv6/conf/$p/disable_ipv6",
    "echo 1 >/proc/sys/net/ipv4/conf/$p/rp_filter; echo 1 >/proc/sys/net/ipv4/conf/$p/proxy_arp",
    "ip link set $p mtu 4000 txqueuelen 77 promisc on",
];

/// Less what the kernel makes by itself once an IPv6 link has had a carrier.
const WITNESS: &str = r#"set +e; {
    ip -o link | grep -oE '^[0-9]+: [^:]*|[<,]UP|PROMISC|mtu [0-9]+|qlen [0-9]+'
    ip -o address; ip -4 route show table all; ip -6 route show table all | sort; ip rule; ip -6 rule; ip nexthop
    { ip neigh show nud permanent; ip neigh show nud noarp | grep -w 02:00:00; ip neigh show proxy; } | sort
    tc qdisc | sed 's/ refcnt [0-9]*//'; grep -s . /proc/sys/net/ipv[46]/conf/*/*
    } | grep -vE 'ff:fe|^(fe80::/64|multicast ff00|local (2001|fe80)|anycast)' | sed 's/ linkdown//g; s/ tentative//'"#;

fn witness(ring: &Cluster) -> [String; 2] {
    [1, 2].map(|node| ring.sh(node, WITNESS))
}

/// A pair whose ports have been up once, as that gives them the kernel's default qdisc for good.
fn pair() -> Cluster {
    let ring = Cluster::ring(2);
    let setup = "for p in west0 east0; do ip link set $p up; done; ip link add other up type veth peer name far; ip link set far up";
    (1..=2).for_each(|node| drop(ring.sh(node, setup)));
    // The kernel acts on a new carrier up to a second later, and resets the port's IPv6 MTU then.
    let settled = "for p in west0 east0; do until grep -qx up /sys/class/net/$p/operstate; do sleep 0.02; done; done";
    (1..=2).for_each(|node| drop(ring.sh(node, settled)));
    ring
}

/// Whatever this kernel or the port's state does not allow is left out.
fn give(ring: &Cluster, node: usize, port: &str, thing: &str) {
    let (sibling, network) = if port == "west0" {
        ("east0", 1)
    } else {
        ("west0", 2)
    };
    ring.sh(
        node,
        &format!("set +e; p={port} q={sibling} n={network}; {thing}; true"),
    );
}

/// Returns whether the file was applied.
#[track_caller]
fn is_kept_or_refused(ring: &Cluster, story: &str) -> bool {
    let before = witness(ring);
    let applied = ring.hopring("apply ring.yaml --yes --no-validate");
    let is_applied = applied.code == 0;
    if is_applied {
        let down = ring.hopring("down ring.yaml --yes");
        assert!(
            down.stdout.contains("as they were") && !down.stderr.contains("WARN"),
            "{story}\n{}",
            down.stderr
        );
    } else {
        applied.exits(2).says("is not hopring's, and would be lost");
    }
    for (then, now) in before.iter().zip(witness(ring)) {
        let only = |these: &str, not: &str| {
            Vec::from_iter(
                these
                    .lines()
                    .filter(|line| !not.contains(line))
                    .map(String::from),
            )
        };
        assert!(
            *then == now,
            "{story}\ngone: {:#?}\nnew: {:#?}",
            only(then, &now),
            only(&now, then)
        );
    }
    is_applied
}

#[test]
fn random_configurations_are_kept_or_refused() {
    let mut outcomes = [0; 2];
    for seed in 0..48 {
        let (ring, mut dice) = (pair(), fastrand::Rng::with_seed(seed));
        let mtu = [9000, 9000, 9000, 1500, 1400, 1000][dice.usize(..6)];
        ring.describe(&format!("mtu: {mtu}"));
        let mut story = format!("seed {seed}, mtu {mtu}");
        let ports = [(1, "west0"), (1, "east0"), (2, "west0"), (2, "east0")];
        let down = ports
            .map(|place| (place, dice.u8(..3) == 0))
            .into_iter()
            .filter(|(_, is_down)| *is_down);
        let down = down.map(|(place, _)| (place, "ip link set $p down"));
        let things = (0..dice.usize(4..24))
            .map(|_| (ports[dice.usize(..4)], THINGS[dice.usize(..THINGS.len())]));
        for ((node, port), thing) in down.chain(things) {
            give(&ring, node, port, thing);
            story += &format!("\nn{node} {port}: {thing}");
        }
        outcomes[usize::from(is_kept_or_refused(&ring, &story))] += 1;
    }
    assert!(outcomes.iter().all(|count| *count >= 15), "{outcomes:?}");
}

#[test]
fn routes_of_every_kind_and_proxy_neighbours_are_kept_and_so_are_the_addresses_of_a_port_that_is_down()
 {
    let ring = pair();
    THINGS[5..24]
        .iter()
        .for_each(|thing| give(&ring, 1, "east0", thing));
    let made = ring.sh(1, "ip route; ip neigh show proxy");
    assert!(
        made.contains("nexthop dev east0")
            && made.matches("198.51.62.0").count() == 2
            && made.contains("proxy"),
        "{made}"
    );
    ring.sh(
        2,
        "ip link set east0 down; ip address add 2001:db8::1/64 dev east0",
    );
    assert!(is_kept_or_refused(&ring, ""));
}

#[test]
fn an_mtu_that_would_take_ipv6_away_or_lower_a_macvlans_is_refused() {
    for (mtu, thing, lost) in [
        (1000, THINGS[3], "the address 2001:db8:2::1/64 on east0"),
        (1400, THINGS[26], "the MTU of mv2"),
    ] {
        let ring = pair();
        ring.describe(&format!("mtu: {mtu}"));
        give(&ring, 2, "east0", thing);
        ring.hopring("plan ring.yaml")
            .exits(2)
            .says(&format!("n2: {lost} is not hopring's"));
        assert!(!is_kept_or_refused(&ring, thing));
    }
}

#[test]
fn a_route_that_needs_hoprings_address_keeps_its_node_from_being_cleaned_but_not_the_other() {
    let ring = pair();
    let before = ring.witness();
    ring.hopring("apply ring.yaml --yes --no-validate").exits(0);
    ring.sh(1, "ip route add 198.51.100.0/24 via 10.77.0.2");
    let applied = ring.witness();
    ring.hopring("down ring.yaml --yes")
        .exits(2)
        .says("n1: the route to 198.51.100.0/24 on east0 is not hopring's");
    assert_eq!(ring.witness(), [applied[0].clone(), before[1].clone()]);
}
