/* Accepts connections and gives each to the loop that has the fewest. For the main thread. */
#pragma once

#include "net/address.h"
#include "net/connection.h"

struct listeners;

/* `loops` is borrowed. */
struct listeners *listeners_new(struct loops *loops);
/* `protocol` and `context` are borrowed. Port 0 picks a free port; the log says which. */
bool listeners_add(struct listeners *listeners, const struct address *address,
                   const struct protocol *protocol, void *context, struct status *status);
/* Stops listening and closes every connection. The loops must still be running. */
void listeners_free(struct listeners *listeners);
