/* A saved guest: a folder with manifest.json, "state", and flat "memory" and "disk" files. One
 * saved from a clone has "memory.delta" and "disk.delta" instead, until it is flattened. */
#pragma once

#include "vmm/vmm.h"

#define SNAPSHOT_FORMAT 1

/* What a snapshot can only be restored on: driver, accelerator, VMM version, machine version, CPU
 * features and kernel. A new object. */
json_t *snapshot_platform(const Vmm *vmm, const char *kernel_digest);

/* Reads the manifest: {"format", "platform", "shape", "key"}. One that does not fit `platform` is
 * refused with -ENOTRECOVERABLE, naming the difference. The folder is never changed. */
int snapshot_open(const char *folder, json_t *platform, json_t **ret, Error *error);

/* For a booted, paused guest whose memory and disk already lie in `folder`. Ends the VMM, since it
 * could still write them, and makes them read-only. */
int snapshot_save_base(Vm *vm, const char *folder, json_t *platform, const char *key, Error *error);
/* For a paused clone of `parent`, which can go on running. `folder` must not exist. */
int snapshot_save_difference(Vm *vm, const char *disk, const char *parent, const char *folder,
                             json_t *platform, Error *error);
/* Merges the differences with the parent's files, once, so that all children share the result. */
int snapshot_flatten(const char *folder, const char *parent, Error *error);
