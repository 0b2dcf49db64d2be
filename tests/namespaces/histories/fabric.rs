//! The namespaces of one history, and what can happen to them.

use std::collections::BTreeMap;

use super::model::{Cable, Fault, Model};
use super::witness;
use crate::cluster::Cluster;
use crate::service::service_on;
use crate::support::Background;
use crate::traffic::{drop_at, lose_ssh};

/// Leaves a node's kernel as it was before hopring came, with its ports down.
const FORGET: &str = r#"
    ip link del hopring0 2>/dev/null || true
    for port in $ports; do
        ip link set $port down mtu 1500; ip address flush dev $port; ip neigh flush dev $port nud all
    done
    ip route flush table all proto 177; ip route flush table all proto bird; ip rule flush proto 177
    while IFS=: read -r file value; do echo $value >$file; done </var/cache/sysctls
    rm -rf /run/hopring"#;
const SYSCTLS: &str =
    "cd /proc/sys/net/ipv4/conf; grep . $PWD/*/forwarding $PWD/*/rp_filter $PWD/*/arp_*";

pub struct Fabric {
    /// For each node that runs, its echo server and hopring's service.
    programs: BTreeMap<usize, Vec<Background>>,
    pub cluster: Cluster,
    /// The namespace that holds the switch.
    switch: usize,
}

impl Fabric {
    pub fn of(model: &Model) -> Self {
        let switch = model.count + 1;
        let cluster = Cluster::uncabled(switch);
        cluster.sh(switch, "ip link add switch up type bridge");
        for segment in &model.segments {
            if let [near, far] = &segment.ends[..] {
                cluster.join((near.0, &near.1), (far.0, &far.1));
                continue;
            }
            for (node, port) in &segment.ends {
                cluster.join((*node, port), (switch, &format!("to{node}")));
                cluster.sh(
                    switch,
                    &format!("ip link set to{node} mtu 9000 master switch up"),
                );
            }
        }
        cluster.write("ring.yaml", &model.file());
        let mut fabric = Self {
            programs: BTreeMap::new(),
            cluster,
            switch,
        };
        for node in 1..=model.count {
            fabric
                .cluster
                .sh(node, &format!("{SYSCTLS} >/var/cache/sysctls"));
            // So that a frame is lost, and not a batch of them.
            fabric.on_ports(
                model,
                node,
                "for port in $ports; do ip link set $port gso_max_segs 1; done",
            );
            fabric.start(model, node);
        }
        fabric
    }

    fn on_ports(&self, model: &Model, node: usize, script: &str) -> String {
        self.cluster.sh(
            node,
            &format!("ports='{}'; {script}", model.ports_of(node).join(" ")),
        )
    }

    /// Brings the ports up, as a system's own network manager would.
    pub fn start(&mut self, model: &Model, node: usize) {
        self.on_ports(
            model,
            node,
            "for port in $ports; do ip link set $port up; done",
        );
        self.programs
            .insert(node, vec![witness::serve(&self.cluster, node)]);
        self.cluster.write(&format!("n{node}.hook"), "");
    }

    /// Does what the unit that `apply` installs under systemd would.
    pub fn start_service(&mut self, node: usize) {
        let programs = self.programs.get_mut(&node).unwrap();
        if programs.len() == 1 {
            programs.push(service_on(&self.cluster, node));
        }
    }

    pub fn stop_services(&mut self) {
        for programs in self.programs.values_mut() {
            programs.truncate(1);
        }
    }

    pub fn switch_off(&mut self, model: &Model, node: usize) {
        lose_ssh(&self.cluster, node);
        self.programs.remove(&node);
        self.cluster.end_processes(node);
        self.on_ports(model, node, FORGET);
    }

    pub fn wipe_disk(&self, node: usize) {
        self.cluster.sh(node, "rm -rf /var/lib/hopring");
    }

    /// `None` mends the cable.
    pub fn harm(&self, model: &Model, (segment, end): Cable, fault: Option<Fault>) {
        let matching = fault.map(|fault| match fault {
            Fault::Silent => "",
            Fault::Lossy => "numgen inc mod 40 == 39",
            Fault::DropsLargeFrames => "meta length > 1000",
        });
        let mut ends = model.segments[segment].ends.clone();
        if ends.len() > 2 {
            ends = vec![
                ends[end].clone(),
                (self.switch, format!("to{}", ends[end].0)),
            ];
        }
        for (node, port) in ends {
            drop_at(&self.cluster, node, &port, matching);
        }
    }

    /// All that hopring could have changed on each node that runs.
    pub fn settings(&self, model: &Model) -> Vec<String> {
        let script = format!(
            "ip -o link | grep -oE '^[0-9]+: [a-z0-9]+|[<,]UP|mtu [0-9]+'; ip -4 -o address; ip rule; \
             ip -4 route show table all | sed 's/ linkdown//' | sort; ls /var/lib/hopring 2>&1 || true; {SYSCTLS}"
        );
        model
            .running()
            .into_iter()
            .map(|node| self.cluster.sh(node, &script))
            .collect()
    }
}
