/* A builder as builder.c and dictionary.c see it. */
#pragma once

#include "arrow/builder.h"

#define BUILDER_NO_MEMORY "there is not enough memory"

struct arrow_builder {
    const struct arrow_type *type;
    struct arrow_builder *root; /* holds `failure` for the whole tree */
    const char *failure;
    size_t length;
    size_t null_count;
    struct buffer validity; /* empty until the first null */
    struct buffer offsets;  /* empty until the first element */
    struct buffer values;
    /* A dictionary's indices point into `shared` if that is set, and otherwise into the child. */
    struct arrow_array *shared;
    uint32_t *slots; /* a hash table: 1 + a position in the child, or 0 */
    size_t slot_count;
    struct arrow_builder *children[];
};

static inline bool builder_has_failed(const struct arrow_builder *builder)
{
    return builder->root->failure != NULL;
}

static inline void builder_fail(struct arrow_builder *builder, const char *reason)
{
    if (!builder_has_failed(builder))
        builder->root->failure = reason;
}

/* These store the value itself. In a dictionary's builder, that is an index. */
void builder_append_bytes(struct arrow_builder *builder, struct slice value);
void builder_append_bool(struct arrow_builder *builder, bool value);

/* The rest is for a dictionary's builder. A value is known by its bytes, a bool by one byte. */

void dictionary_append(struct arrow_builder *builder, struct slice value);
/* True if the array's indices can be copied as they are. */
bool dictionary_share(struct arrow_builder *builder, const struct arrow_array *array);
/* Appends the elements of an array whose indices cannot. */
void dictionary_merge(struct arrow_builder *builder, const struct arrow_array *array, size_t first,
                      size_t count);
