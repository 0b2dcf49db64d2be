# Fabrics of network namespaces, reached through the tests' stand-in for ssh. Each has a folder, such as ring16, with fabric.yaml.

# The processes to end with the part.
holders=()
trap 'kill "${holders[@]}" 2>/dev/null || true' EXIT

# Runs a shell command on node number $2 of the fabric $1.
in_node() { nsenter -t "$(cat "$1/n$2.pid")" -U -n -m -u --preserve-credentials sh -ec "$3"; }
# Runs hopring on the fabric $1.
on_fabric() { (cd "$1" && PATH=$PWD:$PATH XDG_CACHE_HOME=$PWD exec "$HOPRING" "${@:2}"); }
configure() { seconds on_fabric "$1" apply fabric.yaml --yes --no-validate >/dev/null; }

# Makes the folder $1, with $2 nodes.
make_nodes() {
    local node enter=(unshare -Urnmu)
    mkdir "$1" && ln -s "$project/tests/namespaces/ssh" "$1"
    for ((node = 1; node <= $2; node++)); do
        # shellcheck disable=SC2016 # The inner shell expands these.
        "${enter[@]}" sh -c 'mount -t sysfs sys /sys; for at in /run /var/lib /var/cache; do mount -t tmpfs tmp $at; done
            ip link set lo up; hostname "$1"; echo $$ >"$0"; exec sleep 3600' "$1/n$node.pid" "n$node" &
        holders+=($!)
        until [ -s "$1/n$node.pid" ]; do sleep 0.02; done
        enter=(nsenter -t "$(cat "$1/n1.pid")" -U --preserve-credentials unshare -nmu)
        agent_hook "$1" "$node" ''
    done
}

# Has each login to node $2 of the fabric $1 run under the command $3. Each node has a home of its own.
agent_hook() {
    echo "HOME=/var/lib exec $3 nsenter -t $(cat "$1/n$2.pid") -U -n -m -u --preserve-credentials sh -c \"\$command\"" >"$1/n$2.hook"
}

# Prints the most memory, in KiB, that an agent on the fabric $1 of $2 nodes has during the command that follows.
peak_of_agents() {
    local node
    : >agents.kib
    # hopring kills its ssh, so the shell forks, and time outlives it.
    for node in $(seq "$2"); do agent_hook "$1" "$node" "sh -c '\"\$@\"; exit' sh /usr/bin/time -qao $PWD/agents.kib -f %M"; done
    "${@:3}" >/dev/null
    timeout 30 sh -c "until [ \$(wc -l <agents.kib) -ge $2 ]; do sleep 0.05; done"
    for node in $(seq "$2"); do agent_hook "$1" "$node" ''; done
    sort -n agents.kib | tail -1
}

# Joins port $3 of node $2 to port $5 of node $4, in the fabric $1.
cable() { in_node "$1" "$2" "ip link add $3 type veth peer name $5 netns $(cat "$1/n$4.pid")"; }

# A routed ring of $1 nodes, in the folder $2 or ring$1.
make_ring() {
    local node folder=${2:-ring$1}
    make_nodes "$folder" "$1"
    for ((node = 1; node <= $1; node++)); do cable "$folder" "$node" east0 $((node % $1 + 1)) west0; done
    printf 'transit: routed\nroce: off\nports: {west: west0, east: east0}\nnodes: [%s]\n' "$(seq -s, -f n%g "$1")" >"$folder/fabric.yaml"
}

# A torus with $1 nodes on a side, in the folder mesh16 or the like.
make_mesh() {
    local nodes=$(($1 * $1)) at right below
    local folder=mesh$nodes
    make_nodes "$folder" $nodes
    printf 'roce: off\nnodes: [%s]\ncables:\n' "$(seq -s, -f n%g $nodes)" >"$folder/fabric.yaml"
    for ((at = 0; at < nodes; at++)); do
        right=$((at - at % $1 + (at + 1) % $1 + 1)) below=$(((at + $1) % nodes + 1))
        cable "$folder" $((at + 1)) east0 $right west0
        cable "$folder" $((at + 1)) south0 $below north0
        printf '  - [n%s:east0, n%s:west0]\n  - [n%s:south0, n%s:north0]\n' $((at + 1)) $right $((at + 1)) $below >>"$folder/fabric.yaml"
    done
}

# Logs in to all the nodes of the fabric $1 at once.
logins() {
    local file login started=()
    for file in "$1"/n*.pid; do
        file=${file##*/}
        "$1/ssh" -- "${file%.pid}" true &
        started+=($!)
    done
    for login in "${started[@]}"; do wait "$login" || return; done
}
