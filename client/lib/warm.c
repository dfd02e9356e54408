/* WarmCache. */
#include "client.h"
#include "common.h"
#include "pin.h"

struct warming {
    struct call call;
    struct arena arena;
    struct pin pin;
    const char *column;
    uint64_t most_bytes; /* that any attempt reached */
    bool (*on_progress)(void *context, const blobd_warm_progress *progress);
    void *context;
};

static bool begin(struct call *call)
{
    struct warming *warming = (struct warming *)call;
    Blobd__V1__WarmCacheRequest request = BLOBD__V1__WARM_CACHE_REQUEST__INIT;
    request.table = &warming->pin.ref;
    request.column = (char *)warming->column;
    return call_set_request(call, &request.base);
}

static bool report(struct warming *warming, const Blobd__V1__WarmCacheResponse *reply)
{
    struct call *call = &warming->call;
    if (call->message_count == 0 &&
        !pin_accept(&warming->pin, &warming->arena, reply->snapshot, &call->error))
        return false;
    if (reply->bytes_done > warming->most_bytes) {
        warming->most_bytes = reply->bytes_done;
        call->faults = 0;
    }
    const blobd_warm_progress progress = {
        .snapshot = &warming->pin.snapshot,
        .rows_done = reply->rows_done,
        .rows_total = reply->rows_total,
        .bytes_done = reply->bytes_done,
        .cache_capacity = reply->cache_capacity,
    };
    return warming->on_progress == NULL || warming->on_progress(warming->context, &progress) ||
           REFUSE(&call->error, BLOBD_CANCELLED, "cancelled by the caller");
}

static bool on_fields(struct call *call, struct span fields, size_t payload_size)
{
    (void)payload_size;
    struct arena scratch = {0};
    const Blobd__V1__WarmCacheResponse *reply =
        arena_unpack(&scratch, &blobd__v1__warm_cache_response__descriptor, fields.data,
                     fields.size, &call->error);
    bool ok = reply != NULL && report((struct warming *)call, reply);
    arena_clear(&scratch);
    return ok;
}

bool blobd_warm_cache(blobd_client *client, const blobd_table_ref *table, const char *column,
                      bool (*on_progress)(void *context, const blobd_warm_progress *progress),
                      void *context, blobd_error *error)
{
    static const struct method method = {
        .path = METHOD_PATH("WarmCache"),
        .begin = begin,
        .on_fields = on_fields,
    };
    if (column == NULL)
        return BAD_ARGUMENT(error, "the column is NULL");
    struct warming warming = {
        .call.method = &method,
        .column = column,
        .on_progress = on_progress,
        .context = context,
    };
    bool ok = pin_init(&warming.pin, &warming.arena, table, error);
    if (ok) {
        client_start(client, &warming.call, client_deadline(client));
        ok = client_wait(&warming.call, error);
    }
    arena_clear(&warming.arena);
    return ok;
}
