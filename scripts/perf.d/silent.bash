# validate on a ring of 16 with a cable that carries nothing, and its memory on a ring of 64.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"
. "$(dirname "$0")/lib/spaces.bash"

# How long validate takes with a queue of this length at one port. It is to exit with $2.
with_queue() {
    in_node ring16 5 "tc qdisc replace dev east0 root pfifo limit $1"
    seconds exits "$2" on_fabric ring16 validate fabric.yaml --no-baseline --no-latency
}
exits() {
    local status=0
    "${@:2}" || status=$?
    [ "$status" = "$1" ]
}

make_ring 16
configure ring16
figure "seconds to validate 16 nodes, one cable silent / none" 6 "with_queue 0 1" "with_queue 1000 0"

nodes=$(sized 64 4)
make_ring "$nodes"
configure "ring$nodes"
validate_large() { (cd "ring$nodes" && PATH=$PWD:$PATH seconds /usr/bin/time -o ../controller.kib -f %M "$HOPRING" validate fabric.yaml); }
agent=$(peak_of_agents "ring$nodes" "$nodes" validate_large)
echo "peak KiB of validate at $nodes nodes: controller $(cat controller.kib), agent $agent"
