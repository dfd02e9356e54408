#include "base/quota.h"

#include <inttypes.h>

#define SMALL_REQUEST (256 * KIB)

bool quota_charge(struct quota_charge *charge, uint64_t bytes, struct status *status)
{
    struct quota *quota = charge->quota;
    uint64_t total = atomic_load(&charge->bytes) + bytes;
    uint64_t limit = total <= SMALL_REQUEST ? quota->limit : quota->limit / 4 * 3;
    if (bytes > limit || total > limit)
        return FAIL(status, STATUS_RESOURCE_EXHAUSTED,
                    "the request needs more than the %" PRIu64
                    " bytes that limits.request_memory allows it; send smaller batches",
                    limit);
    uint_fast64_t used = atomic_load(&quota->used);
    do {
        if (used + bytes > limit)
            return FAIL(status, STATUS_BUSY,
                        "other requests hold all of limits.request_memory; try again shortly");
    } while (!atomic_compare_exchange_weak(&quota->used, &used, used + bytes));
    atomic_fetch_add(&charge->bytes, bytes);
    return true;
}

void quota_refund(struct quota_charge *charge, uint64_t bytes)
{
    atomic_fetch_sub(&charge->bytes, bytes);
    atomic_fetch_sub(&charge->quota->used, bytes);
}
