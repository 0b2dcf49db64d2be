# Interleaved pairs of runs, and their ratio. Every part starts with this.
set -euo pipefail
shopt -s inherit_errexit
: "${HOPRING:?run this through scripts/perf}" "${project:?}" "${work:?}" "${lab_owner:?}"

# Prints $1, or $2 in a short run.
sized() { if [ -z "${SHORT:-}" ]; then echo "$1"; else echo "$2"; fi; }

# Runs the commands $2 and $3 in turn, $1 times, and changes which goes first. Each prints one number.
pairs() {
    local pair ours theirs
    for ((pair = 0; pair < ${PAIRS:-$1}; pair++)); do
        if ((pair % 2)); then
            theirs=$($3)
            ours=$($2)
        else
            ours=$($2)
            theirs=$($3)
        fi
        echo "$ours $theirs"
    done
}

# The geometric mean of the ratios in the output of `pairs`, with its 95% interval.
ratio() {
    awk -v what="$1" '
        !($1 > 0 && $2 > 0) { is_broken = 1; next }
        { r = log($1 / $2); sum += r; squares += r * r; ours += log($1); theirs += log($2) }
        END {
            if (is_broken) { print what ": a run gave no figure"; exit 1 }
            if (NR < 2) { print what ": needs two pairs or more"; exit 1 }
            # The 97.5% point of Student t: from a table, then from the first terms of its series.
            split("12.71 4.30 3.18 2.78", table)
            free = NR - 1; student = free in table ? table[free] : 1.96 + 2.37 / free + 3.4 / free ^ 2
            mean = sum / NR; margin = student * sqrt((squares - NR * mean * mean) / free / NR)
            printf "%s: %.2f (%.2f to %.2f) over %d pairs; %.4g against %.4g\n",
                what, exp(mean), exp(mean - margin), exp(mean + margin), NR, exp(ours / NR), exp(theirs / NR)
        }'
}

# Prints the figure $1 from $2 pairs of the commands $3 and $4, or nothing if any run fails.
figure() {
    local results
    results=$(pairs "${@:2}")
    ratio "$1" <<<"$results"
}

# How long a command takes. What it prints is kept in the file `log`.
seconds() {
    local start=$EPOCHREALTIME
    "$@" >log 2>&1 || { cat log >&2 && return 1; }
    awk "BEGIN { print $EPOCHREALTIME - $start }"
}

# As `ratio`, for sides that print two figures each. $1 and $2 name them.
two_ratios() {
    local results
    results=$(cat)
    awk '{ print $1, $3 }' <<<"$results" | ratio "$1"
    awk '{ print $2, $4 }' <<<"$results" | ratio "$2"
}
