#include "arrow/flat_reader.h"

#include "arrow/flatbuffer.h"
#include "base/util.h"

static uint64_t number_at(struct flat_reader *flat, uint64_t at, size_t width)
{
    uint64_t value = 0;
    if (range_fits(at, width, flat->bytes.size))
        memcpy(&value, flat->bytes.data + at, width);
    else
        flat->broken = true;
    return le64toh(value);
}

static int64_t signed_at(struct flat_reader *flat, uint64_t at, size_t width)
{
    unsigned unused = 64 - 8 * (unsigned)width;
    return (int64_t)(number_at(flat, at, width) << unused) >> unused;
}

static uint64_t follow(struct flat_reader *flat, uint64_t at)
{
    uint64_t distance = number_at(flat, at, FLAT_SLOT_SIZE);
    flat->broken |= distance == 0;
    return distance != 0 ? at + distance : 0;
}

static uint64_t find_field(struct flat_reader *flat, uint64_t table, unsigned field)
{
    if (table == 0)
        return 0;
    uint64_t vtable = table - (uint64_t)signed_at(flat, table, 4);
    uint64_t entry = 4 + 2 * (uint64_t)field;
    uint64_t offset = entry < number_at(flat, vtable, 2) ? number_at(flat, vtable + entry, 2) : 0;
    return offset != 0 ? table + offset : 0;
}

uint64_t flat_root(struct flat_reader *flat)
{
    return follow(flat, 0);
}

int64_t flat_get_number(struct flat_reader *flat, uint64_t table, unsigned field, size_t width,
                        int64_t absent)
{
    uint64_t at = find_field(flat, table, field);
    return at != 0 ? signed_at(flat, at, width) : absent;
}

uint64_t flat_get_table(struct flat_reader *flat, uint64_t table, unsigned field)
{
    uint64_t at = find_field(flat, table, field);
    return at != 0 ? follow(flat, at) : 0;
}

struct slice flat_get_vector(struct flat_reader *flat, uint64_t table, unsigned field, size_t size)
{
    uint64_t at = flat_get_table(flat, table, field);
    if (at == 0)
        return (struct slice){flat->bytes.data, 0};
    uint64_t total = number_at(flat, at, 4) * size;
    if (range_fits(at + 4, total, flat->bytes.size))
        return (struct slice){flat->bytes.data + at + 4, total};
    flat->broken = true;
    return (struct slice){flat->bytes.data, 0};
}

struct flat_tables flat_get_tables(struct flat_reader *flat, uint64_t table, unsigned field)
{
    struct slice slots = flat_get_vector(flat, table, field, FLAT_SLOT_SIZE);
    return (struct flat_tables){(uint64_t)(slots.data - flat->bytes.data),
                                slots.size / FLAT_SLOT_SIZE};
}

uint64_t flat_table_at(struct flat_reader *flat, struct flat_tables tables, size_t index)
{
    return follow(flat, tables.first + index * FLAT_SLOT_SIZE);
}
