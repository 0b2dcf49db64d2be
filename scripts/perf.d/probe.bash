# The probe against perftest, on one cable. Two agents are driven through their protocol, so that a run is one probe
# and nothing else, and there is time for many pairs.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"
. "$(dirname "$0")/lib/lab.bash"
. "$(dirname "$0")/lib/agents.bash"

# perftest will not inline on Soft-RoCE. At this size hopring does not either.
bytes=128
probe_trips=300

our_latency() {
    probe event "{\"Time\":{\"verb\":\"send\",\"bytes\":$bytes,\"length\":{\"Trips\":$probe_trips}}}" |
        jq '.nanoseconds | sort | .[length / 2 | floor] / 2000'
}
their_latency() { again perftest "$ends" "ib_send_lat -e -s $bytes -I 0 -n $probe_trips" | awk '{ print $5 }'; }

# Both keep 64 writes in flight, and move about 8 MiB. Both clients poll, and both servers sleep.
our_bandwidth() { probe poll '{"Stream":{"bytes":65536,"millis":500}}' | jq '8 * .streamed / .nanoseconds[0]'; }
# Its Gb/s have too few digits here, so this is from its MiB/s.
their_bandwidth() { again perftest "$ends" "ib_write_bw -s 65536 -t 64 -n 128 -N" | awk '{ print $4 * 8 * 2 ^ 20 / 1e9 }'; }

boot
printf 'User root\nControlMaster auto\nControlPath shared-%%n\nControlPersist 60\n' | cat - lab/ssh_config >shared
config=shared
path=$(rdma_paths true | jq -esc 'map(select(.client.node == "n3" and .server.node == "n4"
    and .client.port == "east0" and .server.port == "west0"))[0]')
ends=$(perftest_ends <<<"$path")
start_agent client on n3 /usr/local/libexec/hopring
start_agent server on n4 /usr/local/libexec/hopring
figure "median send latency in us, hopring / ib_send_lat" 100 our_latency their_latency
figure "write bandwidth in Gb/s, hopring / ib_write_bw" 60 our_bandwidth their_bandwidth
