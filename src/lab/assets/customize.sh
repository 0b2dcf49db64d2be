#!/bin/sh
# A hook of mmdebstrap's: adds the kernel and the users to the tree at $1.
# What QEMU, the initramfs and the card's driver need is left in /boot/lab.
set -eu
root=$1
out=$root/boot/lab
mkdir -p "$root/tmp/kernel" "$root/usr/lib/modules" "$out/modules"
cd "$root/tmp/kernel"

# The kernel is unpacked, not installed: most of it is drivers that a guest never loads.
export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
package=$(apt-cache depends linux-image-6.12-amd64 | sed -n 's/.*Depends: \(linux-image-.*\)/\1/p')
version=${package#linux-image-}
apt-get download "$package"
dpkg-deb -x ./*.deb .
# Unpacked here, or every guest would do it under emulation. The offsets are from the x86 boot protocol:
# the setup code's sectors, then where the payload is and its length, of which the last 4 bytes are not zstd's.
field() { od -An -tu"$2" -j"$1" -N"$2" "boot/vmlinuz-$version"; }
tail -c +$((($(field 497 1) + 1) * 512 + $(field 584 4) + 1)) "boot/vmlinuz-$version" |
    head -c $(($(field 588 4) - 4)) | zstd -d >"$out/vmlinux"
mv "boot/config-$version" "$root/boot/"

# For building the lab card's driver. These too are unpacked: installing them would pull in a kernel.
mkdir headers
apt-cache depends "linux-headers-$version" | sed -En 's/.*Depends: (linux-(headers|kbuild)-.*)/\1/p' |
    (cd headers && xargs apt-get download "linux-headers-$version")
# And for the stand-in for libmlx5.
(cd headers && apt-get download libibverbs-dev)
for archive in headers/*.deb; do
    dpkg-deb -x "$archive" "$out/headers"
done

modules=$root/usr/lib/modules/$version
mkdir "$modules"
cd "$(find . -type d -path "*/lib/modules/$version")"
cp modules.* "$modules"
# Stored uncompressed, because xz is slow under emulation.
find kernel -name '*.ko*' | grep -E -e '^kernel/(net|crypto|lib|drivers/virtio|drivers/infiniband/(core|sw))/' \
    -e '/(ext4|overlay|jbd2|mbcache|configfs|autofs4|virtio_blk|virtio_net|net_failover)\.ko' \
    -e '/(dummy|veth|macvlan|ipvlan|bonding|tun|ifb|vrf)\.ko' | xargs cp --parents -t "$modules"
find "$modules" -name '*.ko.xz' -exec xz -d {} +
cd "$root"
rm -r tmp/kernel
chroot "$root" depmod "$version"

# The initramfs loads these in the order of their names.
count=10
chroot "$root" modprobe -S "$version" --show-depends -a crc32c_generic virtio_pci virtio_blk virtio_net ext4 |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
    count=$((count + 1))
    cp "$modules/${module#*/"$version"/}" "$out/modules/$count-${module##*/}"
done
cp usr/bin/busybox "$out/"

# sshd without PAM refuses a locked account; "*" matches no password but is not a lock.
for user in admin nosudo; do
    chroot "$root" useradd --create-home --shell /bin/bash --password '*' "$user"
done
rm -f etc/ssh/ssh_host_* etc/resolv.conf etc/hostname var/lib/dbus/machine-id
