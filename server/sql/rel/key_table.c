#include "sql/rel/key_table.h"

struct entry {
    struct hash_node node;
    size_t key_size;
    uint64_t payload[]; /* and then the key */
};

static uint8_t *key_of(const struct key_table *table, struct entry *entry)
{
    return (uint8_t *)entry->payload + table->payload_size;
}

void key_table_init(struct key_table *table, struct run *run, size_t payload_size)
{
    *table = (struct key_table){run, payload_size, .arena = {.memory = &run->memory}};
}

void key_table_clear(struct key_table *table)
{
    hashmap_clear(&table->_map);
    sql_arena_clear(&table->arena);
    run_recharge(table->run, &table->_charged, 0);
}

void *key_table_find(const struct key_table *table, struct slice key, uint64_t hash)
{
    for (struct hash_node *node = hashmap_first(&table->_map, hash); node != NULL;
         node = hashmap_next(node)) {
        struct entry *entry = CONTAINER_OF(node, struct entry, node);
        if (slice_equals(key, (struct slice){key_of(table, entry), entry->key_size}))
            return entry->payload;
    }
    return NULL;
}

void *key_table_add(struct key_table *table, struct slice key, uint64_t hash)
{
    /* While the map doubles, it has three buckets for each entry. */
    if (!run_recharge(table->run, &table->_charged, (table->_map.count + 1) * 3 * sizeof(void *)))
        return NULL;
    struct entry *entry = sql_arena_alloc(
        &table->arena, sizeof *entry + table->payload_size + key.size, 1, &table->run->status);
    if (entry == NULL)
        return NULL;
    entry->key_size = key.size;
    if (key.size > 0)
        memcpy(key_of(table, entry), key.data, key.size);
    hashmap_insert(&table->_map, &entry->node, hash);
    return memset(entry->payload, 0, table->payload_size);
}
