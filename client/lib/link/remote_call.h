/* One gRPC call, from its first attempt to its last. No I/O: the client decides when an attempt
 * starts, a connection carries it, and the call's method gives the messages their meaning.
 *
 *     WAITING --begin_attempt--> SENT --end_attempt--> DONE
 *        ^-------------------------'  (a passing fault)
 *
 * Every request is harmless to send twice, so an attempt may be repeated unless its method says
 * otherwise. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <sys/queue.h>

#include "blobd.h"
#include "link/decoder.h"
#include "link/memory.h"

#define METHOD_PATH(name) "/blobd.v1.BlobService/" name

struct remote_call;

/* A function that returns false has filled in the call's error, and the call ends with it. */
struct method {
    const char *path;
    uint32_t payload_field; /* see decoder.h */
    /* Starts an attempt: hands its request to remote_call_set_request(). */
    bool (*begin)(struct remote_call *call);
    /* Borrows the fields of a message, which `payload_size` bytes will follow. */
    bool (*on_fields)(struct remote_call *call, struct span fields, size_t payload_size);
    /* With a payload field only: takes a piece. */
    bool (*on_payload)(struct remote_call *call, struct span payload);
    /* Optional. Where the next piece belongs (NULL: nowhere). May lower its `*size`. */
    uint8_t *(*destination)(struct remote_call *call, size_t *size);
    /* Optional. The server has said OK. */
    bool (*finish)(struct remote_call *call);
    /* Optional. The server has refused, as the call's error says. True if the request has been
     * amended for that, and is to be sent again at once. */
    bool (*amend)(struct remote_call *call);

    /* In place of all those: the call sends nothing itself, but leads others. Runs at its start and
     * after any of them has ended. False ends the call, with its error if it holds one. */
    bool (*lead)(struct remote_call *call);
};

/* Which server a call goes to. All zeros is any that is up. */
struct route {
    uint64_t server; /* the id of the one to try first, or 0; then of the one last tried */
    uint64_t key;    /* chooses among the rest; 0 is the process's own key */
    enum {
        ROUTE_FREE,
        ROUTE_FREE_UNTIL_SENT, /* fixed as soon as a server may have seen the request */
        ROUTE_FIXED,
    } hold;
    bool is_hasty; /* no retries */
};

/* What the head and the trailers of one attempt's reply said. */
struct verdict {
    uint64_t http_status;
    uint64_t grpc_status; /* NEVER if absent */
    uint64_t pushback_ms; /* NEVER if absent */
    bool retry_forbidden;
};

/* The first member of its owner, which sets `method`, perhaps `route`, `leader` and
 * `welcomes_memory`, and zeroes the rest. */
struct remote_call {
    const struct method *method;
    enum { CALL_WAITING, CALL_SENT, CALL_DONE } state;
    blobd_error error; /* the outcome once DONE */
    struct route route;
    struct remote_call *leader; /* is not DONE before this call is */
    bool welcomes_memory; /* the reply may come in shared memory; the method may withdraw that */

    /* The client's. */
    blobd_client *client;           /* not to be used once DONE */
    struct remote_call_list *calls; /* holds the call until it is DONE */
    TAILQ_ENTRY(remote_call) link;
    uint64_t deadline;
    uint64_t retry_time_ms;
    bool *has_heard; /* to be set when the call advances */
    bool awaits_lookup;

    /* Between attempts. */
    uint64_t retry_at;
    uint64_t give_up_at;
    unsigned faults; /* since the call last advanced; the method resets it */
    size_t other_servers;
    size_t moves; /* to another server, which takes no pause and no retry time */
    bool blames_server;
    bool was_resent;
    bool last_attempt; /* set by a method that could not take its reply a second time */

    /* The present attempt. */
    struct connection *connection;
    TAILQ_ENTRY(remote_call) stream_link;
    int32_t stream_id;
    bool has_missed_memory;
    uint8_t *request; /* with its gRPC prefix */
    size_t request_size;
    size_t request_sent;
    size_t message_count; /* received before the one at hand */
    struct decoder decoder;
    struct verdict verdict;
    struct memories *memories; /* the connection's, if the attempt has asked for shared memory */
    blobd_memory *memory; /* a reference to the buffer that it or its reply has named, or NULL */
};

TAILQ_HEAD(remote_call_list, remote_call);

bool remote_call_set_request(struct remote_call *call, const ProtobufCMessage *request);

/* False, with the error filled in, if there is no request to send. */
bool remote_call_begin_attempt(struct remote_call *call);
void remote_call_on_header(struct remote_call *call, struct span name, struct span value);
/* False, with the error filled in, if the call must end. */
bool remote_call_on_body(struct remote_call *call, struct span body);
/* For a method, whose reply has named a stretch of a buffer of shared memory: makes that buffer the
 * call's `memory`, with what it has of the stretch up to date. */
bool remote_call_accept_memory(struct remote_call *call, uint64_t id, uint64_t offset,
                               uint64_t size);
/* Where up to `*size` of the body's next bytes may be received in place, or NULL. */
uint8_t *remote_call_destination(struct remote_call *call, size_t *size);

/* These take a call that is on no connection. */

/* The server has ended its reply. */
void remote_call_end_attempt(struct remote_call *call);
/* remote_call_on_body() has failed. */
void remote_call_refuse_reply(struct remote_call *call);
/* The attempt was lost on the way, as the call's error says. */
void remote_call_retry(struct remote_call *call);
/* The server did not look at the attempt. The first time, that is no fault. */
void remote_call_resend(struct remote_call *call);
/* There is no connection, for a reason that may pass or, as with a wrong certificate, will not. */
void remote_call_lose(struct remote_call *call, const blobd_error *reason);
/* Ends the call with the error that it holds. */
void remote_call_end(struct remote_call *call);
