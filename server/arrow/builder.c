#include "arrow/builder.h"

#include <assert.h>
#include <stdlib.h>

#include "arrow/builder_internal.h"
#include "base/alloc.h"

/* Adds `count` elements of `width` bytes for the caller to fill, or returns NULL. */
static inline void *extend(struct arrow_builder *builder, struct buffer *buffer, size_t count,
                           size_t width)
{
    size_t size;
    if (builder_has_failed(builder))
        return NULL;
    if (__builtin_mul_overflow(count, width, &size) ||
        (size >= buffer->capacity - buffer->size && !buffer_reserve(buffer, size))) {
        builder_fail(builder, BUILDER_NO_MEMORY);
        return NULL;
    }
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

static bool extend_zeros(struct arrow_builder *builder, struct buffer *buffer, size_t count,
                         size_t width)
{
    void *added = extend(builder, buffer, count, width);
    if (added != NULL)
        memset(added, 0, count * width);
    return added != NULL;
}

/* Gives a bitmap zeros for `count` elements past the builder's length. */
static bool extend_bits(struct arrow_builder *builder, struct buffer *bits, size_t count)
{
    return extend_zeros(builder, bits, bitmap_size(builder->length + count) - bits->size, 1);
}

/* Room for the end offsets of `count` elements, of which the last is `end`. */
static void *extend_offsets(struct arrow_builder *builder, size_t count, size_t end)
{
    size_t width = builder->type->width;
    if (width == 4 && end > INT32_MAX)
        builder_fail(builder, "its 32-bit offsets overflow");
    if (builder->offsets.size == 0)
        extend_zeros(builder, &builder->offsets, 1, width);
    return extend(builder, &builder->offsets, count, width);
}

static inline void store_offset(void *offsets, size_t width, size_t i, size_t offset)
{
    if (width == 4)
        ((uint32_t *)offsets)[i] = (uint32_t)offset;
    else
        ((uint64_t *)offsets)[i] = offset;
}

/* Where the next element of text, binary or a list starts. */
static size_t next_offset(const struct arrow_builder *builder)
{
    return builder->type->layout == ARROW_LAYOUT_BYTES ? builder->values.size
                                                       : builder->children[0]->length;
}

/* Ends `count` elements at the present end of the values or the child. */
static void close_offsets(struct arrow_builder *builder, size_t count)
{
    size_t end = next_offset(builder);
    void *offsets = extend_offsets(builder, count, end);
    for (size_t i = 0; offsets != NULL && i < count; i++)
        store_offset(offsets, builder->type->width, i, end);
}

/* The last step of every append: `count` elements, of which `nulls` are null. If there are any,
 * returns the validity, in which the caller marks the others. */
static inline uint8_t *advance(struct arrow_builder *builder, size_t count, size_t nulls)
{
    bool has_bitmap = builder->null_count + nulls > 0 && builder->type->kind != ARROW_NULL &&
                      extend_bits(builder, &builder->validity, count);
    if (has_bitmap && builder->null_count == 0)
        bits_set(builder->validity.data, 0, builder->length);
    if (has_bitmap && nulls == 0)
        bits_set(builder->validity.data, builder->length, count);
    builder->length += count;
    builder->null_count += nulls;
    return has_bitmap && nulls > 0 ? builder->validity.data : NULL;
}

void builder_append_bytes(struct arrow_builder *builder, struct slice value)
{
    assert(builder->type->layout == ARROW_LAYOUT_BYTES || value.size == builder->type->width);
    void *into = extend(builder, &builder->values, value.size, 1);
    if (into != NULL && value.size > 0)
        memcpy(into, value.data, value.size);
    if (builder->type->layout == ARROW_LAYOUT_BYTES)
        close_offsets(builder, 1);
    advance(builder, 1, 0);
}

void builder_append_bool(struct arrow_builder *builder, bool value)
{
    if (extend_bits(builder, &builder->values, 1) && value)
        bit_set(builder->values.data, builder->length);
    advance(builder, 1, 0);
}

/* Single values. */

void arrow_append_bytes(struct arrow_builder *builder, struct slice value)
{
    if (builder->type->kind == ARROW_DICTIONARY)
        dictionary_append(builder, value);
    else
        builder_append_bytes(builder, value);
}

void arrow_append_bool(struct arrow_builder *builder, bool value)
{
    if (builder->type->kind == ARROW_DICTIONARY)
        dictionary_append(builder, (struct slice){&(uint8_t){value}, 1});
    else
        builder_append_bool(builder, value);
}

static size_t value_width(const struct arrow_builder *builder)
{
    const struct arrow_type *type = builder->type;
    return type->kind == ARROW_DICTIONARY ? type->children[0].type->width : type->width;
}

void arrow_append_uint(struct arrow_builder *builder, uint64_t value)
{
    assert(value_width(builder) <= sizeof value);
    arrow_append_bytes(builder, (struct slice){(const uint8_t *)&value, value_width(builder)});
}

void arrow_append_int(struct arrow_builder *builder, int64_t value)
{
    arrow_append_uint(builder, (uint64_t)value);
}

void arrow_append_float(struct arrow_builder *builder, double value)
{
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } number = {0};
    if (value_width(builder) == 2)
        number.bits = arrow_double_to_half(value);
    else if (value_width(builder) == 4)
        number.narrow = (float)value;
    else
        number.wide = value;
    arrow_append_uint(builder, number.bits);
}

struct arrow_builder *arrow_builder_child(struct arrow_builder *builder, size_t index)
{
    assert(index < builder->type->child_count && builder->type->kind != ARROW_DICTIONARY);
    return builder->children[index];
}

const struct arrow_builder *arrow_builder_dictionary(const struct arrow_builder *builder)
{
    assert(builder->type->kind == ARROW_DICTIONARY);
    return builder->children[0];
}

void arrow_append_nested(struct arrow_builder *builder)
{
    if (builder->type->layout == ARROW_LAYOUT_LIST)
        close_offsets(builder, 1);
    advance(builder, 1, 0);
}

/* Many values. */

static void copy_values(struct arrow_builder *builder, const struct arrow_array *array,
                        size_t first, size_t count, size_t width)
{
    void *into = extend(builder, &builder->values, count, width);
    if (into != NULL && count * width > 0)
        memcpy(into, (const uint8_t *)array->values + first * width, count * width);
}

/* Before the values or the items that the offsets point to. */
static void copy_offsets(struct arrow_builder *builder, const struct arrow_array *array,
                         size_t first, size_t count)
{
    size_t shift = next_offset(builder) - arrow_offset(array, first);
    void *into = extend_offsets(builder, count, arrow_offset(array, first + count) + shift);
    if (into == NULL)
        return;
    if (array->type->width == 4) {
        const uint32_t *ends = (const uint32_t *)array->offsets + first + 1;
        for (size_t i = 0; i < count; i++)
            store_offset(into, 4, i, ends[i] + shift);
    } else {
        const uint64_t *ends = (const uint64_t *)array->offsets + first + 1;
        for (size_t i = 0; i < count; i++)
            store_offset(into, 8, i, ends[i] + shift);
    }
}

static inline void gather(uint8_t *into, const uint8_t *from, const uint32_t *rows, size_t count,
                          size_t width)
{
    for (size_t i = 0; i < count; i++)
        memcpy(into + i * width, from + rows[i] * width, width);
}

static void gather_values(struct arrow_builder *builder, const struct arrow_array *array,
                          const uint32_t *rows, size_t count)
{
    size_t width = array->type->width;
    uint8_t *into = extend(builder, &builder->values, count, width);
    if (into == NULL || width == 0)
        return;
    /* With a constant width, each copy is one instruction. */
    if (width == 8)
        gather(into, array->values, rows, count, 8);
    else if (width == 4)
        gather(into, array->values, rows, count, 4);
    else
        gather(into, array->values, rows, count, width);
}

static void gather_bytes(struct arrow_builder *builder, const struct arrow_array *array,
                         const uint32_t *rows, size_t count)
{
    enum { SHORT = 16 };
    const uint8_t *source_end = (const uint8_t *)array->values + arrow_values_size(array);
    size_t end = builder->values.size, size = 0;
    for (size_t i = 0; i < count; i++)
        size += arrow_bytes(array, rows[i]).size;
    void *offsets = extend_offsets(builder, count, end + size);
    if (extend(builder, &builder->values, size, 1) == NULL)
        return;
    for (size_t i = 0; i < count; i++) {
        struct slice value = arrow_bytes(array, rows[i]);
        /* A copy of a constant size is inlined. The next value overwrites what was too much. */
        if (value.size <= SHORT && source_end - value.data >= SHORT &&
            builder->values.capacity - end >= SHORT)
            memcpy(builder->values.data + end, value.data, SHORT);
        else
            memcpy(builder->values.data + end, value.data, value.size);
        end += value.size;
        store_offset(offsets, array->type->width, i, end);
    }
}

/* NOLINTBEGIN(misc-no-recursion): types nest at most ARROW_MAX_DEPTH deep */

void arrow_append_nulls(struct arrow_builder *builder, size_t count)
{
    const struct arrow_type *type = builder->type;
    size_t items;
    switch (type->layout) {
    case ARROW_LAYOUT_NULL:
        break;
    case ARROW_LAYOUT_BITS:
        extend_bits(builder, &builder->values, count);
        break;
    case ARROW_LAYOUT_FIXED:
    case ARROW_LAYOUT_DICTIONARY:
        extend_zeros(builder, &builder->values, count, type->width);
        break;
    case ARROW_LAYOUT_BYTES:
    case ARROW_LAYOUT_LIST:
        close_offsets(builder, count);
        break;
    case ARROW_LAYOUT_FIXED_LIST:
        if (__builtin_mul_overflow(count, type->list_size, &items))
            builder_fail(builder, BUILDER_NO_MEMORY);
        else
            arrow_append_nulls(builder->children[0], items);
        break;
    case ARROW_LAYOUT_STRUCT:
        for (size_t i = 0; i < type->child_count; i++)
            arrow_append_nulls(builder->children[i], count);
        break;
    }
    advance(builder, count, count);
}

void arrow_append_range(struct arrow_builder *builder, const struct arrow_array *array,
                        size_t first, size_t count)
{
    const struct arrow_type *type = builder->type;
    assert(type->kind == array->type->kind && range_fits(first, count, array->length));
    if (count == 0)
        return;
    if (type->kind == ARROW_DICTIONARY && !dictionary_share(builder, array)) {
        dictionary_merge(builder, array, first, count);
        return;
    }
    size_t nulls = type->kind == ARROW_NULL ? count : 0;
    if (array->validity != NULL)
        nulls = count - bits_count(array->validity, first, count);

    if (type->layout == ARROW_LAYOUT_BITS) {
        if (extend_bits(builder, &builder->values, count))
            bits_copy(builder->values.data, builder->length, array->values, first, count);
    } else if (type->layout == ARROW_LAYOUT_FIXED || type->layout == ARROW_LAYOUT_DICTIONARY) {
        copy_values(builder, array, first, count, type->width);
    } else if (type->layout == ARROW_LAYOUT_STRUCT) {
        for (size_t i = 0; i < type->child_count; i++)
            arrow_append_range(builder->children[i], array->children[i], first, count);
    } else if (type->layout != ARROW_LAYOUT_NULL) {
        size_t start = arrow_offset(array, first), end = arrow_offset(array, first + count);
        if (type->layout != ARROW_LAYOUT_FIXED_LIST)
            copy_offsets(builder, array, first, count);
        if (type->layout == ARROW_LAYOUT_BYTES)
            copy_values(builder, array, start, end - start, 1);
        else
            arrow_append_range(builder->children[0], array->children[0], start, end - start);
    }
    uint8_t *validity = advance(builder, count, nulls);
    if (validity != NULL)
        bits_copy(validity, builder->length - count, array->validity, first, count);
}

void arrow_append_rows(struct arrow_builder *builder, const struct arrow_array *array,
                       const uint32_t *rows, size_t count)
{
    const struct arrow_type *type = builder->type;
    assert(type->kind == array->type->kind);
    if (count == 0)
        return;
    if (type->layout == ARROW_LAYOUT_FIXED ||
        (type->kind == ARROW_DICTIONARY && dictionary_share(builder, array))) {
        gather_values(builder, array, rows, count);
    } else if (type->layout == ARROW_LAYOUT_BYTES) {
        gather_bytes(builder, array, rows, count);
    } else if (type->layout == ARROW_LAYOUT_STRUCT) {
        for (size_t i = 0; i < type->child_count; i++)
            arrow_append_rows(builder->children[i], array->children[i], rows, count);
    } else {
        for (size_t i = 0; i < count; i++)
            arrow_append_range(builder, array, rows[i], 1);
        return;
    }
    size_t nulls = 0;
    for (size_t i = 0; array->null_count > 0 && i < count; i++)
        nulls += arrow_is_null(array, rows[i]);
    uint8_t *validity = advance(builder, count, nulls);
    for (size_t i = 0; validity != NULL && i < count; i++) {
        if (!arrow_is_null(array, rows[i]))
            bit_set(validity, builder->length - count + i);
    }
}

/* The life of a builder. */

static struct arrow_builder *builder_new(const struct arrow_type *type, struct arrow_builder *root)
{
    struct arrow_builder *builder =
        xcalloc(1, sizeof *builder + type->child_count * sizeof(struct arrow_builder *));
    builder->type = arrow_type_ref(type);
    builder->root = root != NULL ? root : builder;
    for (size_t i = 0; i < type->child_count; i++)
        builder->children[i] = builder_new(type->children[i].type, builder->root);
    return builder;
}

/* Hands over a buffer. One that the layout has is never NULL, and starts with a zero if empty. */
static void *release(struct buffer *buffer, bool is_in_layout)
{
    void *data = buffer->data;
    *buffer = (struct buffer){0};
    return data != NULL || !is_in_layout ? data : xcalloc(1, sizeof(uint64_t));
}

/* Moves everything into an array, which is valid unless the builder has failed. */
static struct arrow_array *drain(struct arrow_builder *builder)
{
    enum arrow_layout layout = builder->type->layout;
    struct arrow_array *array = arrow_array_new(builder->type, builder->length);
    array->null_count = builder->null_count;
    array->validity = release(&builder->validity, false);
    array->offsets =
        release(&builder->offsets, layout == ARROW_LAYOUT_BYTES || layout == ARROW_LAYOUT_LIST);
    array->values = release(&builder->values,
                            layout == ARROW_LAYOUT_BITS || layout == ARROW_LAYOUT_FIXED ||
                                layout == ARROW_LAYOUT_BYTES || layout == ARROW_LAYOUT_DICTIONARY);
    for (size_t i = 0; i < builder->type->child_count; i++)
        array->children[i] = builder->shared ? builder->shared : drain(builder->children[i]);
    free(builder->slots);
    builder->shared = NULL;
    builder->slots = NULL;
    builder->slot_count = builder->length = builder->null_count = 0;
    return array;
}

void arrow_builder_free(struct arrow_builder *builder)
{
    if (builder == NULL)
        return;
    for (size_t i = 0; i < builder->type->child_count; i++)
        arrow_builder_free(builder->children[i]);
    buffer_clear(&builder->validity);
    buffer_clear(&builder->offsets);
    buffer_clear(&builder->values);
    free(builder->slots);
    arrow_array_unref(builder->shared);
    arrow_type_unref(builder->type);
    free(builder);
}

size_t arrow_builder_size(const struct arrow_builder *builder)
{
    size_t size = builder->validity.size + builder->offsets.size + builder->values.size;
    for (size_t i = 0; i < builder->type->child_count; i++)
        size += arrow_builder_size(builder->children[i]);
    return size;
}

/* NOLINTEND(misc-no-recursion) */

struct arrow_builder *arrow_builder_new(const struct arrow_type *type)
{
    return builder_new(type, NULL);
}

size_t arrow_builder_length(const struct arrow_builder *builder)
{
    return builder->length;
}

struct arrow_array *arrow_builder_finish(struct arrow_builder *builder, struct status *status)
{
    assert(builder->root == builder);
    struct arrow_array *array = drain(builder);
    if (builder->failure == NULL)
        return array;
    status_set(status, STATUS_RESOURCE_EXHAUSTED, "cannot build an array of %s: %s",
               arrow_type_name(builder->type).text, builder->failure);
    builder->failure = NULL;
    arrow_array_unref(array);
    return NULL;
}

static struct arrow_array *finish_and_free(struct arrow_builder *builder, struct status *status)
{
    struct arrow_array *array = arrow_builder_finish(builder, status);
    arrow_builder_free(builder);
    return array;
}

struct arrow_array *arrow_nulls(const struct arrow_type *type, size_t count, struct status *status)
{
    struct arrow_builder *builder = arrow_builder_new(type);
    arrow_append_nulls(builder, count);
    return finish_and_free(builder, status);
}

struct arrow_array *arrow_take(const struct arrow_array *array, const uint32_t *rows, size_t count,
                               struct status *status)
{
    struct arrow_builder *builder = arrow_builder_new(array->type);
    arrow_append_rows(builder, array, rows, count);
    return finish_and_free(builder, status);
}
