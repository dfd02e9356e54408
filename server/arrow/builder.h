/* Builds arrays of any type, one thread at a time.
 *
 * Appending reports no error. A builder that runs out of memory, or of the room that its offsets or
 * indices have, ignores what follows, and arrow_builder_finish() says why. */
#pragma once

#include "arrow/array.h"
#include "base/status.h"

struct arrow_builder;

/* References the type. */
struct arrow_builder *arrow_builder_new(const struct arrow_type *type);
/* NULL is allowed. */
void arrow_builder_free(struct arrow_builder *builder);

/* Returns a reference to what was appended, or NULL. Either way the builder is empty again. */
struct arrow_array *arrow_builder_finish(struct arrow_builder *builder, struct status *status);

size_t arrow_builder_length(const struct arrow_builder *builder);
/* About what arrow_array_size() will be. */
size_t arrow_builder_size(const struct arrow_builder *builder);

/* Any type. */
void arrow_append_nulls(struct arrow_builder *builder, size_t count);
/* Elements of an array whose type equals the builder's. Dictionaries are merged. */
void arrow_append_range(struct arrow_builder *builder, const struct arrow_array *array,
                        size_t first, size_t count);
void arrow_append_rows(struct arrow_builder *builder, const struct arrow_array *array,
                       const uint32_t *rows, size_t count);

static inline void arrow_append_null(struct arrow_builder *builder)
{
    arrow_append_nulls(builder, 1);
}

static inline void arrow_append_from(struct arrow_builder *builder, const struct arrow_array *array,
                                     size_t i)
{
    arrow_append_range(builder, array, i, 1);
}

/* The counterparts of arrow_bool() and the rest. A number is cut or rounded to the type's width,
 * text has to be UTF-8, and a dictionary's builder takes what that of its values would. */
void arrow_append_bool(struct arrow_builder *builder, bool value);
void arrow_append_int(struct arrow_builder *builder, int64_t value);
void arrow_append_uint(struct arrow_builder *builder, uint64_t value);
void arrow_append_float(struct arrow_builder *builder, double value);
void arrow_append_bytes(struct arrow_builder *builder, struct slice value);

/* For a struct, a map or any list: append the parts of one element to the children, which are
 * borrowed from the builder, then end it with arrow_append_nested(). */
struct arrow_builder *arrow_builder_child(struct arrow_builder *builder, size_t index);
void arrow_append_nested(struct arrow_builder *builder);

/* The distinct values that were appended one by one to a dictionary's builder, to be measured. */
const struct arrow_builder *arrow_builder_dictionary(const struct arrow_builder *builder);

/* Each returns a reference to a new array. */
struct arrow_array *arrow_nulls(const struct arrow_type *type, size_t count, struct status *status);
struct arrow_array *arrow_take(const struct arrow_array *array, const uint32_t *rows, size_t count,
                               struct status *status);
