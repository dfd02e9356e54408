/* A hash table from keys to zeroed payloads of one size, which count against the memory limit. */
#pragma once

#include "base/hashmap.h"
#include "sql/rel/run.h"

struct key_table {
    struct run *run;
    size_t payload_size;
    struct sql_arena arena; /* also for whatever should last as long as the entries */
    struct hashmap _map;
    uint64_t _charged;
};

void key_table_init(struct key_table *table, struct run *run, size_t payload_size);
/* Leaves it empty and usable. */
void key_table_clear(struct key_table *table);

/* The payload, or NULL. `hash` is hash_bytes() of the key. */
void *key_table_find(const struct key_table *table, struct slice key, uint64_t hash);
/* Copies a key that is not there yet. */
void *key_table_add(struct key_table *table, struct slice key, uint64_t hash);
