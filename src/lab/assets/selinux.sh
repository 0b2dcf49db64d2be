#!/bin/sh
# mmdebstrap's last hook: finishes the SELinux policy of the tree at $1, and lists each file with the label that it gives.
set -eu
# Debian's policy keeps firewalld from answering root's shell or a service, so that firewall-cmd hangs. Red Hat's does not.
printf '(allow firewalld_t %s (dbus (send_msg)))\n' unconfined_t initrc_t >"$1/tmp/lab.cil"
chroot "$1" semodule --noreload --store default --install /tmp/lab.cil
rm "$1/tmp/lab.cil"
chroot "$1" sh -c 'find / -xdev -path /boot/lab -prune -o -print0 | xargs -0 matchpathcon' >"$1/boot/lab/labels"
