#include "lance/pb.h"

#include "lance/checked.h"
#include "lance/wire/field.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

bool pb_take_varint(struct slice *rest, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && rest->size > 0; shift += 7) {
        uint8_t byte = *rest->data++;
        rest->size--;
        *value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            return shift < 63 || byte <= 1;
    }
    return false;
}

static bool take_field(struct slice *rest, struct pb_field *field)
{
    uint64_t tag;
    if (!pb_take_varint(rest, &tag) || tag >> 3 == 0 || tag > UINT32_MAX)
        return false;
    *field = (struct pb_field){.number = (uint32_t)(tag >> 3)};

    uint64_t size;
    struct slice fixed;
    switch (tag & 7) {
    case WIRE_VARINT:
        return pb_take_varint(rest, &field->value);
    case WIRE_BYTES:
        return pb_take_varint(rest, &size) && slice_take(rest, size, &field->bytes);
    case WIRE_FIXED64:
        return slice_take(rest, 8, &fixed);
    case WIRE_FIXED32:
        return slice_take(rest, 4, &fixed);
    default:
        return false;
    }
}

bool pb_unpack(struct slice message, struct pb_field *fields, size_t count)
{
    memset(fields, 0, count * sizeof *fields);
    while (message.size > 0) {
        struct pb_field field;
        if (!take_field(&message, &field))
            return false;
        if (field.number < count)
            fields[field.number] = field;
    }
    return true;
}

bool pb_choice(struct slice message, struct pb_field *choice)
{
    *choice = (struct pb_field){0};
    while (message.size > 0) {
        if (!take_field(&message, choice))
            return false;
    }
    return true;
}

size_t pb_count(struct slice message, uint32_t number)
{
    size_t count = 0;
    for (struct slice bytes; pb_next(&message, number, &bytes);)
        count++;
    return count;
}

bool pb_next(struct slice *rest, uint32_t number, struct slice *bytes)
{
    for (struct pb_field field; take_field(rest, &field);) {
        if (field.number == number) {
            *bytes = field.bytes;
            return true;
        }
    }
    return false;
}

bool pb_take_any(struct slice *rest, struct pb_field *field, struct slice *whole)
{
    *whole = *rest;
    if (!take_field(rest, field))
        return false;
    whole->size -= rest->size;
    return true;
}

bool pb_map_find(struct slice message, uint32_t number, const char *key, struct slice *value)
{
    for (struct slice bytes; pb_next(&message, number, &bytes);) {
        struct pb_field in[ENTRY_END];
        if (pb_unpack(bytes, in, ENTRY_END) && pb_equals(in[ENTRY_KEY].bytes, key)) {
            *value = in[ENTRY_VALUE].bytes;
            return true;
        }
    }
    return false;
}

size_t pb_packed_count(struct slice packed)
{
    size_t count = 0;
    for (size_t i = 0; i < packed.size; i++)
        count += packed.data[i] < 0x80;
    return count;
}

bool pb_equals(struct slice bytes, const char *text)
{
    return bytes.size == strlen(text) &&
           (bytes.size == 0 || memcmp(bytes.data, text, bytes.size) == 0);
}
