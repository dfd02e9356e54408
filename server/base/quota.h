/* A bound on the memory that all requests together may hold. Any thread. */
#pragma once

#include <stdint.h>

#include "base/status.h"
#include "base/util.h"

struct quota {
    uint64_t limit;
    atomic_uint_fast64_t used;
};

/* What one request holds of a quota. */
struct quota_charge {
    struct quota *quota;
    atomic_uint_fast64_t bytes;
};

/* Adds to the charge before the memory is allocated. Large requests may fill three quarters of the
 * quota; the rest is kept for small ones. Fails with STATUS_RESOURCE_EXHAUSTED if the request could
 * never fit, and with STATUS_BUSY if it may later. */
bool quota_charge(struct quota_charge *charge, uint64_t bytes, struct status *status);
void quota_refund(struct quota_charge *charge, uint64_t bytes);
