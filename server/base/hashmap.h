/* A chained hash table whose nodes live inside the elements. It stores hashes, not keys: the caller
 * walks the nodes that share a hash and compares. Not locked. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct hash_node {
    struct hash_node *next;
    uint64_t hash;
};

/* All zeros is an empty map. */
struct hashmap {
    struct hash_node **buckets;
    size_t bucket_count; /* 0 or a power of two */
    size_t count;
};

uint64_t hash_bytes(const void *data, size_t size);

void hashmap_insert(struct hashmap *map, struct hash_node *node, uint64_t hash);
/* `node` must be in the map. */
void hashmap_remove(struct hashmap *map, struct hash_node *node);
/* The first node with this hash, or NULL. */
struct hash_node *hashmap_first(const struct hashmap *map, uint64_t hash);
/* The next node with the same hash, or NULL. */
struct hash_node *hashmap_next(const struct hash_node *node);
/* Frees the buckets, not the elements, and leaves an empty map. */
void hashmap_clear(struct hashmap *map);
