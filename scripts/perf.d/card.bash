# validate and bench at a card's speed: rings of network namespaces, with tests/shm-verbs for their RDMA.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"
. "$(dirname "$0")/lib/spaces.bash"

# Gives node $2 of the ring $1 a card on its two ports, whose networks are those of the cables $3 and $4.
fit_card() {
    in_node "$1" "$2" "mkdir /run/net; mount --bind /sys/class/net /run/net; mount -t tmpfs class /sys/class
        mkdir /sys/class/net; mount --bind /run/net /sys/class/net
        mkdir /run/dev; mount --rbind /dev /run/dev; mount -t tmpfs dev /dev; ln -s /run/dev/* /dev
        mkdir -p /dev/infiniband /sys/class/infiniband_verbs/uverbs0; touch /dev/infiniband/uverbs0
        echo shm0 >/sys/class/infiniband_verbs/uverbs0/ibdev
        gid() {
            port=/sys/class/infiniband/shm0/ports/\$1
            mkdir -p \$port/gids \$port/gid_attrs/types \$port/gid_attrs/ndevs
            echo ::ffff:\$3 >\$port/gids/0; echo 'RoCE v2' >\$port/gid_attrs/types/0; echo \$2 >\$port/gid_attrs/ndevs/0
        }
        gid 1 west0 10.77.$3.2; gid 2 east0 10.77.$4.1"
    agent_hook "$1" "$2" "env LD_LIBRARY_PATH=$PWD"
}

# The mean of the paths' median latencies on the ring $1, over RDMA and over TCP, with the options that follow.
medians() {
    on_fabric "$1" validate fabric.yaml --no-baseline --no-bandwidth --json "${@:2}" |
        jq -r '[.paths | group_by(.transport)[] | map(.latency_us.p50) | add / length] | join(" ")'
}

"$project/tests/shm-verbs/build" "$PWD"
# This setting also gives the library's card its second port.
export SHM_VERBS_FOLDER SHM_VERBS_CONNECTX3=1 SHM_VERBS_DELAY_NS=1000
SHM_VERBS_FOLDER=$(mktemp -d -p /dev/shm)
trap 'kill "${holders[@]}"; rm -rf "$SHM_VERBS_FOLDER"' EXIT

for size in $(sized '4 16' 4); do
    ring=ring$size
    make_ring "$size"
    sed -i /^roce:/d "$ring/fabric.yaml"
    for node in $(seq "$size"); do fit_card "$ring" "$node" $(((node + size - 2) % size)) $((node - 1)); done
    configure "$ring"
    figure "seconds, validate of $size nodes / logins" 3 "seconds on_fabric $ring validate fabric.yaml --no-baseline" "seconds logins $ring"
done
largest=$(sized 16 4)
results=$(pairs 4 "medians ring$largest" "medians ring$largest --samples 500")
two_ratios {RDMA,TCP}" latency in µs on $largest nodes, by default / from 500 trips" <<<"$results"
on_one_core() { (taskset -cp "$(taskset -cp $$ | sed 's/.*[ ,-]//')" $BASHPID >/dev/null && "$@"); }
make_ring "$largest" tcp
configure tcp
figure "the same on one core" 4 "on_one_core medians tcp" "on_one_core medians tcp --samples 500"
figure "seconds, a round of bench on 4 nodes / logins" 2 "seconds on_fabric ring4 bench fabric.yaml --rounds 1" "seconds logins ring4"
