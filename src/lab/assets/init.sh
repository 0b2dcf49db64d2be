#!/bin/busybox sh
# shellcheck shell=dash
# A guest's initramfs: mounts the disk, seeds it once, loads the card's firmware settings and driver, and starts systemd.
# The kernel's command line sets LAB_CARD, the card to model; LAB_CHAINED, if host chaining is on from the start; and LAB_SPARE_ADDRESSES.
set -e
trap '/bin/busybox poweroff -f' EXIT
/bin/busybox --install -s /bin
mkdir -p /dev /sys /disk
mount -t devtmpfs dev /dev
mount -t sysfs sys /sys
for module in /modules/*; do
    insmod "$module"
done
number=$(cat /number)
# MAC=NAME for each port, with commas between.
ports=$(cat /ports)

for port in /sys/class/net/eth*; do
    case $(readlink "$port") in
    */0000:00:03.0/*) ip link set "${port##*/}" name mgmt0 ;;
    *) basename "$(readlink "$port/device")" >/sys/bus/virtio/drivers/virtio_net/unbind ;;
    esac
done
ip link set mgmt0 up
ip address add 10.0.2.15/24 dev mgmt0
ip route add default via 10.0.2.2

mount -t ext4 -o noatime /dev/vda /disk
if [ ! -e /disk/etc/lab-seeded ]; then
    cp -a /seed/. /disk/
    sh /first-boot.sh
    [ -z "$LAB_CHAINED" ] || sed -i '/^HOST_CHAINING_MODE/s/ .*/ BASIC(1)/' /disk/var/lib/lab-firmware/next
    touch /disk/etc/lab-seeded
    sync
fi

cd /disk/var/lib/lab-firmware
[ -e needs-power-cycle ] || cp next current
# The patch panel reads this line from the console.
echo "lab-chaining=$(grep -c '^HOST_CHAINING_MODE BASIC' current);" >/dev/ttyS0
infiniband=$(grep -c '^LINK_TYPE_P1 IB' current || true)
connectx3=0
if [ -e connectx3 ] || [ "$LAB_CARD" = connectx3 ]; then
    connectx3=1
fi
chroot /disk /usr/sbin/modprobe ib_core
insmod /labnic.ko "model=$LAB_CARD" "infiniband=$infiniband" "connectx3=$connectx3" "ports=$ports"
cd /

# Every address takes a slot in its port's GID table, and those of link scope are listed first.
# So the fabric's GID has a different index on each node, whenever the RDMA device is made.
count=0
[ "$infiniband" = 1 ] || [ -z "$LAB_SPARE_ADDRESSES" ] || for port in $(echo "$ports" | tr , ' '); do
    for index in $(seq 2 "$number"); do
        ip address add "198.$((18 + count % 2)).$((number + (count - count % 2) * 8)).$index/32" scope link dev "${port#*=}"
    done
    count=$((count + 1))
done

# Done here, since a systemd unit for each would take longer than the work itself.
chroot /disk /usr/sbin/modprobe -a crc32_generic rdma_rxe rdma_ucm nf_tables
chroot /disk /usr/sbin/nft -f /etc/lab-strict.nft
mount -t configfs configfs /sys/kernel/config
mount -t debugfs debugfs /sys/kernel/debug
# As Secure Boot would, but only now: the card's driver is not signed.
if [ -e /disk/var/lib/lab-firmware/lockdown ]; then
    mount -t securityfs securityfs /sys/kernel/security
    echo integrity >/sys/kernel/security/lockdown
fi

mount -o move /sys /disk/sys
mount -o move /dev /disk/dev
exec switch_root /disk /sbin/init
