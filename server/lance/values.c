#include "lance/values.h"

#include <stdlib.h>

enum { CHUNK_SIZES = 0, CHUNKS = 1, DICTIONARY = 2 }; /* a mini-block page's buffers */

/* A chunk states its count as a power of two up to this. The last holds what is left. */
enum { MAX_CHUNK_VALUES = 1 << 15 };

/* Steps through the chunks of a mini-block page. */
struct chunk_walk {
    const struct lance_page *page;
    struct slice words;        /* one for each chunk that is still to come */
    struct lance_extent bytes; /* the present chunk, within the buffer of chunks */
    uint64_t first_row;
    uint64_t rows;
};

static bool next_chunk(struct chunk_walk *walk, struct status *status)
{
    uint64_t word;
    if (!slice_take_le(&walk->words, walk->page->mini_block.size_width, &word))
        return DAMAGED(status, "a page has fewer chunks than its rows need");
    walk->bytes.offset += walk->bytes.size;
    walk->bytes.size = ((word >> 4) + 1) * 8;
    walk->first_row += walk->rows;
    uint64_t left = walk->page->rows - walk->first_row;
    walk->rows = walk->words.size > 0 ? UINT64_C(1) << (word & 15) : left;
    return walk->rows <= min_u64(left, MAX_CHUNK_VALUES) ||
           DAMAGED(status, "a chunk has more values than it can hold");
}

static bool walk_to(struct chunk_walk *walk, uint64_t row, struct status *status)
{
    while (row >= walk->first_row + walk->rows) {
        if (!next_chunk(walk, status))
            return false;
    }
    return true;
}

/* A chunk is a count of levels, the sizes of its buffers, then the buffers at multiples of 8. */
static bool decode_chunk(const struct lance_mini_block *block, struct slice chunk, size_t count,
                         uint8_t *into, struct status *status)
{
    struct slice buffers[LANCE_MAX_CODEC_BUFFERS] = {0};
    size_t buffer_count = lance_codec_buffer_count(&block->values);
    uint64_t end = 2 + buffer_count * block->size_width;
    for (size_t i = 0; i < buffer_count; i++) {
        struct slice size;
        uint64_t start = (end + 7) / 8 * 8;
        if (!slice_part(chunk, 2 + i * block->size_width, block->size_width, &size) ||
            !slice_part(chunk, start, load_le(size.data, size.size), &buffers[i]))
            return DAMAGED(status, "a buffer does not fit in its chunk");
        end = start + buffers[i].size;
    }
    return lance_codec_decode(&block->values, buffers, count, into, status);
}

/* Writes what the chunks hold: values, or indices into the dictionary. */
static bool decode_chunks(struct lance_source *source, struct lance_rows rows, struct slice words,
                          uint8_t *into, struct status *status)
{
    const struct lance_mini_block *block = &rows.page->mini_block;
    size_t width = block->values.width;
    uint64_t end_row = (uint64_t)rows.first + rows.count;
    struct chunk_walk walk = {.page = rows.page, .words = words};
    if (!walk_to(&walk, rows.first, status))
        return false;
    struct chunk_walk last = walk;
    if (!walk_to(&last, end_row - 1, status))
        return false;

    uint64_t start = walk.bytes.offset;
    uint8_t *chunks = lance_source_read(source, rows.page->buffers[CHUNKS], start,
                                        last.bytes.offset + last.bytes.size - start, status);
    uint8_t *values = chunks != NULL ? checked_alloc(MAX_CHUNK_VALUES, width, status) : NULL;
    bool ok = values != NULL;
    for (uint64_t row = rows.first; ok && row < end_row; row = walk.first_row + walk.rows) {
        ok = walk_to(&walk, row, status) &&
             decode_chunk(block,
                          (struct slice){chunks + (walk.bytes.offset - start), walk.bytes.size},
                          walk.rows, values, status);
        if (ok)
            into = mempcpy(into, values + (row - walk.first_row) * width,
                           (min_u64(end_row, walk.first_row + walk.rows) - row) * width);
    }
    free(values);
    free(chunks);
    return ok;
}

static uint8_t *read_dictionary(struct lance_source *source, const struct lance_page *page,
                                struct status *status)
{
    const struct lance_mini_block *block = &page->mini_block;
    struct lance_extent extent = page->buffers[DICTIONARY];
    uint8_t *bytes = lance_source_read(source, extent, 0, extent.size, status);
    uint8_t *items =
        bytes != NULL ? checked_alloc(block->dictionary_size, page->width, status) : NULL;
    if (items != NULL &&
        !lance_codec_decode(&block->dictionary, &(struct slice){bytes, extent.size},
                            block->dictionary_size, items, status)) {
        free(items);
        items = NULL;
    }
    free(bytes);
    return items;
}

static bool decode_through_dictionary(struct lance_source *source, struct lance_rows rows,
                                      struct slice words, uint8_t *into, struct status *status)
{
    const struct lance_page *page = rows.page;
    size_t index_width = page->mini_block.values.width;
    uint8_t *items = read_dictionary(source, page, status);
    uint8_t *indices = items != NULL ? checked_alloc(rows.count, index_width, status) : NULL;
    bool ok = indices != NULL && decode_chunks(source, rows, words, indices, status);
    for (size_t i = 0; ok && i < rows.count; i++) {
        uint64_t index = load_le(indices + i * index_width, index_width);
        if (index < page->mini_block.dictionary_size)
            into = mempcpy(into, items + index * page->width, page->width);
        else
            ok = DAMAGED(status, "an index points past the end of its dictionary");
    }
    free(indices);
    free(items);
    return ok;
}

static bool read_mini_block(struct lance_source *source, struct lance_rows rows, uint8_t *into,
                            struct status *status)
{
    struct lance_extent extent = rows.page->buffers[CHUNK_SIZES];
    uint8_t *bytes = lance_source_read(source, extent, 0, extent.size, status);
    if (bytes == NULL)
        return false;
    struct slice words = {bytes, extent.size};
    bool ok = rows.page->mini_block.dictionary_size > 0
                  ? decode_through_dictionary(source, rows, words, into, status)
                  : decode_chunks(source, rows, words, into, status);
    free(bytes);
    return ok;
}

bool lance_read_values(struct lance_source *source, struct lance_rows rows, size_t width,
                       uint8_t *into, struct status *status)
{
    const struct lance_page *page = rows.page;
    if (page->width != width)
        return DAMAGED(status, "a page does not hold the kind of values that its column has");
    if (page->layout == LANCE_LAYOUT_MINI_BLOCK)
        return read_mini_block(source, rows, into, status);
    if (page->layout == LANCE_LAYOUT_CONSTANT) {
        for (size_t i = 0; i < rows.count; i++)
            into = mempcpy(into, page->constant, width);
        return true;
    }
    uint8_t *bytes =
        lance_source_read(source, page->buffers[0], rows.first * width, rows.count * width, status);
    if (bytes == NULL)
        return false;
    memcpy(into, bytes, rows.count * width);
    free(bytes);
    return true;
}

bool lance_read_u64(struct lance_source *source, const struct lance_column *column, uint64_t first,
                    size_t count, uint64_t *into, struct status *status)
{
    for (size_t done = 0; done < count;) {
        struct lance_rows rows = lance_column_rows(column, first + done, count - done);
        if (!lance_read_values(source, rows, sizeof *into, (uint8_t *)(into + done), status))
            return false;
        done += rows.count;
    }
    for (size_t i = 0; i < count; i++)
        into[i] = le64toh(into[i]);
    return true;
}
