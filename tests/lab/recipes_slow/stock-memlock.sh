#!/bin/sh
# Gives new logins systemd's stock limit of 8 MiB of locked memory, which /etc/security/limits.conf and limits.d can then raise.
set -eu
rm -f /etc/security/limits.d/lab.conf
# Debian 12's pam_limits would start from init's own limit, which is higher. A later line overrides this one.
sed -i '1i * - memlock 8192' /etc/security/limits.conf
# Without the rest of Debian's stack, which takes seconds under emulation.
printf '%s\n' 'auth required pam_permit.so' 'account required pam_permit.so' 'session required pam_limits.so' >/etc/pam.d/sshd
sed -i 's/^UsePAM no/UsePAM yes/' /etc/ssh/sshd_config
systemctl restart ssh
