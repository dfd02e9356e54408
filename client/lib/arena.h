/* Memory that is freed in one step. A failure is remembered, so that code which builds something
 * of many parts can check once, at the end. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "blobd.h"

/* All zeros is an empty arena. */
struct arena {
    struct arena_block *blocks; /* the newest first */
    bool failed;
};

/* Uninitialised memory for `count` elements, aligned for any type, or NULL. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
/* NULL for NULL, and on failure. */
void *arena_copy(struct arena *arena, const void *data, size_t count, size_t size);
char *arena_copy_string(struct arena *arena, const char *text);
/* Decodes a message that lives as long as the arena. */
void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                   size_t size, blobd_error *error);
/* Frees everything and leaves an empty arena. */
void arena_clear(struct arena *arena);
