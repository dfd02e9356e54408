/* Accepts connections and gives each to the loop that has the fewest. For the main thread. */
#pragma once

#include "net/address.h"
#include "net/connection.h"
#include "net/tls.h"

struct listeners;

/* `loops` is borrowed, and `tls` adopted. Unless that is NULL, every address that is not plain
 * speaks TLS. */
struct listeners *listeners_new(struct loops *loops, const struct connection_limits *limits,
                                struct tls *tls);

/* `protocol` and `context` are borrowed. Port 0 picks a free port; the log says which. */
bool listeners_add(struct listeners *listeners, const struct address *address,
                   const struct protocol *protocol, void *context, struct status *status);
/* The same for a socket that is listening already, and whose address socket_adopt() gave. Adopts
 * the descriptor. Its path, if it has one, is never removed. */
void listeners_adopt(struct listeners *listeners, int socket, const struct address *address,
                     const struct protocol *protocol, void *context);

/* Handshakes from now on use these files, and no connection is touched. After a failure the old
 * ones stay. TLS cannot be turned on or off this way. */
bool listeners_set_tls(struct listeners *listeners, const struct tls_files *files,
                       struct status *status);
/* They hold for open connections too, but a lower `connections` closes none that is in use. */
void listeners_set_limits(struct listeners *listeners, const struct connection_limits *limits);

/* Stops listening, and has each connection close once the calls that it carries have ended. Does
 * not wait: the drain is over when listeners_connection_count() is 0. */
void listeners_drain(struct listeners *listeners);
/* Any thread. */
size_t listeners_connection_count(const struct listeners *listeners);

/* Stops listening and closes every connection. The loops must still be running. */
void listeners_free(struct listeners *listeners);
