# Whole commands on the lab, against what a person would script over ssh.

# The latency of each RDMA path, and then the bandwidth of each cable: each way, and both ways at once.
perftest_script() {
    local ends
    rdma_paths | perftest_ends | while read -r ends; do again seconds perftest "$ends" "ib_send_lat -e -s 2 -n $trips"; done
    rdma_paths '.hops == 1 and .from_side != .to_side' | perftest_ends |
        while read -r ends; do again seconds perftest "$ends" "ib_write_bw -s 65536 -n 32 -N"; done
    rdma_paths '.hops == 1 and .from_side == "east" and .to_side == "west"' | perftest_ends |
        while read -r ends; do again seconds perftest "$ends" "ib_write_bw -b -s 65536 -n 16 -N"; done
}
script_seconds() { perftest_script | awk '{ sum += $1 } END { print sum }'; }
validate_seconds() { seconds "$HOPRING" validate lab/topology.yaml --no-baseline --samples "$trips"; }

measure_validate() {
    boot
    # The fewest that validate takes of its own accord.
    trips=20
    figure "seconds, perftest over ssh / validate" 3 script_seconds validate_seconds
}

logins() {
    local node login started=()
    for node in n1 n2 n3 n4; do
        on -n -l "$user" "$node" "$@" &
        started+=($!)
    done
    for login in "${started[@]}"; do wait "$login" || return; done
}
login_seconds() { seconds logins "$@"; }
apply_seconds() { seconds "$HOPRING" apply "lab/$user.yaml" --no-validate; }

measure_apply() {
    boot
    for user in root admin; do sed "s/{config:/{user: $user, config:/" lab/topology.yaml >"lab/$user.yaml"; done
    user=root
    figure "seconds as root, no-change apply / ssh true" 20 apply_seconds "login_seconds true"
    user='admin'
    figure "seconds as admin, no-change apply / ssh sudo true" 20 apply_seconds "login_seconds sudo -n true"
}

run_seconds() { seconds "$HOPRING" run lab/topology.yaml -- true; }

measure_run() {
    boot
    user='admin'
    figure "seconds, run -- true / ssh true" 20 run_seconds "login_seconds true"
}

status_seconds() { seconds "$HOPRING" status lab/topology.yaml; }

measure_status() {
    boot
    user='admin'
    "$HOPRING" run lab/topology.yaml --detach --name idle -- sleep 3600 2>/dev/null
    figure "seconds, status / ssh true" 20 status_seconds "login_seconds true"
    "$HOPRING" stop lab/topology.yaml idle >/dev/null
}
