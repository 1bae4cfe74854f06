#!/bin/sh
set -eu
root=$1

chroot "$root" useradd --create-home --shell /bin/bash --uid 1000 --user-group --groups sudo user
printf 'user ALL=(ALL:ALL) NOPASSWD: ALL\nDefaults !fqdn\n' >"$root/etc/sudoers.d/user"
chmod 440 "$root/etc/sudoers.d/user"

# The sandbox is the virtual environment, so pip may install straight into it.
printf '[global]\nbreak-system-packages = true\nroot-user-action = ignore\n' >"$root/etc/pip.conf"
