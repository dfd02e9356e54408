/* Just enough of Arrow IPC, and of the FlatBuffers inside it, for a deletion file. */
#include <stdlib.h>
#include <zstd.h>

#include "lance/deletions.h"

/* The slots of the FlatBuffers tables that are used. */
enum { FOOTER_BATCHES = 3 };
enum { MESSAGE_TYPE = 1, MESSAGE_HEADER = 2 };
enum { BATCH_NODES = 1, BATCH_BUFFERS = 2, BATCH_COMPRESSION = 3 };
enum { COMPRESSION_CODEC = 0 };

enum { TYPE_RECORD_BATCH = 3, CODEC_ZSTD = 1 };
enum { BLOCK_SIZE = 24, NODE_SIZE = 16, BUFFER_SIZE = 16, TRAILER_SIZE = 10 };

#define CONTINUATION UINT32_MAX
#define NOT_COMPRESSED UINT64_MAX

/* Reads outside `bytes` give 0 and set `broken`, so a chain of them needs one check at its end. */
struct flatbuffer {
    struct slice bytes;
    bool broken;
};

static uint64_t flat_number(struct flatbuffer *flat, uint64_t at, size_t width)
{
    if (range_fits(at, width, flat->bytes.size))
        return load_le(flat->bytes.data + at, width);
    flat->broken = true;
    return 0;
}

static uint64_t flat_follow(struct flatbuffer *flat, uint64_t at)
{
    return at + flat_number(flat, at, 4);
}

/* Where the value of a table's slot is, or 0 if it is absent. */
static uint64_t flat_slot(struct flatbuffer *flat, uint64_t table, uint64_t slot)
{
    uint64_t vtable = table - (uint64_t)(int32_t)flat_number(flat, table, 4);
    uint64_t entry = 4 + 2 * slot;
    uint64_t offset =
        entry < flat_number(flat, vtable, 2) ? flat_number(flat, vtable + entry, 2) : 0;
    return offset != 0 ? table + offset : 0;
}

static uint64_t flat_byte(struct flatbuffer *flat, uint64_t table, uint64_t slot)
{
    uint64_t at = flat_slot(flat, table, slot);
    return at != 0 ? flat_number(flat, at, 1) : 0;
}

/* The elements of a vector of structs. */
static struct slice flat_vector(struct flatbuffer *flat, uint64_t table, uint64_t slot, size_t size)
{
    struct slice elements = {0};
    uint64_t at = flat_slot(flat, table, slot);
    if (at == 0)
        return elements;
    at = flat_follow(flat, at);
    if (slice_part(flat->bytes, at + 4, flat_number(flat, at, 4) * size, &elements))
        return elements;
    flat->broken = true;
    return (struct slice){0};
}

struct batch {
    uint64_t rows;
    struct slice values;
    bool is_compressed;
};

static bool parse_batch(struct slice file, const uint8_t *block, struct batch *batch,
                        struct status *status)
{
    struct flatbuffer flat = {0};
    struct slice before, body;
    uint64_t word;
    if (!slice_take(&file, load_le64(block), &before) ||
        !slice_take(&file, load_le32(block + 8), &flat.bytes) ||
        !slice_take(&file, load_le64(block + 16), &body) || !slice_take_le(&flat.bytes, 4, &word) ||
        (word == CONTINUATION && !slice_take_le(&flat.bytes, 4, &word)))
        return DAMAGED(status, "its Arrow batch lies outside the file");

    uint64_t message = flat_follow(&flat, 0);
    uint64_t type = flat_byte(&flat, message, MESSAGE_TYPE);
    uint64_t header = flat_follow(&flat, flat_slot(&flat, message, MESSAGE_HEADER));
    struct slice nodes = flat_vector(&flat, header, BATCH_NODES, NODE_SIZE);
    struct slice buffers = flat_vector(&flat, header, BATCH_BUFFERS, BUFFER_SIZE);
    uint64_t compression = flat_slot(&flat, header, BATCH_COMPRESSION);
    uint64_t codec = compression != 0
                         ? flat_byte(&flat, flat_follow(&flat, compression), COMPRESSION_CODEC)
                         : CODEC_ZSTD;
    /* One node, of a length and no nulls. Two buffers: validity, then the values. */
    if (flat.broken || type != TYPE_RECORD_BATCH || nodes.size != NODE_SIZE ||
        load_le64(nodes.data + 8) != 0 || buffers.size != 2 * (size_t)BUFFER_SIZE ||
        !slice_part(body, load_le64(buffers.data + BUFFER_SIZE),
                    load_le64(buffers.data + BUFFER_SIZE + 8), &batch->values))
        return DAMAGED(status, "its Arrow batch is not one column of row offsets");
    if (codec != CODEC_ZSTD)
        return UNSUPPORTED(status, "deletion files that are compressed with anything but zstd");
    batch->rows = load_le64(nodes.data);
    batch->is_compressed = compression != 0;
    return true;
}

/* Writes the batch's values, still little-endian, to `into`. */
static bool copy_values(struct batch batch, uint32_t *into, struct status *status)
{
    size_t size = batch.rows * sizeof *into;
    uint64_t decoded = NOT_COMPRESSED;
    if (size == 0)
        return true;
    if (batch.is_compressed && !slice_take_le(&batch.values, 8, &decoded))
        return DAMAGED(status, "its row offsets are cut short");
    if (decoded != NOT_COMPRESSED) {
        if (ZSTD_decompress(into, size, batch.values.data, batch.values.size) != size)
            return DAMAGED(status, "its row offsets do not decompress");
        return true;
    }
    if (batch.values.size < size)
        return DAMAGED(status, "its row offsets are cut short");
    memcpy(into, batch.values.data, size);
    return true;
}

static bool find_blocks(struct slice file, struct slice *blocks, struct status *status)
{
    if (file.size < TRAILER_SIZE || memcmp(file.data + file.size - 6, "ARROW1", 6) != 0)
        return DAMAGED(status, "it does not end as an Arrow file does");
    size_t end = file.size - TRAILER_SIZE;
    size_t size = load_le32(file.data + end);
    if (size > end)
        return DAMAGED(status, "its Arrow footer is larger than the file");
    struct flatbuffer footer = {.bytes = {file.data + end - size, size}};
    *blocks = flat_vector(&footer, flat_follow(&footer, 0), FOOTER_BATCHES, BLOCK_SIZE);
    return !footer.broken || DAMAGED(status, "its Arrow footer is malformed");
}

static int compare_offsets(const void *left, const void *right)
{
    return compare_u64(le32toh(*(const uint32_t *)left), le32toh(*(const uint32_t *)right));
}

bool lance_arrow_offsets_parse(struct slice file, uint32_t most, struct offset_set *set,
                               struct status *status)
{
    struct slice blocks;
    struct batch batch;
    if (!find_blocks(file, &blocks, status))
        return false;
    if (blocks.size != BLOCK_SIZE)
        return DAMAGED(status, "it does not hold exactly one Arrow batch");
    if (!parse_batch(file, blocks.data, &batch, status))
        return false;
    if (batch.rows > most)
        return DAMAGED(status, "it deletes more than the %u rows that the manifest says", most);

    uint32_t *offsets = checked_alloc(batch.rows, sizeof *offsets, status);
    bool ok = offsets != NULL && copy_values(batch, offsets, status);
    if (ok)
        qsort(offsets, batch.rows, sizeof *offsets, compare_offsets);
    for (size_t i = 0; ok && i < batch.rows; i++)
        ok = offset_set_add(set, le32toh(offsets[i]), status);
    free(offsets);
    return ok;
}
