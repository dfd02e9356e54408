/* A non-blocking stream socket to a server, which tries each of the server's endpoints in turn. */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include "address.h"

struct transport {
    const struct address *address; /* borrowed */
    int fd;
    bool connected;
    struct endpoint endpoints[MAX_ENDPOINTS];
    size_t endpoint_count;
    size_t tried;
};

/* Starts to connect. While not `connected`, wait until `fd` is writable and call
 * transport_continue(). After a failure there is nothing to close. */
bool transport_open(struct transport *transport, const struct address *address, blobd_error *error);
/* May change `fd`. With `timed_out`, gives up on the present endpoint. */
bool transport_continue(struct transport *transport, bool timed_out, blobd_error *error);

/* These return the bytes moved, 0 if they would have to wait, or -1 when the connection is lost. */
ssize_t transport_send(struct transport *transport, const uint8_t *data, size_t size,
                       blobd_error *error);
ssize_t transport_receive(struct transport *transport, struct iovec *parts, size_t count,
                          blobd_error *error);

/* With `hang_up`, ends the connection even if a forked process still holds the descriptor.
 * Without, leaves it to that process undisturbed. */
void transport_close(struct transport *transport, bool hang_up);
