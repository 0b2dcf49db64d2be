# validate in the lab, against what a person would script over ssh.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"
. "$(dirname "$0")/lib/lab.bash"

# The latency of each RDMA path, and then the bandwidth of each cable: each way, and both ways at once.
perftest_script() {
    local ends
    rdma_paths "$(sized true '.hops == 1')" | perftest_ends | while read -r ends; do again seconds perftest "$ends" "ib_send_lat -e -s 2 -n $trips"; done
    rdma_paths '.hops == 1 and .from_side != .to_side' | perftest_ends |
        while read -r ends; do again seconds perftest "$ends" "ib_write_bw -s 65536 -n 32 -N"; done
    rdma_paths '.hops == 1 and .from_side == "east" and .to_side == "west"' | perftest_ends |
        while read -r ends; do again seconds perftest "$ends" "ib_write_bw -b -s 65536 -n 16 -N"; done
}
script_seconds() { perftest_script | awk '{ sum += $1 } END { print sum }'; }
validate_seconds() { seconds "$HOPRING" validate lab/topology.yaml --no-baseline --samples "$trips"; }

boot
# The fewest that validate takes of its own accord.
trips=20
figure "seconds, perftest over ssh / validate" 3 script_seconds validate_seconds
