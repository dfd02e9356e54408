/* Two generations: when the young one has had half of the memory, the old one goes as a whole. */
#include "table/write/seen.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/hashmap.h"

#define CHUNK_SIZE (64 * KIB)

struct chunk {
    struct chunk *next;
    size_t used;
    size_t size;
    _Alignas(uint64_t) uint8_t bytes[];
};

struct name {
    struct hash_node node;
    char text[];
};

/* Has no padding, so that it can be hashed and compared as bytes. */
struct short_key {
    const struct name *name;
    uint64_t offset;
    uint64_t size;
    uint64_t placement;
};

struct entry {
    struct hash_node node;
    struct short_key key;
    struct stored_blob stored;
};

struct generation {
    struct hashmap names;
    struct hashmap entries;
    struct chunk *chunks;
    uint64_t bytes;
};

struct seen {
    uint64_t memory;
    struct generation young;
    struct generation old;
};

static void clear(struct generation *generation)
{
    for (struct chunk *chunk; (chunk = generation->chunks) != NULL; free(chunk))
        generation->chunks = chunk->next;
    hashmap_clear(&generation->names);
    hashmap_clear(&generation->entries);
    generation->bytes = 0;
}

struct seen *seen_new(uint64_t memory)
{
    struct seen *seen = NEW(struct seen);
    seen->memory = memory;
    return seen;
}

void seen_free(struct seen *seen)
{
    if (seen == NULL)
        return;
    clear(&seen->young);
    clear(&seen->old);
    free(seen);
}

/* For something that goes into a map. */
static void *allocate(struct generation *generation, size_t size)
{
    size = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t) * sizeof(uint64_t);
    struct chunk *chunk = generation->chunks;
    if (chunk == NULL || size > chunk->size - chunk->used) {
        size_t room = max_u64(size, CHUNK_SIZE);
        chunk = xmalloc(sizeof *chunk + room);
        *chunk = (struct chunk){.next = generation->chunks, .size = room};
        generation->chunks = chunk;
    }
    generation->bytes += size + 2 * sizeof(struct hash_node *);
    chunk->used += size;
    return chunk->bytes + chunk->used - size;
}

static uint64_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text));
}

/* Its name is NULL if the generation does not have the location. */
static struct short_key shorten(const struct generation *generation, const struct seen_key *key)
{
    struct hash_node *node = hashmap_first(&generation->names, hash_text(key->location));
    while (node != NULL && strcmp(CONTAINER_OF(node, struct name, node)->text, key->location) != 0)
        node = hashmap_next(node);
    return (struct short_key){node != NULL ? CONTAINER_OF(node, struct name, node) : NULL,
                              key->offset, key->size, key->placement};
}

static struct entry *find(const struct generation *generation, struct short_key key)
{
    for (struct hash_node *node = hashmap_first(&generation->entries, hash_bytes(&key, sizeof key));
         node != NULL; node = hashmap_next(node)) {
        struct entry *entry = CONTAINER_OF(node, struct entry, node);
        if (memcmp(&entry->key, &key, sizeof key) == 0)
            return entry;
    }
    return NULL;
}

bool seen_find(const struct seen *seen, const struct seen_key *key, struct stored_blob *stored)
{
    const struct entry *entry = find(&seen->young, shorten(&seen->young, key));
    if (entry == NULL)
        entry = find(&seen->old, shorten(&seen->old, key));
    if (entry != NULL)
        *stored = entry->stored;
    return entry != NULL;
}

void seen_note(struct seen *seen, const struct seen_key *key, const struct stored_blob *stored)
{
    struct generation *young = &seen->young;
    if (young->bytes >= seen->memory / 2) {
        clear(&seen->old);
        seen->old = *young;
        *young = (struct generation){0};
    }
    struct short_key short_key = shorten(young, key);
    if (short_key.name == NULL) {
        size_t size = strlen(key->location) + 1;
        struct name *name = allocate(young, sizeof *name + size);
        memcpy(name->text, key->location, size);
        hashmap_insert(&young->names, &name->node, hash_text(name->text));
        short_key.name = name;
    }
    struct entry *entry = find(young, short_key);
    if (entry == NULL) {
        entry = allocate(young, sizeof *entry);
        entry->key = short_key;
        hashmap_insert(&young->entries, &entry->node, hash_bytes(&short_key, sizeof short_key));
    }
    entry->stored = *stored;
}
