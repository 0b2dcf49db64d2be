# Two agents, driven through their protocol by pipes in the working folder. `path` describes their ports.

# Sends the request $2 for probe 1 to the agent at the end $1.
tell() { echo "{\"id\":1,\"request\":{\"Probe\":[1,$2]}}" >"$1.calls"; }

answer() {
    local line
    read -r line <"$1.replies"
    jq -c '.result | if has("Ok") then .Ok.Json else error(.Err) end' <<<"$line"
}

both() {
    tell server "$2"
    tell client "$1"
    far=$(answer server)
    near=$(answer client)
}

opening() {
    jq -c --arg own "$1" --arg other "$2" --arg wait "$3" '{Open: [{port: .[$own].port, address: .[$own].address,
        peer: .[$other].address, server: ($own == "server"), bytes: 65536, or_ports: [], gentle: false,
        method: {Verbs: {version: "v2", traffic_class: 0, service_level: 0, completion: $wait}}}]}' <<<"$path"
}

# Does the work $2 on a fresh connection whose client waits by $1, and prints what was measured. The server waits
# by $3, or else by events.
probe() {
    both "$(opening client server "$1")" "$(opening server client "${3:-event}")"
    both "{\"Connect\":$far}" "{\"Connect\":$near}"
    both "{\"Perform\":{\"Lead\":$2}}" "{\"Perform\":{\"Follow\":$2}}"
    echo "$near"
    both '{"Close":null}' '{"Close":null}'
}

# Starts the agent at the end $1, by the command that follows.
start_agent() {
    local calls replies line=
    mkfifo "$1.calls" "$1.replies"
    "${@:2}" agent <"$1.calls" >"$1.replies" &
    # Held open, or each message would be the last.
    exec {calls}>"$1.calls" {replies}<"$1.replies"
    : "$calls"
    until [[ $line == hopring-agent* ]]; do read -ru "$replies" line; done
}
