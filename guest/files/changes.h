/* Turns inotify's records about a directory or tree into the events of wire/files.h. */
#pragma once

#include "guest/files/request.h"

typedef struct Changes Changes;

/* These three wait for a worker. Only one task at a time may use the same Changes. */
int changes_open(const FileRequest *request, Changes **ret);
/* Appends what has happened to `events`. Past FILE_EVENTS_MAX there is one overflow instead. */
void changes_gather(Changes *changes, json_t *events);
void changes_close(Changes *changes);
DEFINE_CLEANUP(Changes, changes_close)

/* Until there is something to gather: 0 or -ECANCELED. */
int changes_wait(const Changes *changes);
