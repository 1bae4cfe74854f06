#!/bin/sh
# Unpacks Debian's cloud kernel into out/, without installing it: the ELF kernel, a disk with every
# module, and the few modules that the agent needs before it can read that disk.
set -eu
PATH=$PATH:/usr/sbin:/sbin
umask 022

package=linux-image-6.12-cloud-amd64
boot_modules="virtio_mmio virtio_blk virtio_net virtio-rng crc32c-intel erofs overlay"
vsock_modules="vmw_vsock_virtio_transport"

private_apt() {
    command=$1
    shift
    "$command" -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$PWD/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD/cache" \
        -o APT::Sandbox::User=root -o Acquire::Languages=none -o Acquire::Retries=3 "$@"
}

echo "[1/3] Downloading $package"
mkdir -p lists/partial cache out/boot-modules
sh debian-sources.sh >sources.list
private_apt apt-get -qq --error-on=any update
versioned=$(private_apt apt-cache depends "$package" | awk '/Depends: linux-image/ { print $2; exit }')
private_apt apt-get -qq download "$versioned"
dpkg-deb --extract ./*.deb tree
version=${versioned#linux-image-}
echo "$version" >out/version

echo "[2/3] Unpacking kernel $version"
# The x86 boot protocol says where the compressed kernel lies; its last four bytes are its length.
image=tree/boot/vmlinuz-$version
field() { od -An -t "u$2" -j "$1" -N "$2" "$image" | tr -d ' '; }
start=$((($(field 497 1) + 1) * 512 + $(field 584 4)))
tail -c "+$((start + 1))" "$image" | head -c "$(($(field 588 4) - 4))" | zstd -qd >out/vmlinux

echo "[3/3] Packing its modules"
[ -d tree/lib ] || ln -s usr/lib tree/lib
depmod --basedir tree "$version"
list_modules() {
    for module in $1; do
        modprobe --dirname tree --set-version "$version" --config /dev/null --show-depends "$module"
    done | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r path; do
        name=$(basename "$path" .xz)
        xz --decompress --force --stdout "$path" >"out/boot-modules/$name"
        echo "$name"
    done
}
list_modules "$boot_modules" >out/boot-modules/boot.list
list_modules "$vsock_modules" >out/boot-modules/vsock.list
mkfs.erofs --quiet --all-root out/modules.erofs "tree/lib/modules/$version"
