#!/bin/sh
set -eu
root=$1

mkdir -p "$root/opt/airlock"
cp -R interpreter "$root/opt/airlock/"
chmod -R u=rwX,go=rX "$root/opt/airlock"
chroot "$root" python3 -m compileall -q /opt/airlock

# A fifth of the image would be test suites, and Unicode tables that nothing reads.
for library in matplotlib mpl_toolkits numpy pandas sympy; do
    find "$root/usr/lib/python3/dist-packages/$library" -type d -name tests -prune -exec rm -r {} +
done
rm -r "$root/usr/share/unicode"

# Builds matplotlib's font cache, which would otherwise be done in the guest.
chroot "$root" env -i HOME=/root PATH=/usr/bin python3 -c 'import matplotlib.font_manager'
