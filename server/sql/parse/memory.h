/* The memory of one query: a limit, and arenas that count against it. One thread at a time. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

struct sql_memory {
    uint64_t limit;
    uint64_t used;
    /* Fails if the query has to stop. May be NULL. It is here because all of a query has this. */
    bool (*may_continue)(struct sql_memory *memory, struct status *status);
    uint64_t _work;
};

/* Counts work, in bytes looked at, and now and then asks whether to go on. For the loops within one
 * row whose length is not bounded by the memory that they take. */
static inline bool sql_work(struct sql_memory *memory, uint64_t bytes, struct status *status)
{
    memory->_work += bytes;
    if (memory->_work < 1 << 20)
        return true;
    if (memory->may_continue != NULL && !memory->may_continue(memory, status))
        return false;
    memory->_work = 0;
    return true;
}

/* Call before allocating. Fails with STATUS_RESOURCE_EXHAUSTED. */
bool sql_memory_charge(struct sql_memory *memory, uint64_t bytes, struct status *status);
/* Fails as a charge would, but charges nothing. */
bool sql_memory_fits(const struct sql_memory *memory, uint64_t bytes, struct status *status);
void sql_memory_refund(struct sql_memory *memory, uint64_t bytes);

/* Allocations that are freed together. Start with `{.memory = memory}`. */
struct sql_arena {
    struct sql_memory *memory;
    struct sql_chunk *_chunks; /* newest first */
    uint8_t *_next;
    size_t _left;
};

/* Uninitialized, aligned for any type, and not NULL when the size is 0. The product may overflow.
 */
void *sql_arena_alloc(struct sql_arena *arena, uint64_t count, size_t size, struct status *status);
/* Zeroed memory whose size our own code chose or has bounded. It is charged but never refused: the
 * next request that can fail pays for any excess. */
__attribute__((returns_nonnull)) void *sql_arena_zeroed(struct sql_arena *arena, size_t size);
/* A terminated copy, on the terms of sql_arena_zeroed(). */
char *sql_arena_text(struct sql_arena *arena, const void *text, size_t length);
/* Ends the life of every allocation, and keeps a little memory for the next ones. Cheap. */
void sql_arena_reset(struct sql_arena *arena);
/* Frees everything. The arena can be used again. */
void sql_arena_clear(struct sql_arena *arena);

#define SQL_NEW(arena, type) ((type *)sql_arena_zeroed((arena), sizeof(type)))
#define SQL_NEW_ARRAY(arena, type, count)                                                          \
    ((type *)sql_arena_zeroed((arena), (count) * sizeof(type[1])))
