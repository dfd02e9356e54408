/* Reuses payload buffers. Fresh memory fills many times slower than memory that was used before,
 * and malloc() would keep what one loop freed out of another loop's reach. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/util.h"

#define POOL_MAX_BUFFER (256 * KIB)

struct pool;

/* The pool keeps at most `idle_limit` bytes that nobody uses. */
struct pool *pool_new(uint64_t idle_limit);
void pool_free(struct pool *pool);

/* What a buffer of `size` bytes really takes: at most an eighth and 16 bytes more. */
size_t pool_footprint(size_t size);

/* `size` is from 1 to POOL_MAX_BUFFER, and the caller has budgeted for it. */
uint8_t *pool_take(struct pool *pool, size_t size);
/* `size` is the one that the buffer was taken with. NULL is allowed. */
void pool_give(struct pool *pool, uint8_t *buffer, size_t size);

/* Returns the free parts of the process's heap to the system, and the idle buffers too if none was
 * taken since the call before. One thread at a time. Blocks. */
void pool_tidy(struct pool *pool);
