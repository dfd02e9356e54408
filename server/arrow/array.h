/* Arrow arrays. Once built, an array never changes and any thread may use it. It is always valid:
 * offsets start at 0 and rise, indices are in range and text is UTF-8.
 *
 * A record batch is a struct array without nulls: its children are the columns. */
#pragma once

#include "arrow/bits.h"
#include "arrow/type.h"

/* Owns its buffers, which are from malloc(), and a reference to its type and to each child. The
 * type's layout says which parts there are. A child has a value even where its parent is null. */
struct arrow_array {
    const struct arrow_type *type;
    size_t length;
    size_t null_count;
    uint8_t *validity; /* a set bit is a value; NULL without nulls, and in the null type */
    void *offsets;     /* length + 1 of them */
    void *values;
    struct refcount refs;
    struct arrow_array *children[];
};

/* An array without parts, which its maker adds before anyone else sees it. Most makers are better
 * served by arrow/builder.h. */
struct arrow_array *arrow_array_new(const struct arrow_type *type, size_t length);
/* A record batch of the struct `type`. Adopts a reference to each column. */
struct arrow_array *arrow_batch_new(const struct arrow_type *type, size_t rows,
                                    struct arrow_array *const *columns);

/* A struct with the nulls of `like`, or a list with the offsets too, of the same layout, for its
 * maker to give other children. */
struct arrow_array *arrow_array_shell(const struct arrow_type *type,
                                      const struct arrow_array *like);
/* Gives such an array a child, and returns it. If `child` is NULL, releases it and returns NULL. */
struct arrow_array *arrow_array_adopt(struct arrow_array *array, size_t index,
                                      struct arrow_array *child);

/* Returns `array`. */
struct arrow_array *arrow_array_ref(const struct arrow_array *array);
/* NULL is allowed. */
void arrow_array_unref(struct arrow_array *array);

/* The size of `values` alone. */
size_t arrow_values_size(const struct arrow_array *array);
/* The size of all buffers, with those of the children. */
size_t arrow_array_size(const struct arrow_array *array);

/* For whoever makes an array of text from outside input. */
bool arrow_is_utf8(const struct arrow_array *array);

/* A dictionary has no null among its values, so this is the whole answer for every type. */
static inline bool arrow_is_null(const struct arrow_array *array, size_t i)
{
    return array->validity != NULL ? !bit_get(array->validity, i) : array->null_count > 0;
}

/* Whether an element is neither null nor under a null, where it can be anything. `visible` has a
 * bit for each element that is under none, and may be NULL if all are. */
static inline bool arrow_is_visible(const struct arrow_array *array, const uint8_t *visible,
                                    size_t i)
{
    return (visible == NULL || bit_get(visible, i)) && !arrow_is_null(array, i);
}

/* That bitmap for the children of a struct or a list. The caller frees it. */
uint8_t *arrow_visible_below(const struct arrow_array *array, const uint8_t *visible);

/* What the rest return for a null is safe to read, but means nothing. */

static inline bool arrow_bool(const struct arrow_array *array, size_t i)
{
    return bit_get(array->values, i);
}

/* Signed integers, dates, times, timestamps and durations. */
static inline int64_t arrow_int(const struct arrow_array *array, size_t i)
{
    switch (array->type->width) {
    case 1:
        return ((const int8_t *)array->values)[i];
    case 2:
        return ((const int16_t *)array->values)[i];
    case 4:
        return ((const int32_t *)array->values)[i];
    default:
        return ((const int64_t *)array->values)[i];
    }
}

/* Unsigned integers, and where a dictionary array's value is in children[0], unless it is null. */
static inline uint64_t arrow_uint(const struct arrow_array *array, size_t i)
{
    switch (array->type->width) {
    case 1:
        return ((const uint8_t *)array->values)[i];
    case 2:
        return ((const uint16_t *)array->values)[i];
    case 4:
        return ((const uint32_t *)array->values)[i];
    default:
        return ((const uint64_t *)array->values)[i];
    }
}

double arrow_half_to_double(uint16_t bits);
/* Rounds to the nearest, and to even on a tie. */
uint16_t arrow_double_to_half(double value);

/* Floats of any width. */
static inline double arrow_float(const struct arrow_array *array, size_t i)
{
    switch (array->type->width) {
    case 2:
        return arrow_half_to_double(((const uint16_t *)array->values)[i]);
    case 4:
        return ((const float *)array->values)[i];
    default:
        return ((const double *)array->values)[i];
    }
}

/* Where element `i` starts: in the values of text or binary, or in the child of any kind of list.
 * It ends where element i + 1 starts, and `i` may be the length. */
static inline size_t arrow_offset(const struct arrow_array *array, size_t i)
{
    if (array->type->layout == ARROW_LAYOUT_FIXED_LIST)
        return i * array->type->list_size;
    return array->type->width == 4 ? ((const uint32_t *)array->offsets)[i]
                                   : ((const uint64_t *)array->offsets)[i];
}

/* Text, binary, or the little-endian bytes of any value of a fixed width, such as a decimal. */
static inline struct slice arrow_bytes(const struct arrow_array *array, size_t i)
{
    const uint8_t *values = array->values;
    if (array->type->layout != ARROW_LAYOUT_BYTES)
        return (struct slice){values + i * array->type->width, array->type->width};
    size_t start = arrow_offset(array, i);
    return (struct slice){values + start, arrow_offset(array, i + 1) - start};
}
