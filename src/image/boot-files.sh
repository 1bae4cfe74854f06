#!/bin/sh
# Makes what a guest needs to boot besides the images: an initramfs around ./init, and an empty
# scratch disk. $1 is the kernel's folder and $2 the disk's size in MiB.
set -eu
PATH=$PATH:/usr/sbin:/sbin
umask 022

cp -r "$1/boot-modules" boot-modules
chmod 755 init
find init boot-modules | cpio --quiet --create --format=newc --owner=0:0 >initramfs
rm -rf init boot-modules

# No journal and no tables written ahead: every sandbox starts from a copy of this file.
truncate --size="$2M" disk
mke2fs -q -t ext4 -b 4096 -I 256 -i 16384 -m 0 -O ^has_journal,^resize_inode,sparse_super2 \
    -E lazy_itable_init=1,nodiscard,num_backup_sb=0 disk
