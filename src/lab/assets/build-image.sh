#!/bin/bash
# Builds a base image for the guests, without root, into the folder $1, which appears whole or not at all.
# $2 is Debian's suite, $3 lists further packages, and the rest are the texts of mmdebstrap's hooks.
set -euo pipefail
image=$1 suite=$2 further=$3
shift 3
PATH=$PATH:/usr/sbin:/sbin
umask 022

exec 9>"$image.lock"
flock 9
[ -d "$image" ] && exit 0

work=$image.partial
rm -rf "$work"
mkdir -p "$work/root"
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM HUP

packages=(
    systemd systemd-sysv udev dbus kmod procps mount login openssh-server sudo busybox-static
    network-manager netplan.io ifupdown2 firewalld ufw iptables bird2
    rdma-core ibverbs-providers ibverbs-utils rdmacm-utils perftest
    iproute2 nftables ethtool tcpdump iputils-ping pciutils
    openmpi-bin libucx0 netpipe-openmpi hpcc
)

# A suite in the archive $2, from the host's own mirror of that archive if it has one, and else from Debian's.
source_line() {
    local uri
    # shellcheck disable=SC2016 # apt expands $(REPO_URI).
    uri=$(apt-get indextargets --format '$(CODENAME) $(REPO_URI)' 'Origin: Debian' 'Component: main' |
        sed -En "s/^[a-z]+${2#debian} (http)/\1/p" | grep -m1 . || true)
    echo "deb ${uri:-http://deb.debian.org/$2} $1 main"
}
sources=("$(source_line "$suite" debian)" "$(source_line "$suite-security" debian-security)")
# Every image has Debian 12's kernel, since the tools in a later one's headers do not run on a Debian 12 host.
[ "$suite" = bookworm ] || sources+=("$(source_line bookworm-security debian-security)")
proxy=
eval "$(apt-config shell proxy Acquire::http::Proxy)"

# fakeroot carries the files' owners from the archive to the file system.
# shellcheck disable=SC2016 # The inner shell expands $1.
mmdebstrap --variant=essential --architectures=amd64 --format=tar --include="${packages[*]} $further" \
    ${proxy:+"--aptopt=Acquire::http::Proxy \"$proxy\""} \
    --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/doc/*' "${@/#/--customize-hook=}" \
    "$suite" - "${sources[@]}" |
    fakeroot sh -ec '
        cd "$1"
        tar -x --numeric-owner --exclude="./dev/*" -C root
        mv root/boot/lab image
        mke2fs -q -t ext4 -E root_owner=0:0 -d root image/root.img 3G
    ' sh "$work"

# Only root may give a file an SELinux label, so the labels are written straight into the file system.
if [ -e "$work/image/labels" ]; then
    awk -F '\t' '$2 != "<<none>>" { print "ea_set \"" $1 "\" security.selinux " $2 }' "$work/image/labels" |
        debugfs -w -f - "$work/image/root.img" >/dev/null
fi

mv "$work/image" "$image"
