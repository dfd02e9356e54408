/* What SIGTERM does before the daemon is taken down. For the main thread. */
#pragma once

#include "app/daemon.h"

/* Turns readiness off, and waits within the shutdown limits for the work that is under way. */
void drain(struct daemon *daemon);
