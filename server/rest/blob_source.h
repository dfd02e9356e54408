/* The way from a batch of blob requests to a reply's payload, for the routes that send blobs. */
#pragma once

#include "rest/exchange.h"

/* Lives in a route's state, which is its exchange's handler. All zeros at first. */
struct blob_source {
    struct exchange *exchange;
    struct batch *batch;
    struct reader *reader;
    struct payload payload;
    bool has_succeeded;
};

/* Starts resolving. The route's `proceed` then waits for blob_source_batch(). */
void blob_source_start(struct blob_source *source, struct exchange *exchange,
                       const struct batch_request *request);
/* NULL until the batch is resolved, and if it has failed, which this tells the client. */
const struct batch_result *blob_source_batch(struct blob_source *source);

/* Starts reading. Borrows `ranges`: the batch's result, or a narrower copy of it. */
void blob_source_read(struct blob_source *source, const struct batch_result *ranges);
/* The same, but fetches little more than the client really takes. */
void blob_source_read_slowly(struct blob_source *source, const struct batch_result *ranges);
/* False until there are bytes to send or none are left, and if reading has failed, which this tells
 * the client. `*ready` is how many to send now. */
bool blob_source_poll(struct blob_source *source, uint64_t *ready);
/* Whether the reply may end: all bytes are queued, and none can still turn out to be wrong. */
bool blob_source_is_spent(const struct blob_source *source);
/* Ends the reply. */
void blob_source_succeed(struct blob_source *source);

/* For the handler's functions of the same names. */
void blob_source_stop(struct blob_source *source);
void blob_source_destroy(struct blob_source *source);
