/* Reads FlatBuffers that nobody has vouched for. A place is an offset into the bytes, and 0 stands
 * for something absent. A read outside the bytes gives 0 and sets `broken`, so a chain of reads
 * needs one check at its end. */
#pragma once

#include "base/bytes.h"

struct flat_reader {
    struct slice bytes;
    bool broken;
};

uint64_t flat_root(struct flat_reader *flat);

/* The fields of a table, by their numbers. A table that is absent has none. */

/* `absent` is the field's default. */
int64_t flat_get_number(struct flat_reader *flat, uint64_t table, unsigned field, size_t width,
                        int64_t absent);
uint64_t flat_get_table(struct flat_reader *flat, uint64_t table, unsigned field);
/* The elements of a vector, which have `size` bytes each, or the bytes of a string. */
struct slice flat_get_vector(struct flat_reader *flat, uint64_t table, unsigned field, size_t size);

struct flat_tables {
    uint64_t first;
    size_t count;
};

struct flat_tables flat_get_tables(struct flat_reader *flat, uint64_t table, unsigned field);
uint64_t flat_table_at(struct flat_reader *flat, struct flat_tables tables, size_t index);
