# `copy` round rings of network namespaces with slow cables, whose disks are in memory.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"
. "$(dirname "$0")/lib/spaces.bash"

copy_seconds() {
    for node in $(seq 2 "$1"); do in_node "ring$1" "$node" 'rm -rf /var/lib/copy'; done
    seconds on_fabric "ring$1" copy fabric.yaml "n1:/var/lib/$2" /var/lib/copy --nodes "$(seq -s, -f n%g 2 "$1")"
}
# The same file over one cable, as bare TCP.
cable_seconds() {
    in_node "ring$1" 2 'socat -u TCP-LISTEN:7000,reuseaddr /dev/null' &
    until in_node "ring$1" 2 'ss -Hltn' | grep -q :7000; do sleep 0.02; done
    seconds to_second_node "$1" $!
}
to_second_node() {
    in_node "ring$1" 1 'socat -b 262144 -u /var/lib/large TCP:10.77.255.2:7000'
    tail --pid="$2" -s 0.01 -f /dev/null
}
copy_peak() { peak_of_agents ring4 4 copy_seconds 4 "$1"; }

mebibytes=$(sized 200 20)
for size in $(sized '4 8 16' 4); do
    make_ring "$size"
    configure "ring$size"
    in_node "ring$size" 1 "cd /var/lib; head -c ${mebibytes}M /dev/urandom >large; head -c $((mebibytes / 10))M large >tenth"
    [ "$size" != 4 ] || figure "peak KiB of an agent, $mebibytes MiB / a tenth of that" 6 "copy_peak large" "copy_peak tenth"
    for node in $(seq "$size"); do
        # shellcheck disable=SC2016 # The inner shell expands it.
        in_node "ring$size" "$node" 'for port in east0 west0; do tc qdisc replace dev $port root tbf rate 100mbit burst 256k latency 20ms; done'
    done
    figure "seconds, $mebibytes MiB to a ring of $size / over one cable" 3 "copy_seconds $size large" "cable_seconds $size"
    for node in $(seq "$size"); do in_node "ring$size" "$node" 'rm -f /var/lib/copy /var/lib/large /var/lib/tenth'; done
done
