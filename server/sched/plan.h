/* The planner: which bytes of one object are already provided for, and which wanted ones go into
 * one fetch. Plain logic: no I/O, no locks, no allocation. */
#pragma once

#include <bsd/sys/tree.h>
#include <stddef.h>
#include <stdint.h>

enum extent_state {
    EXTENT_WANTED,    /* waits for a fetch, which it may share with its neighbours */
    EXTENT_IN_FLIGHT, /* has a fetch of its own: no other may cover these bytes */
    EXTENT_HELD,      /* is in a cache: a fetch may pass over it as over any gap */
};

/* The bytes [start, end). Lives inside whatever holds them. */
struct extent {
    RB_ENTRY(extent) node;
    uint64_t start;
    uint64_t end;
    enum extent_state state;
    const void *owner; /* who waits for it */
};

/* Extents that do not overlap, in order. All zeros is an empty map. */
RB_HEAD(extent_map, extent);

void plan_insert(struct extent_map *map, struct extent *extent);
void plan_remove(struct extent_map *map, struct extent *extent);

/* The first extent that ends after `offset`, or NULL. It covers the offset unless it starts later,
 * in which case the bytes up to its start are a hole. */
struct extent *plan_seek(struct extent_map *map, uint64_t offset);

struct plan_limits {
    uint64_t max_gap;  /* the most unwanted bytes between two extents of a fetch */
    uint64_t max_size; /* of the whole fetch, gaps included */
    /* The most that other owners' extents may add, so that a small read stays quick. */
    uint64_t max_foreign;
    size_t max_extents;
};

/* Chooses the fetch that serves `seed`: the seed, and its wanted neighbours within the limits.
 * Writes them in order to `chosen`, which has room for max_extents, and returns how many. */
size_t plan_fetch(struct extent *seed, const struct plan_limits *limits, struct extent **chosen);
