# MPI on a routed ring of four, with this build's settings against those of 33032fc, which gave it only TCP.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"

# The seconds that the job itself takes, when the binary $1 starts the pattern $2.
job_seconds() { "$1" run routed/topology.yaml --mpi -- patterns "$2" "$steps" 2>log | awk '$2 == "seconds" { print $3; found = 1 } END { exit !found }'; }

released=${HOPRING_RELEASED_SECOND:-$("$project/scripts/released" 33032fc)}
steps=$(sized 300 10)
mpicc -O -o patterns "$project/tests/mpi/patterns.c"
"$HOPRING" lab down "$work/lab" >/dev/null
trap '"$HOPRING" lab down routed >/dev/null' EXIT
"$HOPRING" lab up routed --transit routed --owner $$ >&2
seconds "$HOPRING" apply routed/topology.yaml --yes --no-latency >/dev/null
for node in n1 n2 n3 n4; do
    "$HOPRING" lab exec routed "$node" -- install -m 755 /dev/stdin /usr/local/bin/patterns <patterns
done
for pattern in halo allreduce; do
    figure "seconds of $steps steps of $pattern, these settings / 33032fc's" 8 "job_seconds $HOPRING $pattern" "job_seconds $released $pattern"
done
