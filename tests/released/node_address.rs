use crate::cluster::Cluster;
use crate::support::{self, Background, findings};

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

#[test]
#[ignore = "needs the released binary"]
fn the_releases_node_address_serves_until_apply_moves_it_under_an_open_connection() {
    let ring = Cluster::ring(4);
    let before = ring.witness();
    let released = |words| support::run(&mut ring.command_of(&support::released(), words));
    released("apply ring.yaml --yes").exits(0);
    ring.sh(1, "ip route add 192.0.2.0/24 via 10.77.0.2 src 10.77.255.1");

    let run = ring
        .hopring("validate ring.yaml --no-bandwidth --json")
        .exits(0)
        .json();
    assert!(findings(&run, "info").contains(&"address-on-loopback".into()));
    ring.hopring("export openmpi-tcp ring.yaml")
        .exits(0)
        .says("btl_tcp_if_include=east0");
    ring.hopring("run ring.yaml -- printenv GLOO_SOCKET_IFNAME")
        .exits(0)
        .says("n3: east0");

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
