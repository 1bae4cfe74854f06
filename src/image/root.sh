#!/bin/sh
# Makes out/root.erofs from Debian's packages. Each argument is a folder in templates/, applied in order.
set -eu
PATH=$PATH:/usr/sbin:/sbin
umask 022

packages=$(for folder; do sed 's/#.*//' "templates/$folder/packages.txt"; done | xargs | tr ' ' ,)
hooks=$(for folder; do printf '(cd "templates/%s" && sh ./customize.sh "%s") && ' "$folder" "\$1"; done)

echo "[1/2] Installing Debian's packages"
sh debian-sources.sh >sources.list
# shellcheck disable=SC2016 # mmdebstrap's hooks expand $1
mmdebstrap --mode=unshare --variant=apt --include="$packages" \
    --aptopt='Acquire::Retries "3"' \
    --dpkgopt='force-unsafe-io' \
    --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' \
    --dpkgopt='path-exclude=/usr/share/doc/*' \
    --dpkgopt='path-include=/usr/share/doc/*/copyright' \
    --customize-hook="${hooks}true" \
    bookworm "$PWD/tree" sources.list

# Nothing of this host stays in the image: a mirror's address may hold a password.
cat >tree/etc/apt/sources.list <<EOF
deb http://deb.debian.org/debian bookworm main
deb http://deb.debian.org/debian-security bookworm-security main
EOF
rm -f tree/etc/apt/sources.list.d/* tree/etc/hostname tree/etc/resolv.conf
find tree/var/log -type f -delete

echo "[2/2] Packing the root image"
mkdir -p out
mkfs.erofs --quiet out/root.erofs tree
