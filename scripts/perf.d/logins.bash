# The quick commands in the lab, against logging in to all its nodes at once.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"
. "$(dirname "$0")/lib/lab.bash"

logins() {
    local node login started=()
    for node in n1 n2 n3 n4; do
        on -n -l "$user" "$node" "$@" &
        started+=($!)
    done
    for login in "${started[@]}"; do wait "$login" || return; done
}
against_ssh() { figure "seconds as $user, $1 / ssh $2" 20 "seconds $HOPRING $1" "seconds logins $2"; }

boot
for user in root admin; do sed "s/{config:/{user: $user, config:/" lab/topology.yaml >"lab/$user.yaml"; done
user=root
against_ssh "apply lab/root.yaml --no-validate" true
user='admin'
against_ssh "apply lab/admin.yaml --no-validate" "sudo -n true"
against_ssh "run lab/admin.yaml -- true" true
"$HOPRING" run lab/admin.yaml --detach --name idle -- sleep 3600 2>/dev/null
against_ssh "status lab/admin.yaml" true
"$HOPRING" stop lab/admin.yaml idle >/dev/null
