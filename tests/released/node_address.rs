use crate::cluster::Cluster;
use crate::releases::Release;
use crate::support::{self, Background, findings, items};

/// One connection, which echoes a line every few milliseconds until the file `stop` appears.
const CHATTER: &str = r#"
use IO::Socket::INET; $| = 1; alarm 100;
if ($ENV{RANK} == 0) {
    $peer = IO::Socket::INET->new(LocalAddr => "10.77.255.1:7000", Listen => 1)->accept;
    print $peer $_ while <$peer>;
} else {
    select undef, undef, undef, 0.05 until $peer = IO::Socket::INET->new("10.77.255.1:7000");
    print "connected\n";
    until (-e "stop") { print $peer "x\n"; <$peer> or die "dropped"; select undef, undef, undef, 0.002 }
    print "kept\n";
}"#;

fn assert_only_apply_is_offered(ring: &Cluster) {
    let before = ring.witness();
    let run = ring
        .hopring("validate ring.yaml --no-bandwidth --json")
        .exits(1)
        .says("Run hopring apply")
        .json();
    assert_eq!(findings(&run, "error"), ["address-on-loopback"]);
    assert_eq!(items(&run["findings"]).len(), 1, "{}", run["findings"]);
    for (command, exit) in [
        ("export openmpi-tcp ring.yaml", 1),
        ("run ring.yaml -- true", 3),
        ("heal ring.yaml --yes", 1),
        ("heal ring.yaml --without n2 --yes", 1),
    ] {
        ring.hopring(command)
            .exits(exit)
            .says("n1: an earlier hopring applied this fabric. Run hopring apply.");
    }
    assert_eq!(ring.witness(), before);
}

#[test]
#[ignore = "needs the released binary"]
fn the_first_releases_fabric_needs_an_apply_which_moves_its_node_addresses_under_an_open_connection()
 {
    let ring = Cluster::ring(4);
    let before = ring.witness();
    let released = |words| support::run(&mut ring.command_of(&Release::First.binary(), words));
    released("apply ring.yaml --yes").exits(0);
    ring.sh(1, "ip route add 192.0.2.0/24 via 10.77.0.2 src 10.77.255.1");

    assert_only_apply_is_offered(&ring);

    ring.write("chatter.pl", CHATTER);
    let chatter = |node, rank| {
        Background::start(&mut ring.shell(
            node,
            &format!(
                "cd {}; RANK={rank} exec perl chatter.pl",
                ring.dir.path().display()
            ),
        ))
    };
    let (_server, mut client) = (chatter(1, 0), chatter(3, 1));
    client.until("connected");
    let moved = ring
        .hopring("apply ring.yaml --yes --no-bandwidth")
        .exits(0)
        .says("- node addresses on lo: 10.77.255.1");
    assert!(!moved.stderr.contains("will end"), "{}", moved.stderr);
    assert!(
        ring.sh(3, "ss -tn").contains("10.77.255.3:")
            && ring
                .sh(1, "ip -br address show hopring0")
                .contains("10.77.255.1/32")
    );
    ring.write("stop", "");
    client.until("kept");
    assert_eq!(
        ring.sh(
            3,
            "nstat -asz TcpRetransSegs IpOutNoRoutes | awk 'NR > 1 { print $2 }'"
        ),
        "0\n0\n"
    );
    assert!(
        ring.sh(1, "ip route")
            .contains("192.0.2.0/24 via 10.77.0.2 dev east0 src 10.77.255.1")
    );

    ring.sh(1, "ip route del 192.0.2.0/24");
    ring.hopring("down ring.yaml --yes").exits(0);
    assert_eq!(ring.witness(), before);
}
