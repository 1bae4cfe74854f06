/* Brings a database up to this version's schema. Internal to store/. */
#pragma once

#include "base/error.h"

/* All or nothing. Refuses a database that a later version has migrated. */
int db_migrate(Error *error);
/* Runs several statements that take no parameters. */
int db_run_script(const char *sql, Error *error);
