#!/bin/sh
# Stands in for a program that uses NCCL: passes RDMA over the cable of every device that NCCL would take.
# It needs only busybox and ibv_rc_pingpong. Each cable's two addresses must end in an odd number and the next.
set -eu
echo "NCCL_NET=$NCCL_NET ${NCCL_IB_HCA-} ${NCCL_ALGO-}"
[ "$NCCL_NET" = IB ] || exit 0
started=
for name in $(echo "${NCCL_IB_HCA#=}" | tr , ' '); do
    device=${name%:1}
    grep -qs ACTIVE "/sys/class/infiniband/$device/ports/1/state" || continue
    netdev=$(cat "/sys/class/infiniband/$device/parent")
    own=$(ip -4 address show dev "$netdev" | sed -n 's/.*inet \([0-9.]*\).*/\1/p' | tail -n 1)
    # shellcheck disable=SC2046,SC2183 # The four numbers are four arguments.
    gid=$(grep -l "$(printf 'ffff:%02x%02x:%02x%02x' $(echo "$own" | tr . ' '))" "/sys/class/infiniband/$device/ports/1/gids/"? | head -n 1)
    host=${own##*.} network=${own%.*}
    set -- ibv_rc_pingpong -e -n 300 -d "$device" -g "${gid##*/}" -p $((18000 + ${network##*.} * 10 + (host + 1) / 2))
    if [ $((host % 2)) = 1 ]; then
        "$@" >/dev/null &
    else
        (until "$@" "$network.$((host - 1))" >/dev/null 2>&1; do sleep 1; done) &
    fi
    started="$started $!"
done
for process in $started; do
    wait "$process"
    echo "crossed a cable"
done
