/* The directories that the daemon writes to. */
#pragma once

#include "base/status.h"

/* Like mkdir -p. New directories are private to the user. */
bool make_directories(const char *path, struct status *status);

/* Makes the directory and locks it against other daemons for as long as the returned descriptor is
 * open. -1 on failure. */
int state_dir_lock(const char *path, struct status *status);
