//! Nodes as their owners have them, each taken from `discover` to PASS, through a reboot, and back by `down`.

use crate::rig::{Lab, Rig};
use crate::support::{self, eventually, findings};

const MANAGEMENT_BY_NETWORKD: &str = "
    printf '[Match]\\nName=mgmt0\\n[Network]\\nAddress=10.0.2.15/24\\nGateway=10.0.2.2\\nKeepConfiguration=yes\\n' >/etc/systemd/network/20-mgmt.network
    systemctl enable --now systemd-networkd";

/// What the managers read, and what they have made of it.
const FILES_AND_ADDRESSES: &str = "set +e
    find /etc/netplan /etc/network /etc/NetworkManager /etc/systemd/network -type f | sort | xargs stat -c '%n %i %a %U %Y'
    cat /etc/netplan/* /etc/network/interfaces; ls /etc/systemd/system/hopring* /var/lib/hopring 2>&1
    ip -o -4 address show scope global | awk '{print $2, $4}' | sort; cat /sys/class/net/*st0/mtu
    ip -4 route | cut -d' ' -f1-3 | grep -v ^198 | sort; ip rule";

/// The addresses of a node's west and east ports, with a /24 for each cable, as NVIDIA's guides have them.
fn by_hand(number: usize) -> [String; 2] {
    [
        format!("192.168.{}.2/24", 100 + (number + 2) % 4),
        format!("192.168.{}.1/24", 99 + number),
    ]
}

fn netplan(number: usize, renderer: &str) -> String {
    let port = |name, address| {
        format!(
            "    {name}:\n      addresses:\n        - {address}\n      dhcp4: no\n      mtu: 9000\n"
        )
    };
    let [west, east] = by_hand(number);
    let text = format!(
        "network:\n  version: 2\n  renderer: {renderer}\n  ethernets:\n{}{}",
        port("west0", west),
        port("east0", east)
    );
    format!(
        "mkdir -p /etc/netplan; umask 077; echo '{text}' >/etc/netplan/40-cx7.yaml; umask 022; netplan generate"
    )
}

fn reboot(lab: &Rig) {
    lab.everywhere(|node| lab.hopring(&format!("lab reboot . {node}")).exits(0));
}

#[test]
#[ignore = "needs the lab"]
fn ports_that_netplan_ifupdown2_and_a_profile_own_are_taken_over_with_a_sudo_password_and_given_back()
 {
    let lab = Lab::unconfigured("routed", 4);
    let ([west3, east3], [west4, east4]) = (by_hand(3), by_hand(4));
    let stanza = |name, address| {
        format!("\nauto {name}\niface {name} inet static\n\taddress {address}\n\tmtu 9000\n")
    };
    let profile = |name, address| {
        format!(
            "nmcli connection add type ethernet ifname {name} con-name {name} ip4 {address} mtu 9000"
        )
    };
    lab.everywhere(|node| {
        let state = match node {
            "n1" => format!("{}; {MANAGEMENT_BY_NETWORKD}", netplan(1, "networkd")),
            "n2" => format!(
                "{}; systemctl enable --now NetworkManager",
                netplan(2, "NetworkManager")
            ),
            "n3" => format!(
                "echo '{}{}' >>/etc/network/interfaces; systemctl enable --now networking",
                stanza("west0", &west3),
                stanza("east0", &east3)
            ),
            _ => format!(
                "systemctl enable --now NetworkManager; {}; {}",
                profile("west0", &west4),
                profile("east0", &east4)
            ),
        };
        lab.sh(
            node,
            &format!(
                "ip -4 address flush scope link; {state}; echo nosudo:sesame | chpasswd -c MD5"
            ),
        );
        lab.sh(
            node,
            "until [ $(ip -o -4 address | grep -c 192.168) = 2 ]; do sleep 1; done",
        );
    });
    let witness = || lab.everywhere(|node| lab.sh(node, FILES_AND_ADDRESSES));
    let before = witness();
    let hopring = |words: &str| {
        support::run_with_input(
            &mut lab.command(&format!("{words} --sudo-password-stdin")),
            "sesame\n",
        )
    };

    lab.write(
        "found.yaml",
        &hopring("discover nosudo@n1 nosudo@n2 nosudo@n3 nosudo@n4 --ssh-config ssh_config")
            .exits(0)
            .stdout,
    );
    let plan = hopring("plan found.yaml --json").exits(0).json();
    assert_eq!(
        findings(&plan, "warning")
            .iter()
            .filter(|found| found.starts_with("port-claimed"))
            .count(),
        8
    );
    hopring("apply found.yaml --take-over")
        .exits(2)
        .says("| auto east0")
        .says("|         - 192.168.100.1/24");
    assert_eq!(witness(), before);
    let run = hopring("apply found.yaml --take-over --yes --no-latency --json")
        .exits(0)
        .json();
    assert!(
        !run["findings"].to_string().contains("port-claimed"),
        "{}",
        run["findings"]
    );
    assert!(
        lab.sh("n1", "ping -c1 -W5 192.168.101.2; netplan get")
            .contains("1 received")
    );
    assert_eq!(lab.sh("n2", "netplan get ethernets").trim(), "null");

    let fabric = || {
        lab.everywhere(|node| {
            lab.sh(
                node,
                "ip -4 route | grep -v '^198\\|mgmt0' | cut -d' ' -f1-3 | sort",
            )
        })
    };
    let applied = fabric();
    lab.everywhere(|node| {
        lab.sh(
            node,
            match node {
                "n1" => {
                    "netplan apply; networkctl reload; networkctl reconfigure mgmt0; systemctl restart systemd-networkd"
                }
                "n2" => "netplan apply; systemctl restart NetworkManager",
                "n3" => "ifreload -a; systemctl restart networking",
                _ => "nmcli connection reload; systemctl restart NetworkManager",
            },
        )
    });
    hopring("validate found.yaml --wait --no-latency").exits(0);
    assert_eq!(fabric(), applied);
    reboot(&lab);
    hopring("validate found.yaml --wait --no-latency").exits(0);
    assert_eq!(fabric(), applied);

    hopring("down found.yaml --yes")
        .exits(0)
        .says("as they were");
    support::eventually_equal(witness, before);
    lab.discard();
}

#[test]
#[ignore = "needs the lab"]
fn firewalld_ufw_and_both_kinds_of_iptables_are_named_opened_on_the_fabrics_ports_alone_and_closed_again()
 {
    let lab = Lab::unconfigured("routed", 4);
    // Each unit stands in for a program that sets its rules late in the boot.
    let at_boot = |rules: &str| {
        let unit = format!(
            "[Unit]\nAfter=hopring.service\n[Service]\nType=oneshot\nExecStart=sh -ec '{rules}'\n[Install]\nWantedBy=multi-user.target"
        );
        format!("echo \"{unit}\" >/etc/systemd/system/rules.service; systemctl enable --now rules")
    };
    lab.everywhere(|node| {
        let state = match node {
            "n1" => "systemctl enable --now firewalld; firewall-cmd --state".into(),
            "n2" => "ufw allow ssh; ufw --force enable; systemctl enable ufw".into(),
            "n3" => at_boot("iptables -P FORWARD DROP; iptables -N DOCKER-USER; iptables -A DOCKER-USER -j RETURN; iptables -A FORWARD -j DOCKER-USER"),
            _ => at_boot("iptables-legacy -A INPUT -m state --state ESTABLISHED -j ACCEPT; iptables-legacy -A INPUT -p tcp --dport 22 -j ACCEPT; iptables-legacy -A INPUT -j REJECT"),
        };
        lab.sh(node, &state)
    });
    let witness = || {
        lab.everywhere(|node| {
            lab.sh(
                node,
                match node {
                    "n1" => "firewall-cmd --get-active-zones; find /etc/firewalld -type f | sort | xargs md5sum",
                    "n2" => "ufw status; md5sum /etc/ufw/user*.rules",
                    "n3" => "iptables -S",
                    _ => "iptables-legacy -S",
                },
            )
        })
    };
    let before = witness();
    let found = lab
        .hopring("discover n1 n2 n3 n4 --ssh-config shared_config --transit routed")
        .exits(0)
        .says("\nfirewall: open  # on n1, firewalld blocks")
        .says("; also for n2, n3, n4\n")
        .stdout;
    lab.write(
        "found.yaml",
        &found.replace("firewall: open", "firewall: leave"),
    );
    let blocking = [
        "firewall-blocks n1",
        "firewall-blocks n2",
        "forward-dropped n3",
        "firewall-blocks n4",
    ];
    let plan = lab
        .hopring("plan found.yaml --json")
        .exits(0)
        .says("Docker's policy")
        .says("iptables-legacy blocks")
        .json();
    assert_eq!(
        Vec::from_iter(
            findings(&plan, "warning")
                .into_iter()
                .filter(|found| found.starts_with('f'))
        ),
        blocking
    );
    let run = lab
        .hopring("apply found.yaml --yes --no-latency --json")
        .exits(1)
        .json();
    assert_eq!(findings(&run, "error"), blocking);
    assert_eq!(witness(), before);

    lab.write("found.yaml", &format!("{found}firewall: open\n"));
    let run = lab
        .hopring("apply found.yaml --yes --no-latency --json")
        .exits(0)
        .json();
    assert!(
        !run["findings"].to_string().contains("firewall"),
        "{}",
        run["findings"]
    );
    let sorted = |all: Vec<String>| {
        Vec::from_iter(all.iter().map(|text| {
            std::collections::BTreeSet::from_iter(text.split_whitespace().map(str::to_owned))
        }))
    };
    let opened = witness();
    assert!(
        opened
            .iter()
            .all(|rules| rules.contains("west0") && !rules.contains("mgmt0")),
        "{opened:?}"
    );
    lab.hopring("apply found.yaml --yes --no-validate")
        .exits(0)
        .says("Nothing to change");

    lab.sh("n1", "systemctl restart firewalld");
    lab.sh(
        "n3",
        "iptables -F DOCKER-USER; iptables -A DOCKER-USER -j RETURN",
    );
    eventually("the openings are back", || {
        sorted(witness()) == sorted(opened.clone())
    });
    let run = lab
        .hopring("validate found.yaml --no-latency --json")
        .exits(0)
        .json();
    let warnings = findings(&run, "warning");
    assert_eq!(
        Vec::from_iter(
            warnings
                .iter()
                .filter(|found| found.starts_with("settings"))
        ),
        ["settings-restored n1", "settings-restored n3"]
    );
    reboot(&lab);
    lab.everywhere(|node| lab.sh(node, "systemctl is-system-running --wait || true"));
    lab.hopring("validate found.yaml --wait --no-latency")
        .exits(0);
    assert_eq!(sorted(witness()), sorted(opened));

    lab.hopring("down found.yaml --yes").exits(0);
    assert_eq!(witness(), before);
    lab.discard();
}
