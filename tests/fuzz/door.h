/* A whole daemon inside the fuzzing process, with a Unix socket for each door. The database "main"
 * is tests/data, read-only. */
#pragma once

#include "input.h"

enum door { DOOR_GRPC, DOOR_HTTP };

/* A longer reply is abandoned. */
#define DOOR_MOST_REPLY MIB

/* Sends `request` on a new connection, and gathers the reply until the daemon closes or `is_whole`
 * says so. Without `is_whole`, the end of the request is also the end of our side of the stream.
 * The caller clears the reply. The first call starts the daemon. */
struct buffer door_exchange(enum door door, struct slice request,
                            bool (*is_whole)(struct slice reply));
