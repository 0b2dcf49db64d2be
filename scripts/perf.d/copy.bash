# `copy` between network namespaces, whose disks are in memory.

in_node() { nsenter -t "$(cat "ring$1/n$2.pid")" -U -n -m --preserve-credentials sh -ec "$3"; }
remove_copies() { for node in $(seq 2 "$1"); do in_node "$1" "$node" 'rm -rf /var/lib/copy'; done; }
copy_seconds() {
    remove_copies "$1"
    XDG_CACHE_HOME=$PWD seconds in_ring "$1" copy ring.yaml "n1:/var/lib/$2" /var/lib/copy --nodes "$(seq -s, -f n%g 2 "$1")"
}
# The same file over one cable, as bare TCP.
cable_seconds() {
    in_node "$1" 2 'socat -u TCP-LISTEN:7000,reuseaddr /dev/null' &
    until in_node "$1" 2 'ss -Hltn' | grep -q :7000; do sleep 0.02; done
    seconds to_second_node "$1" $!
}
to_second_node() {
    in_node "$1" 1 'socat -b 262144 -u /var/lib/large TCP:10.77.255.2:7000'
    tail --pid="$2" -s 0.01 -f /dev/null
}
copy_peak() {
    rm -f ring4/*.kib
    copy_seconds 4 "$1" >/dev/null
    cat ring4/*.kib | sort -n | tail -1
}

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
        in_node 2 $node "mkdir /run/sshd; mount --bind $PWD/passwd /etc/passwd"
        enter="nsenter -t $(cat ring2/n$node.pid) -n -m env LD_LIBRARY_PATH=$tools/lib/$(uname -m)-linux-gnu"
        printf 'Host n%s\n ProxyCommand %s %s/sbin/sshd -i -f %s/sshd_config\n' $node "$enter" "$tools" "$PWD" >>ssh_config
    done
    $enter "$tools/sbin/sshd" -D -f "$PWD/sshd_config" -o ListenAddress=10.77.255.2 &
    holders+=($!)
    { cat ring2/ring.yaml && echo "ssh: {config: $PWD/ssh_config}"; } >pair.yaml
}
# With `again`, the copy is there already.
pair_seconds() {
    [ "${3:-}" = again ] || in_node 2 2 "rm -rf /var/lib/by-$1"
    seconds "by_$1" "/var/lib/$2" "/var/lib/by-$1"
}
by_hopring() { XDG_CACHE_HOME=$PWD "$HOPRING" copy pair.yaml "n1:$1" "$2" --nodes n2; }
by_rsync() { in_node 2 1 "rsync -a -e 'ssh -F $PWD/ssh_config' $1 10.77.255.2:$2"; }

measure_copy() {
    local size node
    for size in 4 8 16; do
        [ -d "ring$size" ] || namespaces $size
        in_ring $size apply ring.yaml --yes --no-validate >/dev/null 2>&1
        in_node $size 1 'head -c 200M /dev/urandom >/var/lib/large; head -c 20M /var/lib/large >/var/lib/tenth'
        [ $size != 4 ] || figure "peak KiB of an agent, 200 MiB / 20 MiB" 6 "copy_peak large" "copy_peak tenth"
        for node in $(seq $size); do
            # shellcheck disable=SC2016 # The inner shell expands it.
            in_node $size "$node" 'for port in east0 west0; do tc qdisc replace dev $port root tbf rate 100mbit burst 256k latency 20ms; done'
        done
        figure "seconds, 200 MiB to a ring of $size / over one cable" 3 "copy_seconds $size large" "cable_seconds $size"
        for node in $(seq $size); do
            in_node $size "$node" 'rm -f /var/lib/copy /var/lib/large /var/lib/tenth; tc qdisc del dev east0 root; tc qdisc del dev west0 root'
        done
    done
}

measure_rsync() {
    local tool
    [ "$(id -u)" -eq 0 ] || { echo "The figures against rsync need root." && return; }
    namespaces 2
    # One cable, as rsync uses.
    sed -i '1i layout: chain' ring2/ring.yaml
    in_ring 2 apply ring.yaml --yes --no-validate >/dev/null 2>&1
    real_logins
    # shellcheck disable=SC2016 # The inner shell expands it.
    in_node 2 1 'cd /var/lib; head -c 2G /dev/urandom >large
        for folder in $(seq 100); do mkdir -p small/$folder; head -c 4000000 /dev/urandom | split -b 4000 -a 3 - small/$folder/; done'
    # A virtual machine is slow to give out memory for the first time.
    for tool in rsync hopring rsync hopring; do pair_seconds $tool large >/dev/null; done
    figure "seconds for 2 GiB, rsync / copy" 6 "pair_seconds rsync large" "pair_seconds hopring large"
    figure "seconds for 100,000 files, rsync / copy" 6 "pair_seconds rsync small/" "pair_seconds hopring small/"
    figure "the same with nothing changed" 10 "pair_seconds rsync small/ again" "pair_seconds hopring small/ again"
}
