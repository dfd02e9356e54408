#include "lance/write/deletions.h"

/* A container has the members that share their upper 16 bits. */
enum { COOKIE = 12346, CONTAINER_SPAN = 1 << 16, MAX_ARRAY_MEMBERS = 4096 };

static void store_le(uint8_t *at, uint64_t value, size_t width)
{
    value = htole64(value);
    memcpy(at, &value, width);
}

static uint64_t next_member(const struct offset_set *set, uint64_t from)
{
    return from < set->end ? offset_set_next(set, (uint32_t)from) : UINT64_MAX;
}

static uint64_t members_below(const struct offset_set *set, uint64_t offset)
{
    return offset < set->end ? offset - offset_set_absent_below(set, (uint32_t)offset) : set->count;
}

static uint64_t container_end(uint64_t member)
{
    return member - member % CONTAINER_SPAN + CONTAINER_SPAN;
}

static void put_container(struct buffer *out, const struct offset_set *set, uint64_t first,
                          uint64_t count)
{
    bool is_array = count <= MAX_ARRAY_MEMBERS;
    size_t size = is_array ? 2 * count : CONTAINER_SPAN / 8;
    uint8_t *content = memset(buffer_extend(out, size), 0, size);
    for (uint64_t i = 0, member = first; i < count; i++, member = next_member(set, member + 1)) {
        if (is_array)
            store_le(content + 2 * i, member, 2);
        else
            content[member % CONTAINER_SPAN / 8] |= (uint8_t)(1U << member % 8);
    }
}

void lance_put_roaring(struct buffer *out, const struct offset_set *set)
{
    size_t containers = 0;
    for (uint64_t at = next_member(set, 0); at < set->end; at = next_member(set, container_end(at)))
        containers++;
    size_t start = out->size, keys = start + 8, positions = keys + 4 * containers;
    buffer_extend(out, 8 + 8 * containers);
    store_le(out->data + start, COOKIE, 4);
    store_le(out->data + start + 4, containers, 4);

    uint64_t first = next_member(set, 0);
    for (size_t i = 0; i < containers; i++) {
        uint64_t count = members_below(set, container_end(first)) - members_below(set, first);
        store_le(out->data + keys + 4 * i, first / CONTAINER_SPAN | (count - 1) << 16, 4);
        store_le(out->data + positions + 4 * i, out->size - start, 4);
        put_container(out, set, first, count);
        first = next_member(set, container_end(first));
    }
}
