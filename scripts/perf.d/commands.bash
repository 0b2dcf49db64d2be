# Whole commands on the lab, against what a person would script over ssh.

script_seconds() {
    rdma_paths | perftest_ends | while read -r ends; do
        again seconds perftest "$ends" "ib_send_lat -e -s 2 -n $trips"
    done | awk '{ sum += $1 } END { print sum }'
}
validate_seconds() { seconds "$HOPRING" validate lab/topology.yaml --no-baseline --samples "$trips"; }

measure_validate() {
    boot
    # The fewest that validate takes of its own accord, and more, to show how the ratio depends on that.
    for trips in 20 50; do
        figure "seconds with $trips trips, perftest over ssh / validate" 6 script_seconds validate_seconds
    done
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
    for user in root admin; do
        sed "s/{config:/{user: $user, config:/" lab/topology.yaml >"lab/$user.yaml"
        figure "seconds as $user, no-change apply / ssh true" 20 apply_seconds "login_seconds true"
    done
    figure "seconds as admin, no-change apply / ssh sudo true" 20 apply_seconds "login_seconds sudo -n true"
}

run_seconds() { seconds "$HOPRING" run lab/topology.yaml -- true; }

measure_run() {
    boot
    user='admin'
    figure "seconds, run -- true / ssh true" 20 run_seconds "login_seconds true"
}
