#!/bin/sh
set -eu
root=$1

mkdir -p "$root/opt/airlock"
cp -R interpreter "$root/opt/airlock/"
chmod -R u=rwX,go=rX "$root/opt/airlock"
chroot "$root" python3 -m compileall -q /opt/airlock

# Builds matplotlib's font cache, which would otherwise be done in the guest.
chroot "$root" env -i HOME=/root PATH=/usr/bin python3 -c 'import matplotlib.font_manager'
