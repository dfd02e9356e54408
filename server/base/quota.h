/* A bound on the memory that all requests together may hold. Any thread. */
#pragma once

#include <stdint.h>

#include "base/bytes.h"
#include "base/status.h"
#include "base/util.h"

#define QUOTA_SMALL_REQUEST (256 * KIB)

struct quota {
    _Atomic uint64_t limit; /* may be changed at any time */
    atomic_uint_fast64_t used;
    atomic_uint_fast64_t refusals; /* how often STATUS_BUSY has been the answer */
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

/* Appends to a buffer whose capacity the charge pays for. It never grows past `max_size`, which the
 * bytes must fit in. Memory is thus taken as bytes arrive, not on the word of a declared length. */
bool quota_append(struct quota_charge *charge, struct buffer *buffer, const void *data, size_t size,
                  size_t max_size, struct status *status);
