# `copy` against rsync over ssh, between two network namespaces whose disks are in memory.
# shellcheck source-path=SCRIPTDIR
. "$(dirname "$0")/lib/pairs.bash"
. "$(dirname "$0")/lib/spaces.bash"

# Gives both nodes of ring2 a real sshd, for hopring and for rsync. It listens on the fabric, and needs root.
real_logins() {
    local tools node enter
    tools=$("$project/scripts/tools" logins)/usr
    ssh-keygen -q -t ed25519 -N '' -f login.key
    printf '%s\n' "HostKey $PWD/login.key" "AuthorizedKeysFile $PWD/login.key.pub" 'StrictModes no' 'PidFile none' >sshd_config
    { echo 'root:*:0:0::/var/lib:/bin/sh' && echo 'sshd:*:999:999::/:/bin/false'; } >passwd
    printf '%s\n' "IdentityFile $PWD/login.key" 'User root' 'StrictHostKeyChecking no' 'UserKnownHostsFile /dev/null' \
        'LogLevel error' >ssh_config
    for node in 1 2; do
        in_node ring2 $node "mkdir /run/sshd; mount --bind $PWD/passwd /etc/passwd"
        enter="nsenter -t $(cat ring2/n$node.pid) -n -m env LD_LIBRARY_PATH=$tools/lib/$(uname -m)-linux-gnu"
        printf 'Host n%s\n ProxyCommand %s %s/sbin/sshd -i -f %s/sshd_config\n' $node "$enter" "$tools" "$PWD" >>ssh_config
    done
    $enter "$tools/sbin/sshd" -D -f "$PWD/sshd_config" -o ListenAddress=10.77.255.2 &
    holders+=($!)
    { cat ring2/fabric.yaml && echo "ssh: {config: $PWD/ssh_config}"; } >pair.yaml
}
# With `again`, the copy is there already.
pair_seconds() {
    [ "${3:-}" = again ] || in_node ring2 2 "rm -rf /var/lib/by-$1"
    seconds "by_$1" "/var/lib/$2" "/var/lib/by-$1"
}
by_hopring() { XDG_CACHE_HOME=$PWD "$HOPRING" copy pair.yaml "n1:$1" "$2" --nodes n2; }
by_rsync() { in_node ring2 1 "rsync -a -e 'ssh -F $PWD/ssh_config' $1 10.77.255.2:$2"; }

[ "$(id -u)" -eq 0 ] || { echo "The figures against rsync need root." && exit; }
make_ring 2
# One cable, as rsync uses.
sed -i '1i layout: chain' ring2/fabric.yaml
configure ring2
real_logins
large=$(sized 2G 20M) folders=$(sized 100 1)
in_node ring2 1 "cd /var/lib; head -c $large /dev/urandom >large
    for folder in \$(seq $folders); do mkdir -p small/\$folder; head -c 4000000 /dev/urandom | split -b 4000 -a 3 - small/\$folder/; done"
# A virtual machine is slow to give out memory for the first time.
for tool in rsync hopring rsync hopring; do pair_seconds $tool large >/dev/null; done
figure "seconds for $large, rsync / copy" 6 "pair_seconds rsync large" "pair_seconds hopring large"
figure "seconds for $((1000 * folders)) files, rsync / copy" 6 "pair_seconds rsync small/" "pair_seconds hopring small/"
figure "the same with nothing changed" 10 "pair_seconds rsync small/ again" "pair_seconds hopring small/ again"
