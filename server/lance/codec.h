/* How files of version 2.1 and later compress values of a fixed width. */
#pragma once

#include "lance/checked.h"

enum lance_packing {
    LANCE_PACKING_FLAT,
    LANCE_PACKING_SPLIT,       /* byte 0 of every value, then byte 1, and so on */
    LANCE_PACKING_INLINE_BITS, /* groups of 1024 values, each group with its own bit width */
    LANCE_PACKING_FIXED_BITS,  /* the same with one bit width for all */
    LANCE_PACKING_RUNS,        /* a buffer of values and a buffer of run lengths */
};

enum lance_compression { LANCE_UNCOMPRESSED, LANCE_LZ4, LANCE_ZSTD };

enum { LANCE_MAX_WIDTH = 16, LANCE_MAX_CODEC_BUFFERS = 2 };

struct lance_codec {
    enum lance_compression compression; /* of the first buffer, after packing */
    enum lance_packing packing;
    uint8_t width;       /* of a decoded value, in bytes */
    uint8_t packed_bits; /* with LANCE_PACKING_FIXED_BITS */
    uint8_t run_width;   /* of a run length, with LANCE_PACKING_RUNS */
};

/* Reads a CompressiveEncoding message. */
bool lance_codec_parse(struct slice message, struct lance_codec *codec, struct status *status);

size_t lance_codec_buffer_count(const struct lance_codec *codec);

/* Writes `count` little-endian values to `into`, from lance_codec_buffer_count() buffers. */
bool lance_codec_decode(const struct lance_codec *codec, const struct slice *buffers, size_t count,
                        uint8_t *into, struct status *status);
