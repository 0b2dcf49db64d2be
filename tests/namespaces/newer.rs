//! A node whose state file or journal a newer hopring wrote.

use crate::cluster::Cluster;
use crate::support::{self, HOPRING};

/// Each edit in the node's folder, and what the refusal must name.
const EDITS: [(&str, &str); 4] = [
    (
        r#"sed -i 's/"version": 1/"version": 3/' state.json"#,
        "state.json was written by a newer hopring: it has version 3",
    ),
    (
        r#"sed -i 's/"lro"/"tunnel"/' state.json"#,
        "state.json was written by a newer hopring: it has the unknown kind `tunnel`",
    ),
    (
        r#"sed -i 's/"persist"/"marks": [7], &/' state.json"#,
        "state.json was written by a newer hopring: it has the unknown field `marks`",
    ),
    (
        r#"echo '{"version": 1, "kind": "journal", "previous": {"fabrics": []},
            "undo": [{"absent": {"port": "east0", "item": "tunnel"}}]}' >journal.json"#,
        "journal.json was written by a newer hopring: it has the unknown kind `tunnel`",
    ),
];

#[test]
fn every_command_and_the_service_refuse_it_and_leave_the_node_alone() {
    for (edit, refusal) in EDITS {
        let ring = Cluster::applied_ring(3);
        // Whatever went ahead would put this back, or remove the rest.
        ring.sh(2, "ip route del unreachable 10.77.0.0/16");
        ring.sh(2, &format!("cd /var/lib/hopring; {edit}"));
        let node = || {
            let files = ring.sh(2, "cd /var/lib/hopring; ls -Ai; cat *");
            (files, ring.witness().remove(1))
        };
        let before = node();
        ring.hopring("apply ring.yaml --yes").exits(3).says(refusal);
        let validated = ring.hopring("validate ring.yaml --no-latency --no-bandwidth");
        assert_ne!(validated.says("newer hopring").code, 0);
        // heal goes ahead on the other nodes, as it does round any node that it cannot ask.
        ring.hopring("heal ring.yaml --yes").says("newer hopring");
        let service = support::run(&mut ring.shell(2, &format!("exec timeout 60 {HOPRING} keep")));
        assert_ne!(service.says(refusal).code, 0);
        ring.hopring("down ring.yaml --yes").exits(3).says(refusal);
        assert_eq!(node(), before, "{edit}");
    }
}
