//! docs/spark.md's recipe for vLLM, with the real Docker and a stand-in for vLLM in the image.

use serde_json::{Value, json};

use super::spark::{PAGE, recipe_for, sparks};
use super::{Terminal, install, recipe};
use crate::rig::Rig;
use crate::support::{holds, items};

const MODEL: &str = "cd /home/admin; hub=.cache/huggingface/hub/models--Qwen--Qwen3-32B; mkdir -p $hub/blobs $hub/snapshots/a
    echo weights >$hub/blobs/b; ln -s ../../blobs/b $hub/snapshots/a/model.safetensors; chown -R admin .cache";
const BUILD: &str = "cd /usr/local/bin; id=$(docker create lab sh); tar -c -C / usr/local/bin/vllm usr/local/bin/torchrun | docker cp - $id:/
    docker commit --change 'ENTRYPOINT [\"/bin/false\"]' $id vllm-node; docker rm $id";

fn server(terminal: &Terminal) -> Value {
    terminal.enter("hopring status ring.yaml --json >status.json");
    let status: Value = serde_json::from_str(&terminal.read("status.json")).unwrap();
    items(&status["jobs"])[0].clone()
}

/// Waits until the server answers with another port than `before`, and so has been started anew.
fn await_answer(lab: &Rig, before: &str) -> String {
    let ask = "busybox wget -qO- http://127.0.0.1:8000/ 2>/dev/null";
    let wait =
        format!("until port=$({ask}) && [ $port != {before} ]; do sleep 2; done; echo $port");
    let port = lab.sh("spark1", &format!("timeout 400 sh -c '{wait}'"));
    port.trim().into()
}

fn reboot(lab: &Rig, node: &str) {
    lab.hopring(&format!("lab reboot . {node}")).exits(0);
}

#[test]
#[ignore = "needs the lab"]
fn a_container_serves_through_a_workers_reboot_and_is_stopped_with_its_job() {
    let (lab, terminal) = sparks("chain", 2);
    let vllm = install("/usr/local/bin/vllm", include_str!("vllm-stand-in.sh"));
    let image = include_str!("docker-image.sh");
    lab.sh("spark1", &format!("{vllm}\n{image}\n{BUILD}\n{MODEL}"));
    terminal.follow(&recipe_for(2)[..2]);
    let script = recipe(PAGE, "## Serving a model with vLLM").join("\n");
    std::fs::write(terminal.folder.join("serve.sh"), script).unwrap();

    terminal.follow(&recipe(PAGE, "### Start it"));
    let id = |node| {
        lab.sh(
            node,
            "docker images -q vllm-node; ls /home/admin/.cache/hopring",
        )
    };
    assert_eq!(id("spark2"), id("spark1"));
    let first = await_answer(&lab, "none");
    let expected = json!({"state": "running", "transport": "rdma", "restarts": 0});
    assert!(
        holds(&server(&terminal), &expected),
        "{}",
        server(&terminal)
    );

    reboot(&lab, "spark2");
    let second = await_answer(&lab, &first);
    assert!(holds(
        &server(&terminal),
        &json!({"transport": "rdma", "restarts": 1})
    ));
    let logs = terminal.enter("hopring logs ring.yaml vllm").exits(0);
    assert_eq!(logs.stdout.matches("spark2: crossed a cable").count(), 4);
    logs.says("spark2: weights").says(&format!(
        "spark2: vllm serve Qwen/Qwen3-32B --tensor-parallel-size 2 --headless --nnodes 2 --node-rank 1 \
         --master-addr 10.77.255.1 --master-port {second}"
    ));

    terminal.enter("hopring stop ring.yaml vllm").exits(0);
    let left = "docker ps -aq; find /etc/systemd/system /home/admin -name 'hopring-job-*' -o -name order.json";
    assert_eq!(lab.everywhere(|node| lab.sh(node, left)), ["", ""]);

    // This one ends by itself, and the next ignores SIGTERM.
    let run = "hopring run ring.yaml --docker-arg=--entrypoint= --image";
    terminal
        .enter(&format!("{run} vllm-node --require rdma -- torchrun"))
        .exits(0)
        .says("The job ran over RDMA")
        .says("gets no GPU on spark1");
    let deaf = "sh -c 'trap \"\" TERM; [ $RANK = 1 ] || { sleep 9; exit 7; }; sleep 900'";
    let lacking = terminal
        .enter(&format!("{run} lab --docker-arg=--pull=never -- true"))
        .says("pull the image on spark2");
    let copy = lacking.advice("hopring copy ring.yaml --image", "ring.yaml");
    terminal.follow(&[format!("hopring {copy} --from spark1")]);
    terminal.enter(&format!("{run} lab -- {deaf}")).exits(7);
    assert_eq!(lab.everywhere(|node| lab.sh(node, left)), ["", ""]);
    lab.discard();
}

#[test]
#[ignore = "needs the lab"]
fn without_sudo_a_job_outlasts_a_logind_that_kills_and_comes_back_through_the_users_systemd() {
    let (lab, terminal) = sparks("chain", 2);
    terminal.follow(&recipe_for(2)[..2]);
    let strict = "gpasswd -d admin sudo || :; rm -f /etc/sudoers.d/*; sed -i /admin/d /etc/sudoers
        echo KillUserProcesses=yes >>/etc/systemd/logind.conf; sed -i 's/UsePAM no/UsePAM yes/' /etc/ssh/sshd_config
        ln -s /lib/systemd/system/systemd-logind.service /lib/systemd/system/dbus.service /etc/systemd/system/multi-user.target.wants/
        systemctl daemon-reload; systemctl start dbus systemd-logind; systemctl reload ssh; loginctl enable-linger admin";
    lab.everywhere(|node| lab.sh(node, strict));
    terminal.enter("ssh spark1 sudo -n true").exits(1);

    let script = "sh -c 'cat /proc/self/cgroup; mkdir -p www; echo $MASTER_PORT >www/index.html; \
                  exec busybox httpd -f -p 127.0.0.1:8000 -h www'";
    let started = terminal.enter(&format!(
        "hopring run ring.yaml --detach --restart --name web -- {script}"
    ));
    assert!(!started.exits(0).stdout.contains("reboot"));
    let first = await_answer(&lab, "none");
    lab.sh(
        "spark1",
        "while loginctl list-sessions | grep -q admin; do sleep 1; done",
    );
    assert_eq!(await_answer(&lab, "none"), first);

    reboot(&lab, "spark1");
    await_answer(&lab, &first);
    let logs = terminal.enter("hopring logs ring.yaml web").exits(0);
    let mut groups = logs
        .stdout
        .lines()
        .filter(|line| line.starts_with("spark1: 0::"));
    for kind in [".scope", ".service"] {
        let group = groups.next().unwrap();
        assert!(
            group.contains("user@1000.service") && group.ends_with(kind),
            "{group}"
        );
    }
    terminal.enter("hopring stop ring.yaml web").exits(0);
    lab.discard();
}
