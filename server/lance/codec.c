#include "lance/codec.h"

#include <inttypes.h>
#include <lz4.h>
#include <stdlib.h>
#include <zstd.h>

#include "lance/pb.h"

enum {
    ENCODING_FLAT = 1,
    ENCODING_FIXED_BITS = 4,
    ENCODING_INLINE_BITS = 5,
    ENCODING_RUNS = 8,
    ENCODING_SPLIT = 9,
    ENCODING_GENERAL = 10,
    ENCODING_PACKED_STRUCT = 12,
};
/* Every encoding's message has its fields among these. */
enum {
    FLAT_BITS = 1,
    FLAT_COMPRESSION = 2,
    BITS_UNPACKED = 1,
    BITS_COMPRESSION = 2,
    BITS_PACKED = 3,
    RUNS_VALUES = 1,
    RUNS_LENGTHS = 2,
    SPLIT_VALUES = 1,
    GENERAL_COMPRESSION = 1,
    GENERAL_VALUES = 3,
    STRUCT_VALUES = 2,
    ENCODING_END = 4,
};
enum { COMPRESSION_SCHEME = 1, COMPRESSION_END };

enum { GROUP_VALUES = 1024, GROUP_BYTES_PER_BIT = GROUP_VALUES / 8 };

struct encoding {
    uint32_t kind;
    struct pb_field in[ENCODING_END];
};

static bool parse_encoding(struct slice message, struct encoding *encoding, struct status *status)
{
    struct pb_field choice;
    if (!pb_choice(message, &choice) || !pb_has(choice) ||
        !pb_unpack(choice.bytes, encoding->in, ENCODING_END))
        return DAMAGED(status, "an encoding is malformed");
    encoding->kind = choice.number;
    return true;
}

static bool refuse(uint32_t kind, struct status *status)
{
    static const char *const names[] = {
        [1] = "compressed flat",
        [2] = "variable-width",
        [3] = "constant",
        [6] = "FSST",
        [7] = "nested dictionary",
        [11] = "fixed-size list",
        [13] = "variable packed struct",
    };
    if (kind < COUNT_OF(names) && names[kind] != NULL)
        return UNSUPPORTED(status, "the %s encoding in this column", names[kind]);
    return UNSUPPORTED(status, "encoding number %u in this column", kind);
}

static bool parse_flat_bits(struct slice message, uint64_t *bits, struct status *status)
{
    struct encoding flat;
    if (!parse_encoding(message, &flat, status))
        return false;
    if (flat.kind != ENCODING_FLAT || pb_has(flat.in[FLAT_COMPRESSION]))
        return refuse(flat.kind, status);
    *bits = flat.in[FLAT_BITS].value;
    return true;
}

static bool set_width(uint64_t bits, uint64_t most, uint8_t *width, struct status *status)
{
    if (bits < 8 || bits > 8 * most || (bits & (bits - 1)) != 0)
        return UNSUPPORTED(status, "values of %" PRIu64 " bits in this column", bits);
    *width = (uint8_t)(bits / 8);
    return true;
}

static bool parse_flat(struct slice message, uint64_t most, uint8_t *width, struct status *status)
{
    uint64_t bits = 0;
    return parse_flat_bits(message, &bits, status) && set_width(bits, most, width, status);
}

static bool parse_bit_packing(const struct encoding *encoding, struct lance_codec *codec,
                              struct status *status)
{
    if (pb_has(encoding->in[BITS_COMPRESSION]))
        return UNSUPPORTED(status, "compressed bit-packing");
    if (!set_width(encoding->in[BITS_UNPACKED].value, 8, &codec->width, status))
        return false;
    codec->packing = LANCE_PACKING_INLINE_BITS;
    if (encoding->kind == ENCODING_INLINE_BITS)
        return true;

    uint64_t bits = 0;
    if (!parse_flat_bits(encoding->in[BITS_PACKED].bytes, &bits, status))
        return false;
    codec->packing = LANCE_PACKING_FIXED_BITS;
    codec->packed_bits = (uint8_t)bits;
    return bits <= encoding->in[BITS_UNPACKED].value ||
           DAMAGED(status, "packed values are wider than unpacked ones");
}

bool lance_codec_parse(struct slice message, struct lance_codec *codec, struct status *status)
{
    *codec = (struct lance_codec){0};
    struct encoding encoding;
    const struct pb_field *in = encoding.in;
    if (!parse_encoding(message, &encoding, status))
        return false;
    if (encoding.kind == ENCODING_GENERAL) {
        struct pb_field compression[COMPRESSION_END];
        if (!pb_unpack(in[GENERAL_COMPRESSION].bytes, compression, COMPRESSION_END))
            return DAMAGED(status, "an encoding is malformed");
        uint64_t scheme = compression[COMPRESSION_SCHEME].value;
        if (scheme != LANCE_LZ4 && scheme != LANCE_ZSTD)
            return UNSUPPORTED(status, "compression scheme %" PRIu64, scheme);
        codec->compression = (enum lance_compression)scheme;
        message = in[GENERAL_VALUES].bytes;
        if (!parse_encoding(message, &encoding, status))
            return false;
    }

    switch (encoding.kind) {
    case ENCODING_INLINE_BITS:
    case ENCODING_FIXED_BITS:
        return parse_bit_packing(&encoding, codec, status);
    case ENCODING_RUNS:
        codec->packing = LANCE_PACKING_RUNS;
        return parse_flat(in[RUNS_VALUES].bytes, LANCE_MAX_WIDTH, &codec->width, status) &&
               parse_flat(in[RUNS_LENGTHS].bytes, 8, &codec->run_width, status);
    case ENCODING_SPLIT:
        codec->packing = LANCE_PACKING_SPLIT;
        return parse_flat(in[SPLIT_VALUES].bytes, LANCE_MAX_WIDTH, &codec->width, status);
    case ENCODING_PACKED_STRUCT: /* its children lie side by side in one flat value */
        return parse_flat(in[STRUCT_VALUES].bytes, LANCE_MAX_WIDTH, &codec->width, status);
    default:
        return parse_flat(message, LANCE_MAX_WIDTH, &codec->width, status);
    }
}

size_t lance_codec_buffer_count(const struct lance_codec *codec)
{
    return codec->packing == LANCE_PACKING_RUNS ? 2 : 1;
}

static bool cut_short(struct status *status)
{
    return DAMAGED(status, "a buffer holds fewer values than its page says");
}

/* The FastLanes layout: the group's words are dealt to 1024 / word size lanes in turn, each lane is
 * one stream of bits, and its values are spread over the output in a fixed order. */
static void unpack_group(const uint8_t *packed, size_t bits, size_t width, size_t count,
                         uint8_t *into)
{
    static const uint8_t order[] = {0, 4, 2, 6, 1, 5, 3, 7};
    size_t word_bits = 8 * width;
    size_t lanes = GROUP_VALUES / word_bits;
    if (bits == 0) {
        memset(into, 0, count * width);
        return;
    }
    for (size_t row = 0; row < word_bits; row++) {
        size_t first = 16 * (size_t)order[row / 8] + 128 * (row % 8);
        size_t shift = row * bits % word_bits;
        const uint8_t *words = packed + row * bits / word_bits * lanes * width;
        for (size_t lane = 0; lane < lanes && first + lane < count; lane++) {
            uint64_t value = load_le(words + lane * width, width) >> shift;
            if (shift + bits > word_bits)
                value |= load_le(words + (lanes + lane) * width, width) << (word_bits - shift);
            value = htole64(value & UINT64_MAX >> (64 - bits));
            memcpy(into + (first + lane) * width, &value, width);
        }
    }
}

static bool decode_bits(const struct lance_codec *codec, struct slice bytes, size_t count,
                        uint8_t *into, struct status *status)
{
    size_t width = codec->width;
    bool is_inline = codec->packing == LANCE_PACKING_INLINE_BITS;
    for (size_t done = 0; done < count; done += GROUP_VALUES) {
        size_t values = min_u64(GROUP_VALUES, count - done);
        /* A short last group is left unpacked where that takes less room. */
        if (!is_inline && values < GROUP_VALUES && bytes.size == values * width) {
            memcpy(into + done * width, bytes.data, bytes.size);
            break;
        }
        uint64_t bits = codec->packed_bits;
        struct slice group;
        if ((is_inline && !slice_take_le(&bytes, width, &bits)) || bits > 8 * width ||
            !slice_take(&bytes, bits * GROUP_BYTES_PER_BIT, &group))
            return cut_short(status);
        unpack_group(group.data, bits, width, values, into + done * width);
    }
    return true;
}

static bool decode_runs(const struct lance_codec *codec, struct slice values, struct slice lengths,
                        size_t count, uint8_t *into, struct status *status)
{
    while (count > 0) {
        struct slice value;
        uint64_t length;
        if (!slice_take(&values, codec->width, &value) ||
            !slice_take_le(&lengths, codec->run_width, &length))
            return cut_short(status);
        for (; length > 0 && count > 0; length--, count--)
            into = mempcpy(into, value.data, value.size);
    }
    return true;
}

static bool unpack(const struct lance_codec *codec, struct slice first, const struct slice *buffers,
                   size_t count, uint8_t *into, struct status *status)
{
    size_t width = codec->width;
    if (codec->packing == LANCE_PACKING_RUNS)
        return decode_runs(codec, first, buffers[1], count, into, status);
    if (codec->packing == LANCE_PACKING_INLINE_BITS || codec->packing == LANCE_PACKING_FIXED_BITS)
        return decode_bits(codec, first, count, into, status);
    if (first.size < count * width)
        return cut_short(status);
    if (codec->packing == LANCE_PACKING_FLAT) {
        memcpy(into, first.data, count * width);
        return true;
    }
    for (size_t byte = 0; byte < width; byte++) {
        for (size_t i = 0; i < count; i++)
            into[i * width + byte] = first.data[byte * count + i];
    }
    return true;
}

static bool decompress(enum lance_compression compression, struct slice from, uint8_t *into,
                       size_t size)
{
    if (compression == LANCE_ZSTD)
        return ZSTD_decompress(into, size, from.data, from.size) == size;
    return from.size <= LZ4_MAX_INPUT_SIZE &&
           LZ4_decompress_safe((const char *)from.data, (char *)into, (int)from.size, (int)size) ==
               (int)size;
}

bool lance_codec_decode(const struct lance_codec *codec, const struct slice *buffers, size_t count,
                        uint8_t *into, struct status *status)
{
    struct slice first = buffers[0];
    if (count == 0)
        return true;
    if (codec->compression == LANCE_UNCOMPRESSED)
        return unpack(codec, first, buffers, count, into, status);

    /* No packing doubles the size of its values, even with a last group that is padded. */
    uint64_t size;
    if (!slice_take_le(&first, codec->compression == LANCE_LZ4 ? 4 : 8, &size) ||
        size > 2 * (count + GROUP_VALUES) * codec->width)
        return DAMAGED(status, "a compressed buffer claims a size that its values cannot have");
    uint8_t *plain = checked_alloc(size, 1, status);
    bool ok = plain != NULL &&
              (decompress(codec->compression, first, plain, size) ||
               DAMAGED(status, "a buffer does not decompress")) &&
              unpack(codec, (struct slice){plain, size}, buffers, count, into, status);
    free(plain);
    return ok;
}
