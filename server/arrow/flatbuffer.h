/* Writes the FlatBuffers that head Arrow's messages, front to back.
 *
 * A reference may only point forward, so whatever is written first leaves a slot: a place in the
 * buffer. Writing the thing that it refers to fills the slot in. */
#pragma once

#include "base/bytes.h"

struct flat_writer {
    struct buffer *out;
    size_t start; /* of the FlatBuffer in `out`: the slot of the root table */
};

/* A table's fields are numbered by their position among these. All zeros is an absent field. */
struct flat_field {
    uint8_t size; /* 1, 2, 4 or 8 */
    uint64_t value;
    size_t *slot; /* for a reference: where to note its slot */
};

#define FLAT_NUMBER(bytes, number)                                                                 \
    {                                                                                              \
        .size = (bytes), .value = (uint64_t)(number)                                               \
    }
#define FLAT_REFERENCE(note)                                                                       \
    {                                                                                              \
        .size = 4, .slot = (note)                                                                  \
    }

struct flat_writer flat_begin(struct buffer *out);
/* Pads to a multiple of 8 bytes, and returns the size. */
size_t flat_end(struct flat_writer *writer);

void flat_table(struct flat_writer *writer, size_t slot, const struct flat_field *fields,
                size_t count);
void flat_string(struct flat_writer *writer, size_t slot, struct slice text);
/* A vector of `count` structs whose members are 8 bytes wide. */
void flat_structs(struct flat_writer *writer, size_t slot, struct slice bytes, size_t count);
/* A vector of references. Returns the first slot; each next one is FLAT_SLOT_SIZE further. */
size_t flat_references(struct flat_writer *writer, size_t slot, size_t count);

enum { FLAT_SLOT_SIZE = 4 };
