/* How a builder keeps the values of a dictionary, once each. */
#include <stdlib.h>

#include "arrow/builder_internal.h"
#include "base/hashmap.h"

/* A dictionary up to this size is passed on whole, which keeps its order and costs no hashing. Of a
 * larger one, an array carries only the values that it uses. */
#define SHARED_DICTIONARY_LIMIT (256 * KIB)

static struct slice bool_bytes(bool value)
{
    static const uint8_t BYTES[] = {0, 1};
    return (struct slice){&BYTES[value], 1};
}

static struct slice entry_bytes(const struct arrow_array *entries, size_t i)
{
    return entries->type->kind == ARROW_BOOL ? bool_bytes(arrow_bool(entries, i))
                                             : arrow_bytes(entries, i);
}

static struct slice built_entry(const struct arrow_builder *entries, size_t i)
{
    struct arrow_array view = {
        .type = entries->type, .offsets = entries->offsets.data, .values = entries->values.data};
    return entry_bytes(&view, i);
}

/* The slot that has the value, or the free one where it belongs. */
static uint32_t *find_slot(const struct arrow_builder *builder, struct slice value)
{
    for (size_t at = hash_bytes(value.data, value.size);; at++) {
        uint32_t *slot = &builder->slots[at & (builder->slot_count - 1)];
        if (*slot == 0)
            return slot;
        struct slice entry = built_entry(builder->children[0], *slot - 1);
        if (entry.size == value.size &&
            (value.size == 0 || memcmp(entry.data, value.data, value.size) == 0))
            return slot;
    }
}

static bool grow_slots(struct arrow_builder *builder)
{
    const struct arrow_builder *entries = builder->children[0];
    free(builder->slots);
    builder->slot_count = max_u64(2 * builder->slot_count, 64);
    builder->slots = calloc(builder->slot_count, sizeof *builder->slots);
    if (builder->slots == NULL) {
        builder_fail(builder, BUILDER_NO_MEMORY);
        return false;
    }
    for (size_t i = 0; i < entries->length; i++)
        *find_slot(builder, built_entry(entries, i)) = (uint32_t)i + 1;
    return true;
}

/* Where the value is in the child, which gets it if it is new. */
static uint64_t intern(struct arrow_builder *builder, struct slice value)
{
    struct arrow_builder *entries = builder->children[0];
    if (builder_has_failed(builder) ||
        (2 * entries->length >= builder->slot_count && !grow_slots(builder)))
        return 0;
    uint32_t *slot = find_slot(builder, value);
    if (*slot != 0)
        return *slot - 1;
    uint64_t bits = min_u64(8 * builder->type->width - arrow_is_signed(builder->type->index), 31);
    if (entries->length >> bits != 0)
        builder_fail(builder, "it has more distinct values than its indices can count");
    if (entries->type->kind == ARROW_BOOL)
        builder_append_bool(entries, value.data[0] != 0);
    else
        builder_append_bytes(entries, value);
    *slot = (uint32_t)entries->length;
    return *slot - 1;
}

/* Makes the indices so far point into the child. */
static void stop_sharing(struct arrow_builder *builder)
{
    size_t width = builder->type->width;
    for (size_t i = 0; i < builder->length && !builder_has_failed(builder); i++) {
        if (builder->null_count > 0 && !bit_get(builder->validity.data, i))
            continue;
        uint64_t index = 0;
        memcpy(&index, builder->values.data + i * width, width);
        index = intern(builder, entry_bytes(builder->shared, index));
        memcpy(builder->values.data + i * width, &index, width);
    }
    arrow_array_unref(builder->shared);
    builder->shared = NULL;
}

void dictionary_append(struct arrow_builder *builder, struct slice value)
{
    if (builder->shared != NULL)
        stop_sharing(builder);
    uint64_t index = intern(builder, value);
    builder_append_bytes(builder, (struct slice){(const uint8_t *)&index, builder->type->width});
}

bool dictionary_share(struct arrow_builder *builder, const struct arrow_array *array)
{
    if (builder->shared == NULL && builder->children[0]->length == 0 &&
        array->children[0]->length > 0 &&
        arrow_values_size(array->children[0]) <= SHARED_DICTIONARY_LIMIT)
        builder->shared = arrow_array_ref(array->children[0]);
    return builder->shared == array->children[0];
}

void dictionary_merge(struct arrow_builder *builder, const struct arrow_array *array, size_t first,
                      size_t count)
{
    for (size_t i = first; i < first + count; i++) {
        if (arrow_is_null(array, i))
            arrow_append_nulls(builder, 1);
        else
            dictionary_append(builder, entry_bytes(array->children[0], arrow_uint(array, i)));
    }
}
