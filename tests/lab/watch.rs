use std::process::Command;
use std::time::{Duration, Instant};

use crate::rig::Lab;
use crate::support::{self, Background, eventually, findings};

const CABLE: &str = "cable n1 east - n2 west";

#[test]
#[ignore = "needs the lab"]
fn heal_routes_round_a_dead_cable_and_back() {
    let lab = Lab::with("tc", 4);
    lab.plug("n1:east cut");
    lab.hopring("heal test.yaml --yes")
        .exits(0)
        .says("round the cable at n1 east");
    assert!(
        lab.sh("n1", "ping -c1 -W5 10.77.255.2; ip route get 10.77.255.2")
            .contains("dev west0")
    );
    assert_eq!(lab.finds("cable-down n1 east")["verdict"], "degraded");
    lab.plug("n3:east cut");
    lab.hopring("heal test.yaml --yes")
        .exits(1)
        .says("2 parts: n1, n4; and n2, n3");
    ["n1", "n3"]
        .iter()
        .for_each(|node| lab.plug(&format!("{node}:east mend")));
    assert_eq!(findings(&lab.validate(0), "warning"), ["healed"; 2]);
    lab.hopring("heal test.yaml --yes").exits(0);
    assert!(
        lab.sh("n1", "ip route get 10.77.255.2")
            .contains("dev east0")
    );
}

mod slow {
    use super::*;

    #[test]
    #[ignore = "needs the lab"]
    fn a_tcp_stream_survives_a_dead_cable_under_watch_which_also_outlasts_a_reboot() {
        let lab = Lab::with("tc", 3);
        let mut watch =
            Background::start(&mut lab.command("watch test.yaml --heal --listen 127.0.0.1:0"));
        let url = watch
            .until("Metrics are at")
            .rsplit(' ')
            .next()
            .unwrap()
            .to_owned();
        let metrics =
            || support::run(Command::new("curl").args(["-s", "--noproxy", "*", &url])).stdout;
        eventually("every cable is probed", || {
            metrics().matches("hopring_path_latency_seconds{").count() == 3
        });
        lab.sh(
        "n2",
        "sleep 200 2>&1 | busybox nc -l -p 7000 >/tmp/stream 2>&1 & until ss -ltn | grep -q 7000; do sleep 0.2; done",
    );
        lab.sh("n1", "(n=0; while [ ! -e /tmp/stop ]; do n=$((n + 1)); echo $n; sleep 0.3; done; echo end) 2>&1 | busybox nc 10.77.255.2 7000 >/dev/null 2>&1 &");
        eventually("the stream flows", || {
            !lab.sh("n2", "cat /tmp/stream").is_empty()
        });

        lab.plug("n1:east blackhole");
        let cut = Instant::now();
        watch.until(&format!("{CABLE}: down"));
        assert!(cut.elapsed() < Duration::from_secs(5));
        watch.until("avoided");
        assert!(metrics().contains("hopring_cable_up{node=\"n1\",side=\"east\",rail=\"0\"} 0"));
        lab.sh("n1", "touch /tmp/stop");
        eventually("the stream ends", || {
            lab.sh("n2", "cat /tmp/stream").ends_with("end\n")
        });
        let stream = lab.sh("n2", "head -n -1 /tmp/stream");
        assert!(
            stream
                .lines()
                .zip(1..)
                .all(|(line, number)| line == number.to_string()),
            "{stream}"
        );

        lab.plug("n1:east mend");
        watch.until("in-use");
        assert_eq!(
            watch
                .seen
                .iter()
                .filter(|line| line.contains("cable") && line.ends_with(": down"))
                .count(),
            1
        );
        lab.hopring("lab reboot . n3").exits(0);
        watch.until("node n3: down");
        watch.until("node n3: up");
        eventually("n3's cables are up", || {
            metrics()
                .lines()
                .filter(|line| line.starts_with("hopring_cable_up") && line.ends_with(" 1"))
                .count()
                == 3
        });
        eventually("it is taken back", || {
            !lab.sh("n1", "cat /var/lib/hopring/state.json")
                .replace([' ', '\n'], "")
                .contains("\"dead\":[\"")
        });
        assert_eq!(watch.interrupt(), Some(0));
        lab.mend();
    }
}
