#include "lance/page.h"

#include "lance/pb.h"

enum { PAGE_OFFSETS = 1, PAGE_SIZES = 2, PAGE_ROWS = 3, PAGE_ENCODING = 4, PAGE_END };
enum { WRAPPER_DIRECT = 2, DIRECT_ANY = 1, ANY_TYPE = 1, ANY_VALUE = 2, ANY_END };

/* File version 2.0. */
enum { ARRAY_FLAT = 1, ARRAY_NULLABLE = 2, ARRAY_PACKED_STRUCT = 9 };
enum { NULLABLE_NONE = 1, NULLABLE_ALL = 3, NO_NULLS_VALUES = 1 };
enum { FLAT_BITS = 1, FLAT_BUFFER = 2, FLAT_COMPRESSION = 3, FLAT_END };
enum { STRUCT_CHILDREN = 1, STRUCT_BUFFER = 2, STRUCT_END };

/* File versions 2.1 and 2.2. */
enum { LAYOUT_MINI_BLOCK = 1, LAYOUT_CONSTANT = 2, LAYOUT_FULL_ZIP = 3, LAYOUT_BLOB = 4 };
enum { BLOB_INNER = 1, BLOB_END };
enum { CONSTANT_VALUE = 6, CONSTANT_END };
enum {
    MINI_REPETITION = 1,
    MINI_DEFINITION = 2,
    MINI_VALUES = 3,
    MINI_DICTIONARY = 4,
    MINI_DICTIONARY_SIZE = 5,
    MINI_BUFFER_COUNT = 7,
    MINI_VALUE_COUNT = 9,
    MINI_LARGE_CHUNKS = 10,
    MINI_END,
};
enum {
    ZIP_REPETITION_BITS = 1,
    ZIP_DEFINITION_BITS = 2,
    ZIP_VALUE_BITS = 3,
    ZIP_LENGTH_BITS = 4,
    ZIP_VALUES = 7,
    ZIP_END,
};
enum { ENCODING_FLAT = 1, ENCODING_VARIABLE = 2, ENCODING_VARIABLE_STRUCT = 13 };
enum { MEMBERS = 1, MEMBER_ENCODING = 1, MEMBER_BITS = 2, MEMBER_LENGTH_BITS = 3, MEMBER_END };
enum { PLAIN_COMPRESSION = 2, PLAIN_END };

static bool malformed(struct status *status)
{
    return DAMAGED(status, "the description of a page is malformed");
}

/* Steps into a message whose one field has to be `number`. */
static bool enter(struct slice *message, uint32_t number)
{
    struct pb_field choice;
    if (!pb_choice(*message, &choice) || choice.number != number)
        return false;
    *message = choice.bytes;
    return true;
}

/* The width of a 2.0 array that is flat, has no nulls and is in the page's first buffer, or 0. */
static uint64_t plain_array_width(struct slice array)
{
    struct slice inner = array;
    if (enter(&inner, ARRAY_NULLABLE) && enter(&inner, NULLABLE_NONE) &&
        enter(&inner, NO_NULLS_VALUES))
        array = inner;
    struct pb_field in[FLAT_END];
    if (!enter(&array, ARRAY_FLAT) || !pb_unpack(array, in, FLAT_END) ||
        in[FLAT_BUFFER].bytes.size > 0 || pb_has(in[FLAT_COMPRESSION]) ||
        in[FLAT_BITS].value % 8 != 0 || in[FLAT_BITS].value / 8 > LANCE_MAX_WIDTH)
        return 0;
    return in[FLAT_BITS].value / 8;
}

static uint64_t packed_struct_width(struct slice message)
{
    struct pb_field in[STRUCT_END];
    if (!pb_unpack(message, in, STRUCT_END) || in[STRUCT_BUFFER].bytes.size > 0)
        return 0;
    uint64_t width = 0;
    for (struct slice child; pb_next(&message, STRUCT_CHILDREN, &child);) {
        uint64_t child_width = plain_array_width(child);
        if (child_width == 0)
            return 0;
        width += child_width;
    }
    return width;
}

static bool parse_array(struct slice message, struct lance_page *page, struct status *status)
{
    struct pb_field kind;
    if (!pb_choice(message, &kind))
        return malformed(status);
    struct slice inner = kind.bytes;
    if (kind.number == ARRAY_NULLABLE && enter(&inner, NULLABLE_ALL)) {
        page->layout = LANCE_LAYOUT_ALL_NULL;
        return true;
    }
    uint64_t width = kind.number == ARRAY_PACKED_STRUCT ? packed_struct_width(kind.bytes)
                                                        : plain_array_width(message);
    if (width == 0 || width > LANCE_MAX_WIDTH)
        return UNSUPPORTED(status, "this form of 2.0 array encoding %u in this column",
                           kind.number);
    page->layout = LANCE_LAYOUT_FLAT;
    page->width = (uint8_t)width;
    return true;
}

static bool parse_constant(struct slice message, size_t buffer_count, struct lance_page *page,
                           struct status *status)
{
    struct pb_field in[CONSTANT_END];
    if (!pb_unpack(message, in, CONSTANT_END))
        return malformed(status);
    /* Levels take two buffers, and a value that is not in the message takes one. */
    if (!pb_has(in[CONSTANT_VALUE]) && buffer_count % 2 == 0) {
        page->layout = LANCE_LAYOUT_ALL_NULL;
        return true;
    }
    struct slice value = in[CONSTANT_VALUE].bytes;
    if (value.size == 0 || value.size > LANCE_MAX_WIDTH || buffer_count > 0)
        return UNSUPPORTED(status, "constant pages with nulls or a wide value in this column");
    page->layout = LANCE_LAYOUT_CONSTANT;
    page->width = (uint8_t)value.size;
    memcpy(page->constant, value.data, value.size);
    return true;
}

static bool parse_mini_block(struct slice message, struct lance_page *page, struct status *status)
{
    struct lance_mini_block *block = &page->mini_block;
    struct pb_field in[MINI_END];
    if (!pb_unpack(message, in, MINI_END))
        return malformed(status);
    if (pb_has(in[MINI_REPETITION]) || pb_has(in[MINI_DEFINITION]))
        return UNSUPPORTED(status, "mini-block pages with lists or nulls in this column");
    if (!lance_codec_parse(in[MINI_VALUES].bytes, &block->values, status))
        return false;
    if (in[MINI_VALUE_COUNT].value != page->rows ||
        in[MINI_BUFFER_COUNT].value != lance_codec_buffer_count(&block->values))
        return malformed(status);
    page->layout = LANCE_LAYOUT_MINI_BLOCK;
    page->width = block->values.width;
    block->size_width = in[MINI_LARGE_CHUNKS].value != 0 ? 4 : 2;
    if (!pb_has(in[MINI_DICTIONARY]))
        return true;

    if (!lance_codec_parse(in[MINI_DICTIONARY].bytes, &block->dictionary, status))
        return false;
    if (lance_codec_buffer_count(&block->dictionary) != 1)
        return UNSUPPORTED(status, "run-length encoded dictionaries");
    page->width = block->dictionary.width;
    block->dictionary_size = in[MINI_DICTIONARY_SIZE].value;
    if (block->dictionary_size == 0 || block->dictionary_size > page->rows ||
        block->values.width > 8)
        return malformed(status);
    return true;
}

/* Whether a member of a packed struct is stored as it is: `bits` wide, or behind such a length. */
static bool is_plain_member(struct slice message, bool has_length, uint64_t bits)
{
    struct pb_field in[MEMBER_END], plain[PLAIN_END];
    return pb_unpack(message, in, MEMBER_END) &&
           in[has_length ? MEMBER_LENGTH_BITS : MEMBER_BITS].value == bits &&
           enter(&in[MEMBER_ENCODING].bytes, has_length ? ENCODING_VARIABLE : ENCODING_FLAT) &&
           pb_unpack(in[MEMBER_ENCODING].bytes, plain, PLAIN_END) &&
           !pb_has(plain[PLAIN_COMPRESSION]);
}

/* Kind, position, size, blob id and URI. */
static bool is_descriptor_struct(struct slice encoding)
{
    static const uint8_t bits[] = {8, 64, 64, 32, 32};
    struct slice member;
    if (!enter(&encoding, ENCODING_VARIABLE_STRUCT))
        return false;
    for (size_t i = 0; i < COUNT_OF(bits); i++) {
        if (!pb_next(&encoding, MEMBERS, &member) ||
            !is_plain_member(member, i == COUNT_OF(bits) - 1, bits[i]))
            return false;
    }
    return !pb_next(&encoding, MEMBERS, &member);
}

static bool parse_full_zip(struct slice message, struct lance_page *page, struct status *status)
{
    struct pb_field in[ZIP_END];
    if (!pb_unpack(message, in, ZIP_END))
        return malformed(status);
    uint64_t level_bits = in[ZIP_DEFINITION_BITS].value;
    if (in[ZIP_REPETITION_BITS].value > 0 || level_bits > 8)
        return UNSUPPORTED(status, "full-zip pages with lists or deep nesting in this column");
    if (!pb_has(in[ZIP_VALUE_BITS])) {
        if (in[ZIP_LENGTH_BITS].value != 32 || !is_descriptor_struct(in[ZIP_VALUES].bytes))
            return UNSUPPORTED(status, "full-zip values other than plain blob descriptors");
        page->layout = LANCE_LAYOUT_DESCRIPTORS;
        page->level_width = level_bits > 0 ? 1 : 0;
        return true;
    }

    struct lance_codec codec;
    if (!lance_codec_parse(in[ZIP_VALUES].bytes, &codec, status))
        return false;
    if (level_bits > 0 || codec.packing != LANCE_PACKING_FLAT ||
        codec.compression != LANCE_UNCOMPRESSED)
        return UNSUPPORTED(status, "full-zip pages with nulls or compression in this column");
    page->layout = LANCE_LAYOUT_FLAT;
    page->width = codec.width;
    return true;
}

static bool parse_layout(struct slice message, size_t buffer_count, struct lance_page *page,
                         struct status *status)
{
    struct pb_field layout, blob[BLOB_END];
    if (!pb_choice(message, &layout))
        return malformed(status);
    /* Legacy blobs wrap an ordinary page of positions and sizes, which also mark the nulls. */
    if (layout.number == LAYOUT_BLOB &&
        (!pb_unpack(layout.bytes, blob, BLOB_END) || !pb_choice(blob[BLOB_INNER].bytes, &layout)))
        return malformed(status);
    switch (layout.number) {
    case LAYOUT_MINI_BLOCK:
        return parse_mini_block(layout.bytes, page, status);
    case LAYOUT_CONSTANT:
        return parse_constant(layout.bytes, buffer_count, page, status);
    case LAYOUT_FULL_ZIP:
        return parse_full_zip(layout.bytes, page, status);
    default:
        return UNSUPPORTED(status, "page layout number %u", layout.number);
    }
}

bool lance_page_parse(struct slice message, struct lance_page *page, struct status *status)
{
    *page = (struct lance_page){0};
    struct pb_field in[PAGE_END], any[ANY_END];
    if (!pb_unpack(message, in, PAGE_END) || in[PAGE_ROWS].value > UINT32_MAX)
        return malformed(status);
    page->rows = (uint32_t)in[PAGE_ROWS].value;

    size_t buffer_count = pb_packed_count(in[PAGE_OFFSETS].bytes);
    for (size_t i = 0; i < min_u64(buffer_count, LANCE_MAX_PAGE_BUFFERS); i++) {
        if (!pb_take_varint(&in[PAGE_OFFSETS].bytes, &page->buffers[i].offset) ||
            !pb_take_varint(&in[PAGE_SIZES].bytes, &page->buffers[i].size))
            return malformed(status);
    }

    struct slice encoding = in[PAGE_ENCODING].bytes;
    if (!enter(&encoding, WRAPPER_DIRECT))
        return UNSUPPORTED(status, "pages whose encoding is stored elsewhere");
    if (!enter(&encoding, DIRECT_ANY) || !pb_unpack(encoding, any, ANY_END))
        return malformed(status);
    struct slice type = any[ANY_TYPE].bytes;
    if (pb_equals(type, "/lance.encodings.ArrayEncoding"))
        return parse_array(any[ANY_VALUE].bytes, page, status);
    if (pb_equals(type, "/lance.encodings21.PageLayout"))
        return parse_layout(any[ANY_VALUE].bytes, buffer_count, page, status);
    if (type.size == 0)
        return malformed(status);
    return UNSUPPORTED(status, "pages of type '%.*s'", (int)min_u64(type.size, 80),
                       (const char *)type.data);
}
