#!/bin/sh
# Finishes a new guest's disk.
set -e
mkdir /disk/var/lib/lab-firmware
cd /disk/var/lib/lab-firmware
{
    printf '%s\n' 'HOST_CHAINING_MODE DISABLED(0)' 'HOST_CHAINING_CACHE_DISABLE False(0)'
    seq 0 7 | sed 's/.*/HOST_CHAINING_DESCRIPTORS[&] 10/'
    seq 0 7 | sed 's/.*/HOST_CHAINING_TOTAL_BUFFER_SIZE[&] 19/'
    printf '%s\n' 'SRIOV_EN False(0)' 'LINK_TYPE_P1 ETH(2)' 'LINK_TYPE_P2 ETH(2)'
} | tee default current >next

chown -R 1000:1000 /disk/home/admin

# Under emulation each unit costs a noticeable part of the boot.
cd /disk/etc/systemd/system
rm -rf ./*.wants dbus-org.freedesktop.nm-dispatcher.service
mkdir multi-user.target.wants
ln -s /lib/systemd/system/ssh.service multi-user.target.wants/

for unit in getty.target serial-getty@.service rdma-ndd.service iwpmd.service rdma-load-modules@.service \
    modprobe@.service ldconfig.service systemd-sysusers.service systemd-firstboot.service systemd-pstore.service \
    systemd-journal-catalog-update.service systemd-update-done.service systemd-update-utmp.service \
    systemd-update-utmp-runlevel.service systemd-random-seed.service systemd-binfmt.service \
    systemd-remount-fs.service systemd-tmpfiles-clean.timer proc-sys-fs-binfmt_misc.automount \
    dev-hugepages.mount dev-mqueue.mount sys-kernel-tracing.mount \
    sys-fs-fuse-connections.mount systemd-modules-load.service kmod-static-nodes.service \
    systemd-tmpfiles-setup.service systemd-tmpfiles-setup-dev.service systemd-user-sessions.service \
    systemd-journal-flush.service; do
    ln -sf /dev/null "$unit"
done

# These start on demand.
cd /disk/usr/lib/systemd/system/multi-user.target.wants
rm -f systemd-logind.service dbus.service

find /disk/usr/lib/systemd/system-generators -mindepth 1 ! -name netplan -exec rm {} +
ln -s /lib/systemd/system/multi-user.target /disk/etc/systemd/system/default.target

# So does each udev rule. These are for hardware that a guest lacks, or start the units masked above.
cd /disk/usr/lib/udev/rules.d
rm -f 55-* 6?-* 7[01]-* 73-seat-* 75-probe* 75-rdma-* 78-* 85-hwclock* 9[05]-*

# The parts that were asked for. sshd starts after them, so a guest that takes a login has them running.
cd /disk/etc/systemd/system
if grep -qx docker /parts; then
    ln -s /lib/systemd/system/docker.service multi-user.target.wants/
    sed -i 's/^docker:.*/&admin/' /disk/etc/group /disk/etc/gshadow
fi
if grep -qx frr /parts; then
    ln -s /lib/systemd/system/frr.service multi-user.target.wants/
    sed -i 's/^fabricd=no/fabricd=yes/' /disk/etc/frr/daemons
fi
# Last, as it labels what this boot has written. The image has the other labels.
if grep -qx selinux /parts; then
    sed -i 's/^SELINUX=.*/SELINUX=enforcing/' /disk/etc/selinux/config
    touch /disk/etc/lab-seeded
    mount -t proc proc /disk/proc
    cd /seed
    find etc -type f | sed 's|^|/|' |
        xargs chroot /disk /usr/sbin/setfiles -F /etc/selinux/default/contexts/files/file_contexts \
            /etc/systemd /etc/group /etc/gshadow /etc/frr /etc/selinux/config /etc/lab-seeded \
            /home /usr/local /var/lib/lab-firmware
    umount /disk/proc
fi
