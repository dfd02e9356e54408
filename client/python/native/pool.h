/* Memory for payload, kept for reuse: fresh pages fill several times slower than used ones.
 * Any thread, with or without the GIL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct block {
    void *data;
    size_t capacity;
};

/* Makes the pool safe across fork(). Call once. */
bool pool_init(void);

/* At least `size` bytes, aligned as Arrow likes. `data` is NULL if there is no memory. */
struct block pool_take(size_t size);
/* Makes room for `size` bytes and keeps the first `used`. On failure the block is as it was. */
bool pool_grow(struct block *block, size_t used, size_t size);
/* `block.data` may be NULL. */
void pool_give_back(struct block block);
