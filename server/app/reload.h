/* What SIGHUP does. For the main thread. */
#pragma once

#include "app/daemon.h"

/* Reads the command line's settings again and puts in force those that can change, or none if
 * anything is wrong. `started` is what the daemon began with. The log says what happened. */
void reload(struct daemon *daemon, const struct config *started, int argc, char **argv);
