/* Makes arrays of ranges of the current message, and checks what is in them. Every size that is
 * allocated here has been counted by node_measure(). */
#include <stdlib.h>

#include "arrow/builder.h"
#include "arrow/read/internal.h"
#include "base/alloc.h"

/* What the steps of one slice share. */
struct cut {
    const struct body *body;
    const struct node *node;
    uint64_t first;
    size_t count;
    struct status *status;
};

/* The caller frees the result. */
static void *load(const struct cut *cut, const struct extent *extent, uint64_t offset, size_t size)
{
    void *bytes = xmalloc(size + 1);
    if (body_read(cut->body, extent, offset, bytes, size, cut->status))
        return bytes;
    free(bytes);
    return NULL;
}

static uint8_t *load_bits(const struct cut *cut, const struct extent *extent)
{
    size_t shift = cut->first % 8;
    uint8_t *bytes = load(cut, extent, cut->first / 8, bitmap_size(shift + cut->count));
    if (bytes == NULL)
        return NULL;
    uint8_t *bits = xcalloc(bitmap_size(cut->count), 1);
    bits_copy(bits, 0, bytes, shift, cut->count);
    free(bytes);
    return bits;
}

static void count_nulls(struct arrow_array *array)
{
    array->null_count = array->length - bits_count(array->validity, 0, array->length);
    if (array->null_count == 0) {
        free(array->validity);
        array->validity = NULL;
    }
}

static bool load_validity(const struct cut *cut, struct arrow_array *array)
{
    if (cut->node->validity.size == 0)
        return true;
    array->validity = load_bits(cut, &cut->node->validity);
    if (array->validity == NULL)
        return false;
    count_nulls(array);
    return true;
}

static void set_offset(struct arrow_array *array, size_t i, uint64_t offset)
{
    if (array->type->width == 4)
        ((uint32_t *)array->offsets)[i] = (uint32_t)offset;
    else
        ((uint64_t *)array->offsets)[i] = offset;
}

/* Makes them start at 0. */
static bool load_offsets(const struct cut *cut, struct arrow_array *array, struct bounds *bounds)
{
    size_t width = array->type->width;
    if (!node_bounds(cut->body, cut->node, cut->first, cut->count, bounds, cut->status))
        return false;
    array->offsets = load(cut, &cut->node->offsets, cut->first * width, (cut->count + 1) * width);
    if (array->offsets == NULL)
        return false;
    uint64_t before = bounds->start;
    for (size_t i = 0; i <= cut->count; i++) {
        uint64_t offset = arrow_offset(array, i);
        if (offset < before)
            return MALFORMED(cut->status, "the offsets of the field '%.300s' fall",
                             cut->node->name);
        set_offset(array, i, offset - bounds->start);
        before = offset;
    }
    return true;
}

/* A null may cover any bytes, which need not be text. */
static void drop_bytes_of_nulls(struct arrow_array *array)
{
    uint8_t *values = array->values;
    size_t start = 0, kept = 0;
    for (size_t i = 0; i < array->length; i++) {
        size_t end = arrow_offset(array, i + 1), size = arrow_is_null(array, i) ? 0 : end - start;
        if (kept != start)
            memmove(values + kept, values + start, size);
        kept += size;
        set_offset(array, i + 1, kept);
        start = end;
    }
}

static bool load_bytes(const struct cut *cut, struct arrow_array *array)
{
    struct bounds bounds;
    if (!load_offsets(cut, array, &bounds))
        return false;
    array->values = load(cut, &cut->node->values, bounds.start, bounds.end - bounds.start);
    if (array->values != NULL && array->null_count > 0)
        drop_bytes_of_nulls(array);
    return array->values != NULL;
}

/* An index that points at a null becomes one. */
static bool link_dictionary(const struct cut *cut, struct arrow_array *array)
{
    const struct node *node = cut->node;
    size_t width = array->type->width;
    array->children[0] = node->dictionary != NULL
                             ? arrow_array_ref(node->dictionary)
                             : arrow_nulls(node->children[0].type, 0, cut->status);
    uint8_t *validity = xcalloc(bitmap_size(array->length), 1);
    bool ok = true;
    for (size_t i = 0; ok && i < array->length; i++) {
        uint64_t index = arrow_is_signed(array->type->index) ? (uint64_t)arrow_int(array, i)
                                                             : arrow_uint(array, i);
        bool is_null = arrow_is_null(array, i);
        if (!is_null && index >= array->children[0]->length)
            ok = MALFORMED(cut->status, "an index of the field '%.300s' is outside its dictionary",
                           node->name);
        else if (is_null ||
                 (node->dictionary_validity != NULL && !bit_get(node->dictionary_validity, index)))
            memset((uint8_t *)array->values + i * width, 0, width);
        else
            bit_set(validity, i);
    }
    free(array->validity);
    array->validity = validity;
    count_nulls(array);
    return ok;
}

/* Appends the bytes that a view stands for, or where they are. `scratch` is the caller's. */
static bool append_bytes(const struct cut *cut, const struct view *view, struct buffer *scratch,
                         struct arrow_builder *builder)
{
    const struct extent *extent = view->extent;
    uint64_t position = extent->position + view->bounds.start;
    struct slice bytes = {NULL, view->bounds.end - view->bounds.start};
    bool is_located = cut->node->is_located;
    bool stays = is_located && extent->is_spooled && bytes.size > 0;
    if (!stays && bytes.size > 0) {
        scratch->size = 0;
        bytes.data = extent->is_spooled ? buffer_extend(scratch, bytes.size)
                                        : cut->body->memory.data + position;
        if (extent->is_spooled &&
            !spool_read(&cut->body->spool, position, scratch->data, bytes.size, cut->status))
            return false;
    }
    if (!is_located) {
        arrow_append_bytes(builder, bytes);
        return true;
    }
    if (stays) {
        arrow_append_null(arrow_builder_child(builder, LOCATED_DATA));
        arrow_append_uint(arrow_builder_child(builder, LOCATED_POSITION), position);
        arrow_append_uint(arrow_builder_child(builder, LOCATED_SIZE), bytes.size);
    } else {
        arrow_append_bytes(arrow_builder_child(builder, LOCATED_DATA), bytes);
        arrow_append_null(arrow_builder_child(builder, LOCATED_POSITION));
        arrow_append_null(arrow_builder_child(builder, LOCATED_SIZE));
    }
    arrow_append_nested(builder);
    return true;
}

static bool append_located(const struct cut *cut, struct arrow_builder *builder)
{
    struct arrow_array *places = arrow_array_new(cut->node->sent, cut->count);
    struct buffer unused = {0};
    struct bounds all;
    bool ok = load_validity(cut, places) && load_offsets(cut, places, &all);
    for (size_t i = 0; ok && i < cut->count; i++) {
        struct view view = {.extent = &cut->node->values,
                            .bounds = {all.start + arrow_offset(places, i),
                                       all.start + arrow_offset(places, i + 1)}};
        if (arrow_is_null(places, i))
            arrow_append_null(builder);
        else
            ok = append_bytes(cut, &view, &unused, builder);
    }
    arrow_array_unref(places);
    return ok;
}

/* NOLINTBEGIN(misc-no-recursion): types nest at most ARROW_MAX_DEPTH deep */

static bool append_items(const struct cut *cut, struct bounds bounds, struct arrow_builder *builder)
{
    if (bounds.end > bounds.start) {
        struct arrow_array *items = node_slice(cut->body, cut->node->children, bounds.start,
                                               bounds.end - bounds.start, cut->status);
        if (items == NULL)
            return false;
        arrow_append_range(arrow_builder_child(builder, 0), items, 0, items->length);
        arrow_array_unref(items);
    }
    arrow_append_nested(builder);
    return true;
}

static bool append_views(const struct cut *cut, struct arrow_builder *builder)
{
    struct view views[VIEWS_AT_ONCE];
    struct buffer scratch = {0};
    bool ok = true;
    for (size_t done = 0; ok && done < cut->count; done += VIEWS_AT_ONCE) {
        size_t step = min_u64(cut->count - done, VIEWS_AT_ONCE);
        ok = node_views(cut->body, cut->node, cut->first + done, step, views, cut->status);
        for (const struct view *view = views; ok && view < views + step; view++) {
            if (view->is_null)
                arrow_append_null(builder);
            else if (view->extent != NULL)
                ok = append_bytes(cut, view, &scratch, builder);
            else
                ok = append_items(cut, view->bounds, builder);
        }
    }
    buffer_clear(&scratch);
    return ok;
}

/* For what changes its form, element by element. */
static struct arrow_array *build(const struct cut *cut)
{
    struct arrow_builder *builder = arrow_builder_new(cut->node->type);
    bool ok = cut->node->is_view ? append_views(cut, builder) : append_located(cut, builder);
    struct arrow_array *array = ok ? arrow_builder_finish(builder, cut->status) : NULL;
    arrow_builder_free(builder);
    return array;
}

static bool load_children(const struct cut *cut, uint64_t first, size_t count,
                          struct arrow_array *array)
{
    for (size_t i = 0; i < cut->node->child_count; i++) {
        array->children[i] =
            node_slice(cut->body, &cut->node->children[i], first, count, cut->status);
        if (array->children[i] == NULL)
            return false;
    }
    return true;
}

static bool load_parts(const struct cut *cut, struct arrow_array *array)
{
    const struct arrow_type *type = array->type;
    const struct extent *values = &cut->node->values;
    struct bounds items;
    switch (type->layout) {
    case ARROW_LAYOUT_NULL:
        return true;
    case ARROW_LAYOUT_BITS:
        array->values = load_bits(cut, values);
        return array->values != NULL;
    case ARROW_LAYOUT_FIXED:
    case ARROW_LAYOUT_DICTIONARY:
        array->values = load(cut, values, cut->first * type->width, cut->count * type->width);
        return array->values != NULL &&
               (type->layout == ARROW_LAYOUT_FIXED || link_dictionary(cut, array));
    case ARROW_LAYOUT_BYTES:
        return load_bytes(cut, array);
    case ARROW_LAYOUT_LIST:
        return load_offsets(cut, array, &items) &&
               load_children(cut, items.start, items.end - items.start, array);
    case ARROW_LAYOUT_FIXED_LIST:
        return load_children(cut, cut->first * type->list_size, cut->count * type->list_size,
                             array);
    default:
        return load_children(cut, cut->first, cut->count, array);
    }
}

static bool check_values(const struct cut *cut, const struct arrow_array *array)
{
    const char *name = cut->node->name;
    if (arrow_is_text(array->type->kind) && !arrow_is_utf8(array))
        return MALFORMED(cut->status, "text in the field '%.300s' is not UTF-8", name);
    if (array->type->kind == ARROW_MAP &&
        array->children[0]->null_count + array->children[0]->children[0]->null_count > 0)
        return MALFORMED(cut->status, "a key of the map '%.300s' is null", name);
    return true;
}

struct arrow_array *node_slice(const struct body *body, const struct node *node, uint64_t first,
                               size_t count, struct status *status)
{
    if (count == 0)
        return arrow_nulls(node->type, 0, status);
    const struct cut cut = {body, node, first, count, status};
    bool is_built = node->is_view || node->is_located;
    struct arrow_array *array = is_built ? build(&cut) : arrow_array_new(node->type, count);
    if (array != NULL && (is_built || (load_validity(&cut, array) && load_parts(&cut, array))) &&
        check_values(&cut, array))
        return array;
    arrow_array_unref(array);
    return NULL;
}

/* NOLINTEND(misc-no-recursion) */
