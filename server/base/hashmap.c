#include "base/hashmap.h"

#include <stdlib.h>
#include <xxhash.h>

#include "base/alloc.h"

uint64_t hash_bytes(const void *data, size_t size)
{
    return XXH3_64bits(data, size);
}

static struct hash_node **bucket_for(const struct hashmap *map, uint64_t hash)
{
    return &map->buckets[hash & (map->bucket_count - 1)];
}

static void link_node(struct hashmap *map, struct hash_node *node)
{
    struct hash_node **bucket = bucket_for(map, node->hash);
    node->next = *bucket;
    *bucket = node;
}

static void grow(struct hashmap *map)
{
    struct hashmap old = *map;
    map->bucket_count = old.bucket_count > 0 ? old.bucket_count * 2 : 16;
    map->buckets = xcalloc(map->bucket_count, sizeof(struct hash_node *));
    for (size_t i = 0; i < old.bucket_count; i++) {
        while (old.buckets[i] != NULL) {
            struct hash_node *node = old.buckets[i];
            old.buckets[i] = node->next;
            link_node(map, node);
        }
    }
    free(old.buckets);
}

void hashmap_insert(struct hashmap *map, struct hash_node *node, uint64_t hash)
{
    if (map->count >= map->bucket_count)
        grow(map);
    node->hash = hash;
    link_node(map, node);
    map->count++;
}

void hashmap_remove(struct hashmap *map, struct hash_node *node)
{
    struct hash_node **at = bucket_for(map, node->hash);
    while (*at != node)
        at = &(*at)->next;
    *at = node->next;
    map->count--;
}

static struct hash_node *skip_to(struct hash_node *node, uint64_t hash)
{
    while (node != NULL && node->hash != hash)
        node = node->next;
    return node;
}

struct hash_node *hashmap_first(const struct hashmap *map, uint64_t hash)
{
    return map->bucket_count > 0 ? skip_to(*bucket_for(map, hash), hash) : NULL;
}

struct hash_node *hashmap_next(const struct hash_node *node)
{
    return skip_to(node->next, node->hash);
}

void hashmap_clear(struct hashmap *map)
{
    free(map->buckets);
    *map = (struct hashmap){0};
}
