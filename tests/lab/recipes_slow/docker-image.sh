#!/bin/sh
# Makes the Docker image `lab` from this guest's own files: busybox, ibv_devices, ibv_rc_pingpong and Soft-RoCE's provider.
set -eu
root=$(mktemp -d)
trap 'rm -r "$root"' EXIT
chmod 755 "$root"
set -- /usr/bin/ibv_devices /usr/bin/ibv_rc_pingpong /usr/lib/x86_64-linux-gnu/libibverbs/librxe-*.so
ldd "$@" | grep -o '/[^ ]* (' | tr -d ' (' | sort -u |
    xargs cp --dereference --parents -t "$root" "$@" /usr/bin/busybox /etc/libibverbs.d/rxe.driver
mkdir "$root/bin"
/usr/bin/busybox --install -s "$root/bin"
tar -c -C "$root" . | docker import - lab
