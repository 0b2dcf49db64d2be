# The polled loops against perftest's, with tests/shm-verbs in place of a card. Each end has a core of its own.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"
. "$(dirname "$0")/lib/agents.bash"

tuned_trips=50000
# perftest has no warm-up, so it makes this many trips more, which are left out.
tuned_warm_up=150000
added_ns=500

with_card() { "$project/tests/shm-verbs/with-card" "$@"; }

# Starts two agents, whose pipes are in the new folder $1, with the settings that follow.
polling_agents() {
    mkdir "$1" && cd "$1"
    start_agent client with_card "${cores[1]}" env LD_LIBRARY_PATH="$library" "${@:2}" "$HOPRING"
    start_agent server with_card "${cores[0]}" env LD_LIBRARY_PATH="$library" "${@:2}" "$HOPRING"
    cd ..
}

# Runs a perftest command at both ends, and prints the client's output.
polling_perftest() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    with_card "${cores[0]}" timeout 30 sh -ec '
        server=$1 client=$2 library=$3 && shift 3
        LD_PRELOAD=$library taskset -c "$server" "$@" >/dev/null &
        until ss -Hltn | grep -q .; do sleep 0.01; done
        LD_PRELOAD=$library taskset -c "$client" "$@" 127.0.0.1
        wait $!' sh "${cores[@]:0:2}" "$library/libshm-verbs.so" "$@" -F --use_old_post_send 2>log ||
        { cat log >&2 && return 1; }
}

# The median and the 99th percentile of $tuned_trips numbers, one on each line.
median_and_p99() {
    LC_ALL=C sort -n | awk -v count=$tuned_trips '{ sorted[NR] = $1 }
        END { if (NR != count) exit 1; print sorted[int(0.5 * NR)], sorted[int(0.99 * NR)] }'
}

# In ns one way, for the verb $1, by the agents in the folder $2.
our_trips() {
    (cd "$2" && probe poll "{\"Time\":{\"verb\":\"$1\",\"bytes\":2,\"length\":{\"Trips\":$tuned_trips}}}" poll) |
        jq '.nanoseconds[] / 2' | median_and_p99
}
# Its own summary is rounded to 10 ns, so this is from its list of trips.
their_trips() {
    polling_perftest "ib_$1_lat" -s 2 -I 0 -n $((tuned_warm_up + tuned_trips)) --report-unsorted |
        awk -F ', ' '/^[0-9]+, / { printf "%.1f\n", 1000 * $2 }' | tail -n $tuned_trips | median_and_p99
}

# In millions a second, for writes of $1 bytes.
our_writes() {
    (cd plain && probe poll "{\"Stream\":{\"bytes\":$1,\"millis\":100}}" poll) | jq "1000 * .streamed / $1 / .nanoseconds[0]"
}
# With --noPeak it reads no clock for each write, which is its fastest way.
their_writes() { polling_perftest ib_write_bw -s "$1" -n "$2" --noPeak | awk -v bytes="$1" '$1 == bytes { print $5 }'; }

# As `pairs`, but with one side both before and after the other, in turn. A host moves its virtual cores at any time, which
# changes a figure threefold. So a try counts only if the two outer runs' first numbers are within 5% of each other.
steady_pairs() {
    local kept=0 tries=0 wanted=${PAIRS:-$1} sides=("$2" "$3") outer before inner after
    while ((kept < wanted)); do
        ((++tries <= 50 * wanted)) || { echo "This machine does not hold still." >&2 && return 1; }
        outer=$((kept % 2))
        before=$(${sides[outer]})
        inner=$(${sides[1 - outer]})
        after=$(${sides[outer]})
        awk "BEGIN { exit !(${before%% *} < 1.05 * ${after%% *} && ${after%% *} < 1.05 * ${before%% *}) }" || continue
        if ((outer)); then echo "$inner $after"; else echo "$before $inner"; fi
        kept=$((kept + 1))
    done
}

stream_figure() {
    local results
    results=$(steady_pairs 20 "our_writes $1" "their_writes $1 $2")
    ratio "millions of $1-byte writes a second, hopring / ib_write_bw" <<<"$results"
}

latency_figures() {
    local results
    results=$(steady_pairs 40 "our_trips $1 plain" "their_trips $1")
    two_ratios {median,p99}" $1 latency in ns, hopring / ib_$1_lat" <<<"$results"
}

delay_figure() {
    local results
    results=$(steady_pairs 8 "our_trips $1 delayed" "our_trips $1 plain")
    awk -v added=$added_ns '{ print $1 - $3, added }' <<<"$results" | ratio "rise of the median $1 latency in ns / the delay added"
}

mapfile -t cores < <(taskset -cp $$ | sed 's/.*: //' | tr , '\n' | awk -F - '{ for (n = $1; n <= $NF; n++) print n }' | tail -2)
((${#cores[@]} == 2)) || { echo "The part tuned needs two cores." >&2 && exit 3; }
library=$PWD
"$project/tests/shm-verbs/build" "$library"
# In memory: pages that are written back to a disk would fault again and again.
SHM_VERBS_FOLDER=$(mktemp -d -p /dev/shm)
export SHM_VERBS_FOLDER
trap 'rm -rf "$SHM_VERBS_FOLDER"' EXIT
path='{"client": {"port": "lo", "address": "127.0.0.1"}, "server": {"port": "lo", "address": "127.0.0.1"}}'
# perftest will not inline on a card that it does not know.
export SHM_VERBS_MAX_INLINE=0
polling_agents plain
polling_agents delayed SHM_VERBS_DELAY_NS=$added_ns

latency_figures send
latency_figures write
stream_figure 2 5000000
stream_figure 65536 50000
delay_figure send
delay_figure write
