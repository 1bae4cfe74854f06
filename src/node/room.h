/* What the host has left of its memory and disk. */
#pragma once

#include "base/error.h"
#include "image/shape.h"

#include <stdint.h>

int64_t room_memory_total_mib(void);
int64_t room_disk_free_mib(const char *folder);
/* AIRLOCK_DISK_RESERVE_MIB, or its default. */
int room_disk_reserve(int64_t *ret_mib, Error *error);
/* -ENOMEM unless free memory could hold all of the guest's, and `folder` has more than its reserve.
 */
int room_check(const char *folder, int64_t disk_reserve_mib, const Shape *shape, Error *error);
