use crate::rig::Lab;
use crate::support::{Background, eventually, findings};

#[test]
#[ignore = "needs the lab"]
fn nodes_restore_themselves_after_a_power_cut_and_after_a_reboot_under_network_managers() {
    let lab = Lab::unconfigured("tc", 3);
    lab.sh(
        "n2",
        "systemctl enable --now NetworkManager; until nmcli -t device | grep -q east0:ethernet:conn; do sleep 1; done",
    );
    lab.sh("n1", "printf '[Match]\\nName=*st0\\n[Link]\\nMTUBytes=1400\\n' >/etc/systemd/network/50-all.network; systemctl enable --now systemd-networkd");
    lab.hopring("apply test.yaml --yes --samples 3").exits(0);
    assert!(
        lab.sh("n2", "nmcli -t device")
            .contains("east0:ethernet:unmanaged")
    );

    let rules = || lab.sh("n1", "ip rule | sort; ip route show type unreachable");
    let applied = rules();
    lab.sh("n1", "printf '[Match]\\nName=mgmt0\\n[Network]\\nAddress=10.0.2.15/24\\nGateway=10.0.2.2\\nKeepConfiguration=static\\n' >/etc/systemd/network/50-mgmt.network; networkctl reload");
    eventually("the service has had to put rules back", || {
        lab.sh("n1", "ls /run/hopring").contains("repairs") && rules() == applied
    });
    assert!(findings(&lab.validate(0), "info").contains(&"settings-restored n1".into()));

    lab.hopring("lab power . n3 off").exits(0);
    lab.finds("node-unreachable n3");
    let mut waiting =
        Background::start(&mut lab.command("validate test.yaml --wait --no-latency --full"));
    lab.hopring("lab power . n3 on").exits(0);
    waiting.until("rebooted");
    waiting.until("PASS");

    let rig = &*lab;
    rig.everywhere(|node| {
        (node != "n3").then(|| rig.hopring(&format!("lab reboot . {node}")).exits(0))
    });
    eventually("NetworkManager runs", || {
        lab.sh("n2", "nmcli -t device || true")
            .contains("east0:ethernet:unmanaged")
    });
    let run = lab
        .hopring("validate test.yaml --wait --no-latency --json")
        .exits(0)
        .json();
    assert_eq!(
        findings(&run, "info")
            .iter()
            .filter(|finding| finding.starts_with("rebooted"))
            .count(),
        3
    );
    lab.sh("n2", "systemctl disable --now NetworkManager");
    lab.sh(
        "n1",
        "systemctl disable --now systemd-networkd systemd-networkd.socket; rm /etc/systemd/network/50-*.network",
    );
}

#[test]
#[ignore = "needs the lab"]
fn routes_come_back_after_a_bounce_unless_the_fabric_is_not_persistent() {
    let lab = Lab::with("tc", 3);
    let routes = || lab.sh("n2", "ip -4 route show table all | sed 's/ linkdown//'");
    let before = routes();
    lab.sh("n2", "ip link set east0 down; ip link set east0 up");
    eventually("the routes are back", || routes() == before);

    lab.await_keeper("n2");
    lab.validate(0);

    let netplan = "network: {ethernets: {east0: {dhcp4: true}}}";
    lab.sh(
        "n2",
        &format!("mkdir -p /etc/netplan; echo '{netplan}' >/etc/netplan/50.yaml"),
    );
    let run = lab
        .hopring("apply test.yaml --yes --no-persist --no-latency --json")
        .exits(0)
        .json();
    assert_eq!(findings(&run, "warning"), ["port-claimed n2 east"]);
    assert_eq!(
        lab.sh("n2", "cat /etc/netplan/50.yaml; rm /etc/netplan/50.yaml")
            .trim(),
        netplan
    );
    assert!(
        !lab.sh(
            "n2",
            "systemctl is-active hopring || true; ls /etc/systemd/system"
        )
        .contains("hopring")
    );
    lab.sh("n2", "ip link set east0 down; ip link set east0 up");
    lab.finds("route-missing n2 east");
    lab.mend();
}

#[test]
#[ignore = "needs the lab"]
fn when_the_controller_is_killed_each_node_is_wholly_old_or_wholly_new() {
    let lab = Lab::with("tc", 3);
    let state = || {
        lab.everywhere(|node| lab.sh(node, "flock /run/hopring/lock true; ip -4 route show table all | sort; ip rule | sort; cat /sys/class/net/*/mtu; grep -cF 10.88 /var/lib/hopring/state.json || true"))
    };
    let (old, changed) = (state(), "subnet: 10.88.0.0/16\nmtu: 4200");
    lab.describe(changed);
    lab.mend();
    let new = state();
    for step in ["Locking", "Configuring", "Turning on transit", "Committing"] {
        lab.describe("");
        lab.mend();
        lab.describe(changed);
        Background::start(&mut lab.command("-v apply test.yaml --yes"))
            .until(&format!("\"n3\"}}: {step}"));
        eventually("each node is old or new", || {
            state()
                .iter()
                .enumerate()
                .all(|(node, now)| *now == old[node] || (step == "Committing" && *now == new[node]))
        });
    }
    lab.describe("");
    lab.mend();
}
