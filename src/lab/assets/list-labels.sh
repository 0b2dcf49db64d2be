#!/bin/sh
# mmdebstrap's last hook: lists each file of the tree at $1 with the label that its SELinux policy gives it.
set -eu
chroot "$1" sh -c 'find / -xdev -path /boot/lab -prune -o -print0 | xargs -0 matchpathcon' >"$1/boot/lab/labels"
