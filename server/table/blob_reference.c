#include "table/blob_reference.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "lance/schema.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static const struct arrow_type *reference;

static void make_type(void)
{
    const struct arrow_field parts[] = {
        [REFERENCE_DATA] = {"data", arrow_simple(ARROW_LARGE_BINARY), .nullable = true},
        [REFERENCE_LOCATION] = {"location", arrow_simple(ARROW_UTF8), .nullable = true},
        [REFERENCE_POSITION] = {"position", arrow_simple(ARROW_UINT64), .nullable = true},
        [REFERENCE_SIZE] = {"size", arrow_simple(ARROW_UINT64), .nullable = true},
        [REFERENCE_ORIGIN] = {"origin", arrow_simple(ARROW_UTF8), .nullable = true},
        [REFERENCE_ROW_ID] = {"row_id", arrow_simple(ARROW_UINT64), .nullable = true},
    };
    reference = arrow_blob_struct(parts, COUNT_OF(parts));
}

const struct arrow_type *blob_reference_type(void)
{
    pthread_once(&once, make_type);
    return reference;
}

static bool has_value(const struct arrow_field *field, const char *key, const char *text)
{
    const struct slice *value = arrow_field_metadata(field, key);
    return value != NULL && value->size == strlen(text) &&
           memcmp(value->data, text, value->size) == 0;
}

bool field_is_blob(const struct arrow_field *field)
{
    if (field->type->kind == ARROW_STRUCT)
        return field->type->is_blob || has_value(field, ARROW_EXTENSION_KEY, "lance.blob.v2");
    return field->type->kind == ARROW_LARGE_BINARY &&
           arrow_field_metadata(field, LANCE_BLOB_KEY) != NULL;
}

/* NOLINTBEGIN(misc-no-recursion): types nest at most ARROW_MAX_DEPTH deep */

/* A type without a blob is shared, not rebuilt. */
static const struct arrow_type *shaped_type(const struct arrow_field *field)
{
    const struct arrow_type *type = field->type;
    if (field_is_blob(field))
        return arrow_type_ref(blob_reference_type());
    struct arrow_field *children = xcalloc(type->child_count + 1, sizeof *children);
    bool has_changed = false;
    for (size_t i = 0; i < type->child_count; i++) {
        children[i] = input_shape_of(&type->children[i]);
        has_changed |= children[i].type != type->children[i].type;
    }
    const struct arrow_type *shaped =
        has_changed ? arrow_with_children(type, children) : arrow_type_ref(type);
    for (size_t i = 0; i < type->child_count; i++)
        arrow_field_clear(&children[i]);
    free(children);
    return shaped;
}

struct arrow_field input_shape_of(const struct arrow_field *field)
{
    struct arrow_field borrowed = *field;
    borrowed.type = shaped_type(field);
    struct arrow_field shaped = arrow_field_copy(&borrowed);
    arrow_type_unref(borrowed.type);
    return shaped;
}

/* NOLINTEND(misc-no-recursion) */
