#include "base/quota.h"

#include <inttypes.h>

#include "base/alloc.h"

bool quota_charge(struct quota_charge *charge, uint64_t bytes, struct status *status)
{
    struct quota *quota = charge->quota;
    uint64_t total = atomic_load(&charge->bytes) + bytes;
    uint64_t limit = total <= QUOTA_SMALL_REQUEST ? quota->limit : quota->limit / 4 * 3;
    if (bytes > limit || total > limit)
        return FAIL(status, STATUS_RESOURCE_EXHAUSTED,
                    "the request needs more than the %" PRIu64
                    " bytes that limits.request_memory allows it; send smaller batches",
                    limit);
    uint_fast64_t used = atomic_load(&quota->used);
    do {
        if (used + bytes > limit) {
            atomic_fetch_add(&quota->refusals, 1);
            return FAIL(status, STATUS_BUSY,
                        "other requests hold all of limits.request_memory; try again shortly");
        }
    } while (!atomic_compare_exchange_weak(&quota->used, &used, used + bytes));
    atomic_fetch_add(&charge->bytes, bytes);
    return true;
}

void quota_refund(struct quota_charge *charge, uint64_t bytes)
{
    atomic_fetch_sub(&charge->bytes, bytes);
    atomic_fetch_sub(&charge->quota->used, bytes);
}

bool quota_append(struct quota_charge *charge, struct buffer *buffer, const void *data, size_t size,
                  size_t max_size, struct status *status)
{
    if (size > buffer->capacity - buffer->size) {
        size_t capacity = min_u64(max_u64(buffer->size + size, 2 * buffer->capacity), max_size);
        if (!quota_charge(charge, capacity - buffer->capacity, status))
            return false;
        buffer->data = xreallocarray(buffer->data, capacity, 1);
        buffer->capacity = capacity;
    }
    buffer_append(buffer, data, size);
    return true;
}
