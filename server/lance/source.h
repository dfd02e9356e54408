/* Where the decoders get a data file's bytes. They ask for what they need and know nothing of
 * storage: the daemon answers through its scheduler, a test or a fuzzer from memory. */
#pragma once

#include "lance/checked.h"

struct lance_extent {
    uint64_t offset;
    uint64_t size;
};

/* Embed it in a struct of your own. */
struct lance_source {
    uint64_t size;
    /* Gets only extents that lie inside the file and are not empty. */
    bool (*read)(struct lance_source *source, struct lance_extent extent, uint8_t *into,
                 struct status *status);
};

/* Returns `size` bytes from `offset` within `buffer`, which the caller frees. Checks that they lie
 * inside the buffer, and the buffer inside the file. */
uint8_t *lance_source_read(struct lance_source *source, struct lance_extent buffer, uint64_t offset,
                           uint64_t size, struct status *status);
