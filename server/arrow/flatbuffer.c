#include "arrow/flatbuffer.h"

static void put(struct flat_writer *writer, uint64_t value, size_t size)
{
    uint64_t bytes = htole64(value);
    buffer_append(writer->out, &bytes, size);
}

static void patch(struct flat_writer *writer, size_t at, size_t value, size_t size)
{
    uint64_t bytes = htole64(value);
    memcpy(writer->out->data + at, &bytes, size);
}

/* Pads until what comes `ahead` bytes later is aligned. */
static void align(struct flat_writer *writer, size_t alignment, size_t ahead)
{
    while ((writer->out->size + ahead - writer->start) % alignment != 0)
        put(writer, 0, 1);
}

/* Points the slot at what is written next, which starts with the 32-bit `word`. */
static void begin_object(struct flat_writer *writer, size_t slot, size_t word)
{
    align(writer, 4, 0);
    patch(writer, slot, writer->out->size - slot, FLAT_SLOT_SIZE);
    put(writer, word, 4);
}

struct flat_writer flat_begin(struct buffer *out)
{
    struct flat_writer writer = {out, out->size};
    put(&writer, 0, FLAT_SLOT_SIZE);
    return writer;
}

size_t flat_end(struct flat_writer *writer)
{
    align(writer, 8, 0);
    return writer->out->size - writer->start;
}

void flat_table(struct flat_writer *writer, size_t slot, const struct flat_field *fields,
                size_t count)
{
    /* The vtable: its own size, the table's size, and where in the table each field is. */
    align(writer, 4, 0);
    size_t vtable = writer->out->size;
    put(writer, 2 * (2 + count), 2);
    for (size_t i = 0; i < 1 + count; i++)
        put(writer, 0, 2);

    align(writer, 4, 0);
    size_t table = writer->out->size;
    begin_object(writer, slot, table - vtable);
    for (size_t i = 0; i < count; i++) {
        if (fields[i].size == 0)
            continue;
        align(writer, fields[i].size, 0);
        patch(writer, vtable + 2 * (2 + i), writer->out->size - table, 2);
        if (fields[i].slot != NULL)
            *fields[i].slot = writer->out->size;
        put(writer, fields[i].value, fields[i].size);
    }
    patch(writer, vtable + 2, writer->out->size - table, 2);
}

void flat_string(struct flat_writer *writer, size_t slot, struct slice text)
{
    begin_object(writer, slot, text.size);
    buffer_append(writer->out, text.data, text.size);
    put(writer, 0, 1);
}

void flat_structs(struct flat_writer *writer, size_t slot, struct slice bytes, size_t count)
{
    align(writer, 8, 4);
    begin_object(writer, slot, count);
    buffer_append(writer->out, bytes.data, bytes.size);
}

size_t flat_references(struct flat_writer *writer, size_t slot, size_t count)
{
    begin_object(writer, slot, count);
    size_t first = writer->out->size;
    for (size_t i = 0; i < count; i++)
        put(writer, 0, FLAT_SLOT_SIZE);
    return first;
}
