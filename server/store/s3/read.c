/* Ranged GETs, and HEAD. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "store/s3/request.h"

struct ranged_get {
    struct s3_request request;
    struct object_read *read;
    const struct read_part *part; /* where the next byte goes */
    size_t filled;                /* of that part */
};

static struct ranged_get *get_of(struct s3_request *request)
{
    return CONTAINER_OF(request, struct ranged_get, request);
}

static bool confirm(struct object *object, const struct s3_reply *reply, uint64_t size,
                    struct status *status)
{
    if (reply->tag[0] == '\0')
        return FAIL(status, STATUS_FAILED_PRECONDITION,
                    "the reply has no strong ETag, so a change of the object would go unnoticed");
    struct object_identity seen = {.size = size};
    memcpy(seen.tag, reply->tag, sizeof seen.tag);
    /* Worded anew because the request puts the location in front. */
    return object_confirm(object, &seen, status) ||
           FAIL(status, STATUS_UNAVAILABLE, "the object changed while it was being read");
}

static void prepare_get(struct s3_request *request, struct s3_conditions *conditions)
{
    const struct object_read *read = get_of(request)->read;
    snprintf(conditions->range, sizeof conditions->range, "bytes=%" PRIu64 "-%" PRIu64,
             read->offset + request->received, read->offset + request->size - 1);
    const struct object_identity *identity = object_identity(read->object);
    if (identity != NULL)
        snprintf(conditions->if_match, sizeof conditions->if_match, "\"%s\"", identity->tag);
}

static enum s3_verdict check_get(struct s3_request *request, const struct s3_reply *reply,
                                 uint64_t start, struct status *status)
{
    const struct object_read *read = get_of(request)->read;
    uint64_t end = read->offset + request->size;
    if (reply->status != 206) {
        status_set(status, STATUS_UNAVAILABLE, "the server ignored the range (HTTP %u)",
                   reply->status);
        return S3_RETRY;
    }
    if (!reply->has_range || reply->first != read->offset + start ||
        reply->last + 1 != min_u64(end, reply->total) ||
        (reply->has_length && reply->length != reply->last + 1 - reply->first)) {
        status_set(status, STATUS_UNAVAILABLE, "the server answered with the wrong Content-Range");
        return S3_RETRY;
    }
    /* This also holds to one version the attempts that were sent before it was known. */
    if (!confirm(read->object, reply, reply->total, status))
        return S3_GIVE_UP;
    if (reply->total < end) {
        status_set(status, STATUS_DATA_LOSS,
                   "the object ends at byte %" PRIu64 ", but was to be read up to %" PRIu64,
                   reply->total, end);
        return S3_GIVE_UP;
    }
    return S3_GOOD;
}

static void scatter(struct s3_request *request, struct slice bytes)
{
    struct ranged_get *get = get_of(request);
    while (bytes.size > 0) {
        size_t size = min_u64(bytes.size, get->part->size - get->filled);
        if (get->part->data != NULL)
            memcpy(get->part->data + get->filled, bytes.data, size);
        bytes = (struct slice){bytes.data + size, bytes.size - size};
        get->filled += size;
        if (get->filled == get->part->size) {
            get->part++;
            get->filled = 0;
        }
    }
}

static void finish_get(struct s3_request *request)
{
    struct ranged_get *get = get_of(request);
    struct object_read *read = get->read;
    if (read->status.code == STATUS_NOT_FOUND ||
        (read->status.code != STATUS_OK && request->reply.status == 412))
        object_mark_stale(read->object);
    s3_request_clear(request);
    free(get);
    read->backend_state = NULL;
    read->done(read);
}

void s3_read_start(struct store *store, struct object_read *read)
{
    static const struct s3_operation GET = {
        .method = HTTP_METHOD_GET,
        .metric = METRIC_S3_GETS,
        .pace = S3_PACE_OBJECT,
        .prepare = prepare_get,
        .check = check_get,
        .receive = scatter,
    };
    struct s3_client *client = s3_client_of(store);
    struct ranged_get *get = NEW(struct ranged_get);
    get->read = read;
    get->part = read->parts;
    read->backend_state = get;

    struct s3_request *request = &get->request;
    s3_request_init(request, client, &GET, read->object->location, "", &read->status);
    for (size_t i = 0; i < read->part_count; i++)
        request->size += read->parts[i].size;
    s3_request_start(request, finish_get);
    /* Servers parse a range as signed numbers, and ignore one that they cannot parse. */
    if (!range_fits(read->offset, request->size, INT64_MAX))
        s3_request_cancel(request, STATUS_DATA_LOSS, "no object is as long as this read needs");
}

void s3_read_cancel(struct store *store, struct object_read *read)
{
    (void)store;
    struct ranged_get *get = read->backend_state;
    s3_request_cancel(&get->request, STATUS_CANCELLED, "the read was cancelled");
}

bool s3_stat(struct store *store, struct object *object, struct status *status)
{
    static const struct s3_operation HEAD = {
        .method = HTTP_METHOD_HEAD,
        .metric = METRIC_S3_HEADS,
        .pace = S3_PACE_OBJECT,
    };
    struct s3_request request;
    s3_request_init(&request, s3_client_of(store), &HEAD, object->location, "", status);
    bool answered = s3_request_await(&request);
    s3_request_clear(&request);
    const struct s3_reply *reply = &request.reply;

    /* A refused HEAD has no body to tell a missing key from a missing bucket, or a wrong secret
     * from a wrong clock. A GET is refused for the same reason, and says it. */
    if (!answered && reply->status != 0) {
        uint8_t byte;
        return object_read_blocking(object, 0, 1, &byte, status);
    }
    if (!answered)
        return false;
    if (!reply->has_length)
        status_set(status, STATUS_FAILED_PRECONDITION, "the reply to HEAD has no Content-Length");
    else if (confirm(object, reply, reply->length, status))
        return true;
    status_prefix(status, "%s", object->location);
    return false;
}
