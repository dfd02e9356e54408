/* A client's socket, and the protocol that is spoken on it. Everything runs on its loop. */
#pragma once

#include "base/loop.h"
#include "net/output.h"

struct connection;

/* About how much a protocol should produce at a time, and a connection sends before it lets the
 * others on its loop have a turn. */
#define CONNECTION_QUANTUM (1 * MIB)

/* Returning false closes the connection. */
struct protocol {
    const char *name; /* for the log */
    /* Returns the state that the other functions get. */
    void *(*open)(struct connection *connection, void *context);
    bool (*receive)(void *state, const uint8_t *data, size_t size);
    /* Adds what there is to send. Called only when the output is empty. */
    bool (*produce)(void *state, struct output *output);
    /* The output is gone, so no payload is used again. Frees the state. */
    void (*close)(void *state);
};

/* The connections of one loop. */
struct connection_set {
    struct list connections;
    atomic_size_t count; /* the caller of connection_open() raises it, and closing lowers it */
};

/* Adopts the non-blocking socket. The connection frees itself when it closes. */
void connection_open(int socket, struct connection_set *set, const struct protocol *protocol,
                     void *context);
void connection_close_all(struct connection_set *set);

/* Stops or resumes the calls to `receive`. A peer that leaves meanwhile is noticed only by writing.
 */
void connection_set_reading(struct connection *connection, bool is_reading);
/* From now on the kernel takes little more than the peer has room for, and not megabytes, so what
 * has been written is a fair measure of what the peer has read. */
void connection_limit_unsent(struct connection *connection);
/* Tells the peer that nothing more will be sent. The output must be empty. */
void connection_end_output(struct connection *connection);
/* True while the peer takes no more. */
bool connection_is_full(const struct connection *connection);
/* Has the connection closed from its loop, soon, whatever is left to send. */
void connection_drop(struct connection *connection);

/* There may be something to send: has `produce` called soon, but never inside this call. */
void connection_wake(struct connection *connection);
