/* A reader of the protobuf wire format that neither allocates nor recurses. Lance's encodings nest
 * without limit, which protobuf-c would follow until the stack ends. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"

/* An absent field is all zeros, which is also protobuf's default. */
struct pb_field {
    uint32_t number;
    uint64_t value;     /* of a varint */
    struct slice bytes; /* of a length-delimited field, borrowed from the message */
};

static inline bool pb_has(struct pb_field field)
{
    return field.number != 0;
}

/* Consumes one varint from the front of `rest`. */
bool pb_take_varint(struct slice *rest, uint64_t *value);

/* Checks the framing of `message` and sets fields[n] to the last field numbered n, for each n below
 * `count`. Other fields are skipped. */
bool pb_unpack(struct slice message, struct pb_field *fields, size_t count);

/* For a message that is one `oneof`: its last field, or an absent one if it is empty. */
bool pb_choice(struct slice message, struct pb_field *choice);

/* For repeated fields of a message that pb_unpack() has accepted. pb_next() consumes `rest` up
 * to and including the next field of that number. */
size_t pb_count(struct slice message, uint32_t number);
bool pb_next(struct slice *rest, uint32_t number, struct slice *bytes);

/* Consumes the next field, whatever its number. `whole` is all of its bytes, to copy it by. */
bool pb_take_any(struct slice *rest, struct pb_field *field, struct slice *whole);

/* Looks `key` up in the map of strings that is field `number`. */
bool pb_map_find(struct slice message, uint32_t number, const char *key, struct slice *value);

/* How many varints a packed field holds. */
size_t pb_packed_count(struct slice packed);

bool pb_equals(struct slice bytes, const char *text);
