/* Which of several servers caches which bytes. libblobd routes reads by this and the daemon warms
 * by it, so it stands alone. It is part of the protocol: a change empties every cluster's cache. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    /* Smaller blobs stay with their neighbours, so that a server can still merge their fetches. */
    PLACEMENT_SMALL_BLOB = 1 << 20,
    PLACEMENT_NEIGHBOURS = 32,
    /* Larger ones are dealt out in stripes, so that one huge blob loads every server alike. */
    PLACEMENT_STRIPE = 4 << 20,
};

/* The finalizer of SplitMix64. */
static inline uint64_t placement_mix(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return x ^ x >> 31;
}

/* The key of the byte at `offset` in a blob of `size`. A row's address is the same however the row
 * was named, and in every version until a compaction moves the row. */
static inline uint64_t placement_key(uint64_t row_address, uint64_t size, uint64_t offset)
{
    if (size < PLACEMENT_SMALL_BLOB)
        row_address -= row_address % PLACEMENT_NEIGHBOURS;
    return placement_mix(placement_mix(row_address) + offset / PLACEMENT_STRIPE);
}

/* How many of `length` bytes from `offset` have the key of the first. */
static inline uint64_t placement_run(uint64_t offset, uint64_t length)
{
    uint64_t left = PLACEMENT_STRIPE - offset % PLACEMENT_STRIPE;
    return length < left ? length : left;
}

/* Rendezvous hashing: the position of the server that `key` belongs to. The order of the ids does
 * not matter, and one that joins or leaves moves only its own share. */
static inline size_t placement_owner(uint64_t key, const uint64_t *server_ids, size_t count)
{
    size_t owner = 0;
    uint64_t best = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t weight = placement_mix(key ^ server_ids[i]);
        if (weight > best) {
            best = weight;
            owner = i;
        }
    }
    return owner;
}
