/* Snapshots, which E2B's clients use in a template's place. */
#pragma once

#include "control/snapshot.h"

typedef int SnapshotFinder(const Caller *caller, const char *reference, Snapshot **ret,
                           Error *error);

/* By its "snapshotID", or its name. */
SnapshotFinder rest_find_snapshot;
/* As that, but a name with no tag also finds the newest that has one. */
SnapshotFinder rest_find_snapshot_of_any_tag;
/* Follows a template's look-up that gave `result`, which stands unless it found nothing and `find`
 * then finds something or fails. */
int rest_fall_back_to_snapshot(int result, SnapshotFinder *find, const Caller *caller,
                               const char *reference, Snapshot **ret, Error *error);
