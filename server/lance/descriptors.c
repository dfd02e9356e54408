#include "lance/descriptors.h"

#include <stdlib.h>

#include "lance/values.h"

enum { ROWS = 0, ROW_STARTS = 1 }; /* a descriptor page's buffers */

/* Byte offsets within a stored descriptor, which follows its 32-bit length. */
enum { AT_KIND = 0, AT_POSITION = 1, AT_SIZE = 9, AT_ID = 17, AT_URI_SIZE = 21, AT_URI = 25 };

enum { LENGTH_SIZE = 4, LEGACY_SIZE = 16, MAX_URIS_SIZE = (1 << 29) - 1 };

static const struct lance_descriptor NULL_BLOB = {.kind = LANCE_BLOB_NULL};

static bool read_legacy(struct lance_source *source, struct lance_rows rows,
                        struct lance_descriptors *out, struct status *status)
{
    uint8_t *pairs = checked_alloc(rows.count, LEGACY_SIZE, status);
    bool ok = pairs != NULL && lance_read_values(source, rows, LEGACY_SIZE, pairs, status);
    for (size_t i = 0; ok && i < rows.count; i++) {
        struct lance_descriptor blob = {.kind = LANCE_BLOB_INLINE,
                                        .position = load_le64(pairs + i * LEGACY_SIZE),
                                        .size = load_le64(pairs + i * LEGACY_SIZE + 8)};
        out->rows[out->count++] = blob.size == 0 && blob.position != 0 ? NULL_BLOB : blob;
    }
    free(pairs);
    return ok;
}

/* The blobs of one pack come together, so a URI is compared only with the one before. */
static bool add_uri(struct lance_descriptors *out, struct slice uri, struct lance_descriptor *blob,
                    struct status *status)
{
    if (uri.size == 0 || memchr(uri.data, '\0', uri.size) != NULL)
        return DAMAGED(status, "the URI of a blob is empty or holds a zero byte");
    size_t size = uri.size + 1;
    bool repeats = size <= out->uris_size &&
                   memcmp(out->uris + out->uris_size - size, uri.data, uri.size) == 0;
    if (!repeats) {
        if (size > MAX_URIS_SIZE - out->uris_size)
            return FAIL(status, STATUS_RESOURCE_EXHAUSTED, "the URIs of its blobs are too long");
        char *uris = checked_grow(out->uris, out->uris_size + size, &out->uris_capacity, 1, status);
        if (uris == NULL)
            return false;
        *(char *)mempcpy(uris + out->uris_size, uri.data, uri.size) = '\0';
        out->uris = uris;
        out->uris_size += size;
    }
    blob->uri = (out->uris_size - size) & MAX_URIS_SIZE;
    return true;
}

static bool take_row(struct slice *rest, size_t level_width, struct lance_descriptors *out,
                     struct status *status)
{
    uint64_t level = 0, length;
    struct slice stored;
    if (level_width > 0 && !slice_take_le(rest, level_width, &level))
        return DAMAGED(status, "a page has fewer descriptors than rows");
    if (level != 0) { /* the blob is null, or a struct above it is */
        out->rows[out->count++] = NULL_BLOB;
        return true;
    }
    if (!slice_take_le(rest, LENGTH_SIZE, &length) || length < AT_URI ||
        !slice_take(rest, length, &stored) ||
        load_le32(stored.data + AT_URI_SIZE) != length - AT_URI)
        return DAMAGED(status, "a blob descriptor is malformed");
    uint8_t kind = stored.data[AT_KIND];
    if (kind > LANCE_BLOB_MANAGED_IN_BASE)
        return UNSUPPORTED(status, "blobs of kind %u", kind);

    struct lance_descriptor *blob = &out->rows[out->count++];
    *blob = (struct lance_descriptor){
        .kind = kind & 7U,
        .position = kind == LANCE_BLOB_DEDICATED ? 0 : load_le64(stored.data + AT_POSITION),
        .size = load_le64(stored.data + AT_SIZE),
        .id = load_le32(stored.data + AT_ID),
    };
    return kind < LANCE_BLOB_EXTERNAL ||
           add_uri(out, (struct slice){stored.data + AT_URI, length - AT_URI}, blob, status);
}

/* Finds the rows within the page's first buffer, if possible without a read of its second. */
static bool find_rows(struct lance_source *source, struct lance_rows rows,
                      struct lance_extent *found, struct status *status)
{
    const struct lance_page *page = rows.page;
    const uint64_t shortest = LENGTH_SIZE + AT_URI;
    if (rows.count == page->rows) {
        *found = (struct lance_extent){0, page->buffers[ROWS].size};
        return true;
    }
    /* With nulls this would prove nothing: a URI could make up for what they save. */
    if (page->level_width == 0 && page->buffers[ROWS].size == page->rows * shortest) {
        *found = (struct lance_extent){rows.first * shortest, rows.count * shortest};
        return true;
    }

    uint64_t entries = (uint64_t)page->rows + 1;
    uint64_t width = page->buffers[ROW_STARTS].size / entries;
    if (width == 0 || width > 8 || page->buffers[ROW_STARTS].size % entries != 0)
        return DAMAGED(status, "the row index of a page has the wrong size");
    uint8_t *starts = lance_source_read(source, page->buffers[ROW_STARTS], rows.first * width,
                                        (rows.count + UINT64_C(1)) * width, status);
    if (starts == NULL)
        return false;
    uint64_t start = load_le(starts, width), end = load_le(starts + rows.count * width, width);
    free(starts);
    *found = (struct lance_extent){start, end - start};
    return start <= end || DAMAGED(status, "the row index of a page runs backwards");
}

static bool read_stored(struct lance_source *source, struct lance_rows rows,
                        struct lance_descriptors *out, struct status *status)
{
    struct lance_extent extent;
    if (!find_rows(source, rows, &extent, status))
        return false;
    uint8_t *bytes =
        lance_source_read(source, rows.page->buffers[ROWS], extent.offset, extent.size, status);
    struct slice rest = {bytes, extent.size};
    bool ok = bytes != NULL;
    for (size_t i = 0; ok && i < rows.count; i++)
        ok = take_row(&rest, rows.page->level_width, out, status);
    free(bytes);
    return ok && (rest.size == 0 || DAMAGED(status, "a page has more descriptors than rows"));
}

/* The page decides, not the schema: one column can have legacy files and Blob v2 files. */
static bool read_rows(struct lance_source *source, struct lance_rows rows,
                      struct lance_descriptors *out, struct status *status)
{
    if (rows.page->layout == LANCE_LAYOUT_DESCRIPTORS)
        return read_stored(source, rows, out, status);
    if (rows.page->layout != LANCE_LAYOUT_ALL_NULL)
        return read_legacy(source, rows, out, status);
    for (size_t i = 0; i < rows.count; i++)
        out->rows[out->count++] = NULL_BLOB;
    return true;
}

bool lance_descriptors_read(struct lance_source *source, const struct lance_column *column,
                            uint64_t first, size_t count, struct lance_descriptors *descriptors,
                            struct status *status)
{
    *descriptors = (struct lance_descriptors){0};
    descriptors->rows = checked_alloc(count, sizeof *descriptors->rows, status);
    bool ok = descriptors->rows != NULL;
    while (ok && descriptors->count < count) {
        size_t done = descriptors->count;
        ok = read_rows(source, lance_column_rows(column, first + done, count - done), descriptors,
                       status);
    }
    if (!ok)
        lance_descriptors_clear(descriptors);
    return ok;
}

void lance_descriptors_clear(struct lance_descriptors *descriptors)
{
    free(descriptors->rows);
    free(descriptors->uris);
    *descriptors = (struct lance_descriptors){0};
}
