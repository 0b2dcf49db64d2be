# The four-node lab, and perftest on its paths.

config=lab/ssh_config
on() { ssh -F "$config" "$@"; }

boot() {
    [ -d "$work/lab" ] || "$HOPRING" lab up "$work/lab" --owner "$lab_owner" >&2
    ln -s "$work/lab" lab
    seconds "$HOPRING" apply lab/topology.yaml --yes --no-latency --out proven.json >/dev/null
}

# A line of JSON for each RDMA path: its `client` and `server`, each with `node`, `port`, `address` and `rdma`.
# $1 is a condition on the path, in jq.
rdma_paths() {
    jq -c '. as $run | def port(list; $name; $side): list[] | select(.name == $name) | .ports[] | select(.side == $side);
        def described($name; $side): port($run.environment; $name; $side) as $seen
            | {node: $name, port: $seen.link.name, rdma: $seen.rdma,
               address: port($run.topology.nodes; $name; $side).address | sub("/.*"; "")};
        .paths[] | select(.transport == "rdma" and '"$1"')
        | {client: described(.from; .from_side), server: described(.to; .to_side)}' proven.json
}

# Turns those lines into what `perftest` takes.
perftest_ends() { jq -r '[(.client, .server | .node, "-d \(.rdma.device) -x \(.rdma.gid_index)"), .server.address] | @tsv'; }

# Runs the perftest command $2 between the ends $1, and prints its line of results.
perftest() {
    local client near server far address results
    IFS=$'\t' read -r client near server far address <<<"$1"
    on -n "$server" "timeout 20 $2 -F $far" >/dev/null 2>&1 &
    results=$(on -n "$client" "timeout 20 sh -c 'until $2 -F $near $address 2>/dev/null; do sleep 0.1; done'") ||
        results=
    wait $! && grep -E '^ [0-9]+ ' <<<"$results"
}

# perftest hangs now and then on Soft-RoCE. Such a run is made again, and does not count against it.
again() { "$@" || "$@" || "$@"; }
