# Every command on rings and meshes of several sizes, beside logging in to all their nodes.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"
. "$(dirname "$0")/lib/spaces.bash"

# Prints a line for the fabric $1, the step $2 and the seconds that hopring takes with the arguments that follow.
step() {
    local taken
    taken=$(seconds on_fabric "$1" "${@:3}")
    echo "$1 $2 $taken"
}

# One life of the fabric $1. `down` removes the agent, so the first command sends it again.
life() {
    local hosts taken
    hosts=$(seq -s, -f n%g "${1//[a-z]/}")
    step "$1" first-login plan fabric.yaml
    taken=$(seconds logins "$1")
    echo "$1 logins $taken"
    step "$1" discover discover "$hosts"
    step "$1" plan plan fabric.yaml
    step "$1" apply apply fabric.yaml --yes --no-validate
    step "$1" apply-again apply fabric.yaml --no-validate
    step "$1" validate validate fabric.yaml --no-baseline
    step "$1" bench bench fabric.yaml --rounds 1 --max-size 64
    step "$1" heal heal fabric.yaml --yes
    step "$1" run run fabric.yaml -- true
    step "$1" status status fabric.yaml
    head -c 1M /dev/urandom >"$1/file"
    step "$1" copy copy fabric.yaml file copied
    step "$1" export export openmpi fabric.yaml
    step "$1" down down fabric.yaml --yes
}

# The seconds of the step $2 on the fabric $1, in each life.
times_of() { awk -v fabric="$1" -v step="$2" '$1 == fabric && $2 == step { print $3 }' lives; }

read -ra fabrics <<<"${FABRICS:-$(sized 'ring4 ring16 ring64 mesh4 mesh16 mesh64 ring6 ring60' 'ring6 mesh4')}"
for fabric in "${fabrics[@]}"; do
    case $fabric in
    ring*) make_ring "${fabric#ring}" ;;
    mesh*) make_mesh "$(awk "BEGIN { print sqrt(${fabric#mesh}) }")" ;;
    esac
done
for ((round = 0; round < ${PAIRS:-3}; round++)); do
    for fabric in "${fabrics[@]}"; do life "$fabric"; done
done >lives

steps=$(awk '!seen[$2]++ { print $2 }' lives)
echo "seconds ${fabrics[*]}"
for name in $steps; do
    printf %s "$name"
    for fabric in "${fabrics[@]}"; do times_of "$fabric" "$name" | awk '{ sum += log($1) } END { printf " %.3g", exp(sum / NR) }'; done
    echo
done
if [ -d ring6 ] && [ -d ring60 ]; then
    for name in $steps; do
        paste <(times_of ring60 "$name") <(times_of ring6 "$name") | ratio "seconds of $name, 60 nodes / 6"
    done
fi
