# What an open TCP connection sees of an outage, on a ring of 16 network namespaces.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"
. "$(dirname "$0")/lib/spaces.bash"

in_network() { nsenter -t "$(cat "ring16/n$1.pid")" -U -n --preserve-credentials "${@:2}"; }
goes() { until in_network 1 ip route get 10.77.255.8 2>/dev/null | grep -q "dev $1"; do sleep 0.1; done; }
black_hole() { in_network "${2:-4}" tc qdisc "$1" dev east0 root pfifo limit 0; }

# Has a line echoed by n8 every 10 ms for 8 s, and prints the longest wait in seconds.
longest_wait() {
    local end=$((SECONDS + 8)) sent
    exec 3<>/dev/tcp/10.77.255.8/7000
    while ((SECONDS < end)); do
        sent=$EPOCHREALTIME
        echo >&3 && read -r <&3
        echo "$sent $EPOCHREALTIME"
        sleep 0.01
    done | awk '$2 - $1 > most { most = $2 - $1 } END { print most }'
}
export -f longest_wait

apply_healed_by() {
    sed -i '/^heal:/d' ring16/fabric.yaml
    [ "$1" != nodes ] || echo 'heal: nodes' >>ring16/fabric.yaml
    on_fabric ring16 apply fabric.yaml --yes --no-validate >/dev/null 2>&1
    on_fabric ring16 heal fabric.yaml --yes >/dev/null 2>&1
    goes east0
    on_fabric ring16 validate fabric.yaml --wait --no-latency --no-baseline >/dev/null 2>&1
}

# The stall from n1 to n8 when the cable from n4 starts to lose all that n4 sends. $1 is `nodes` or `watch`.
stall() {
    local watch=
    apply_healed_by "$1"
    if [ "$1" = watch ]; then
        (cd ring16 && PATH=$PWD:$PATH exec "$HOPRING" watch fabric.yaml --heal --listen 127.0.0.1:0) >watched 2>&1 &
        watch=$!
        until grep -qs 'n16 east - n1 west: up' watched; do sleep 0.1; done
    fi
    (sleep "1.$RANDOM" && black_hole add) &
    in_network 1 timeout 60 bash -c longest_wait | tee -a "stalls.$1"
    if [ -n "$watch" ]; then
        kill "$watch"
        wait "$watch" || true
    fi
    rm -f watched
    black_hole del
}

# The stall when the way round fails too, a few seconds after the first cable has been mended and while it is still held down.
second_stall() {
    apply_healed_by nodes
    black_hole add && goes west0 && black_hole del
    sleep $((5 + RANDOM % 15))
    (sleep "1.$RANDOM" && black_hole add 12) &
    in_network 1 timeout 60 bash -c longest_wait
    black_hole del 12
}

# How often n1 changes its way to n8 while that cable is dead for 2 s in every 6, time after time.
moves() {
    local monitor
    apply_healed_by nodes
    nsenter -t "$(cat ring16/n1.pid)" -U -n --preserve-credentials ip monitor route >moved &
    monitor=$!
    for _ in $(seq "$failures"); do
        black_hole add && sleep 2 && black_hole del && sleep 4
    done
    kill "$monitor"
    grep '^10.77.255.8 ' moved | grep -o 'dev [a-z]*' | uniq | wc -l
}

make_ring 16
# A routing daemon is no child of this script's.
trap 'on_fabric ring16 down fabric.yaml --yes >/dev/null 2>&1; kill "${holders[@]}"' EXIT
failures=$(sized 20 2)
nsenter -t "$(cat ring16/n8.pid)" -U -n --preserve-credentials socat TCP4-LISTEN:7000,fork,reuseaddr PIPE &
holders+=($!)
figure "seconds of stall at a black hole, heal: nodes / watch --heal" 10 "stall nodes" "stall watch"
echo "the longest stall under heal: nodes: $(sort -n stalls.nodes | tail -1) s"
for _ in $(seq "${PAIRS:-8}"); do second_stall; done | sort -n >stalls.second
echo "stalls at a second outage under heal: nodes: $(xargs <stalls.second) s"
echo "changes of route over a cable that failed $failures times: $(moves)"
