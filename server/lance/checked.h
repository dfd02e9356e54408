/* What every parser here shares: its two kinds of refusal, reads that cannot overrun, and memory
 * whose size a file chose. A parser does not know its file's name: the caller adds that. */
#pragma once

#include <stddef.h>

#include "base/bytes.h"
#include "base/status.h"
#include "base/util.h"

/* Expressions that are false, like FAIL(). UNSUPPORTED takes the name of a feature. */
#define DAMAGED(status, ...) FAIL((status), STATUS_DATA_LOSS, "damaged: " __VA_ARGS__)
#define UNSUPPORTED(status, ...)                                                                   \
    FAIL((status), STATUS_UNIMPLEMENTED, "blobd does not read " __VA_ARGS__)

/* Moves the first `size` bytes of `rest` to `front`. False if there are fewer. */
static inline bool slice_take(struct slice *rest, uint64_t size, struct slice *front)
{
    if (size > rest->size)
        return false;
    *front = (struct slice){rest->data, size};
    if (size > 0)
        *rest = (struct slice){rest->data + size, rest->size - size};
    return true;
}

/* False unless the range lies inside `whole`. */
static inline bool slice_part(struct slice whole, uint64_t offset, uint64_t size,
                              struct slice *part)
{
    return slice_take(&whole, offset, part) && slice_take(&whole, size, part);
}

/* A little-endian number of 1 to 8 bytes. */
static inline uint64_t load_le(const uint8_t *at, size_t width)
{
    uint64_t value = 0;
    memcpy(&value, at, width);
    return le64toh(value);
}

/* Consumes such a number from the front of `rest`. */
static inline bool slice_take_le(struct slice *rest, size_t width, uint64_t *value)
{
    struct slice bytes;
    if (!slice_take(rest, width, &bytes))
        return false;
    *value = load_le(bytes.data, width);
    return true;
}

/* No file can ask for more in one piece. It has room for a manifest of millions of fragments. */
#define CHECKED_ALLOCATION_LIMIT GIB

/* Zeroed memory, which the caller frees, or NULL and STATUS_RESOURCE_EXHAUSTED. */
void *checked_alloc(uint64_t count, size_t size, struct status *status);

/* Returns `array`, or a larger one in its place, with room for `count` elements. On failure the
 * caller still owns `array`. */
void *checked_grow(void *array, size_t count, size_t *capacity, size_t size, struct status *status);

/* Many small allocations that end together. All zeros is an empty arena. */
struct arena {
    struct arena_chunk *chunks;
    size_t room;      /* unused bytes in the first chunk */
    size_t footprint; /* of all chunks; at most CHECKED_ALLOCATION_LIMIT */
};

/* Zeroed, and aligned for any of our structs. */
void *arena_alloc(struct arena *arena, uint64_t count, size_t size, struct status *status);
/* A terminated copy. `bytes` must be UTF-8 without a zero byte. */
const char *arena_text(struct arena *arena, struct slice bytes, struct status *status);
void arena_clear(struct arena *arena);
