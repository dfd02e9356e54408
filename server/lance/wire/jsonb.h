/* The binary form of JSON. A container is a header, an entry for each of its parts, and then the
 * parts' bytes. An object has all keys before all values. Numbers are big-endian. */
#pragma once

/* The top three bits of a header, above its count. */
enum { CONTAINER_SCALAR = 1, CONTAINER_OBJECT = 2, CONTAINER_ARRAY = 4, HEADER_SHIFT = 29 };
/* The top four bits of an entry, above its size. */
enum { PART_NULL, PART_STRING, PART_NUMBER, PART_FALSE, PART_TRUE, PART_CONTAINER };
enum { ENTRY_SHIFT = 28, WORD_SIZE = 4 };
/* The first byte of a number. */
enum {
    NUMBER_ZERO = 0x00,
    NUMBER_NAN = 0x10,
    NUMBER_INFINITY = 0x20,
    NUMBER_MINUS_INFINITY = 0x30,
    NUMBER_SIGNED = 0x40,
    NUMBER_UNSIGNED = 0x50,
    NUMBER_FLOAT = 0x60,
};

enum { JSONB_MAX_DEPTH = 512 };
