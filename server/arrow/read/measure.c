/* Finds where a range of elements is, and how much memory it needs, before any is allocated. */
#include "arrow/read/internal.h"

/* What a located value takes besides its bytes: an offset, a position and a size. */
enum { LOCATED_WIDTH = 24 };

/* A negative number of 4 bytes comes out as large as one of 8. */
static uint64_t load_signed(const uint8_t *at, size_t width)
{
    return width == 4 ? (uint64_t)(int32_t)load_le32(at) : load_le64(at);
}

static bool bad_offsets(const struct node *node, struct status *status)
{
    return MALFORMED(status, "the offsets of the field '%.300s' are out of range", node->name);
}

bool node_bounds(const struct body *body, const struct node *node, uint64_t first, uint64_t count,
                 struct bounds *bounds, struct status *status)
{
    size_t width = node->sent->width;
    uint8_t start[8], end[8];
    if (!body_read(body, &node->offsets, first * width, start, width, status) ||
        !body_read(body, &node->offsets, (first + count) * width, end, width, status))
        return false;
    *bounds = (struct bounds){load_signed(start, width), load_signed(end, width)};
    uint64_t limit = node->child_count > 0 ? node->children[0].length : node->values.size;
    return (bounds->start <= bounds->end && bounds->end <= limit) || bad_offsets(node, status);
}

/* `at` is the view's own position among the views. */
static bool decode_byte_view(const struct node *node, const uint8_t *bytes, uint64_t at,
                             struct view *view)
{
    uint64_t size = load_signed(bytes, 4), start = at + 4;
    view->extent = &node->offsets;
    if (size > VIEW_INLINE_SIZE) {
        uint64_t index = load_signed(bytes + 8, 4);
        if (index >= node->view_data_count)
            return false;
        view->extent = &node->view_data[index];
        start = load_signed(bytes + 12, 4);
    }
    view->bounds = (struct bounds){start, start + size};
    return range_fits(start, size, view->extent->size);
}

static bool decode_list_view(const struct node *node, const uint8_t *offset, const uint8_t *size,
                             struct view *view)
{
    uint64_t start = load_signed(offset, node->sent->width);
    uint64_t count = load_signed(size, node->sent->width);
    view->bounds = (struct bounds){start, start + count};
    return range_fits(start, count, node->children[0].length);
}

bool node_views(const struct body *body, const struct node *node, uint64_t first, size_t count,
                struct view *views, struct status *status)
{
    bool is_list = node->child_count > 0, has_nulls = node->validity.size > 0;
    size_t width = is_list ? node->sent->width : VIEW_SIZE;
    uint8_t heads[VIEWS_AT_ONCE * VIEW_SIZE], sizes[VIEWS_AT_ONCE * 8];
    uint8_t validity[VIEWS_AT_ONCE / 8 + 1];
    if (!body_read(body, &node->offsets, first * width, heads, count * width, status) ||
        (is_list && !body_read(body, &node->values, first * width, sizes, count * width, status)) ||
        (has_nulls && !body_read(body, &node->validity, first / 8, validity,
                                 bitmap_size(first % 8 + count), status)))
        return false;
    for (size_t i = 0; i < count; i++) {
        views[i] = (struct view){.is_null = has_nulls && !bit_get(validity, first % 8 + i)};
        const uint8_t *head = heads + i * width;
        if (!views[i].is_null &&
            !(is_list ? decode_list_view(node, head, sizes + i * width, &views[i])
                      : decode_byte_view(node, head, (first + i) * width, &views[i])))
            return bad_offsets(node, status);
    }
    return true;
}

/* Adds without overflow: whatever is over the largest bound is as good as any other such size. */
static void add(struct gauge *gauge, uint64_t count, uint64_t width)
{
    gauge->size = min_u64(gauge->size + min_u64(count, 2 * GIB) * width, 2 * GIB);
}

static void add_bytes(const struct node *node, const struct extent *extent, struct bounds bounds,
                      struct gauge *gauge)
{
    uint64_t size = bounds.end - bounds.start;
    if (node->is_located && extent->is_spooled)
        return;
    uint64_t allowed = node->is_located ? min_u64(size, gauge->allowance) : 0;
    gauge->allowance -= allowed;
    add(gauge, size - allowed, 1);
}

/* NOLINTBEGIN(misc-no-recursion): types nest at most ARROW_MAX_DEPTH deep */

static bool measure_views(const struct body *body, const struct node *node, uint64_t first,
                          uint64_t count, struct gauge *gauge, struct status *status)
{
    struct view views[VIEWS_AT_ONCE];
    for (uint64_t done = 0; done < count && gauge->size <= gauge->most; done += VIEWS_AT_ONCE) {
        size_t step = min_u64(count - done, VIEWS_AT_ONCE);
        if (!node_views(body, node, first + done, step, views, status))
            return false;
        for (const struct view *view = views; view < views + step; view++) {
            struct bounds bounds = view->bounds;
            if (view->extent != NULL)
                add_bytes(node, view->extent, bounds, gauge);
            else if (!view->is_null && !node_measure(body, node->children, bounds.start,
                                                     bounds.end - bounds.start, gauge, status))
                return false;
        }
    }
    return true;
}

bool node_measure(const struct body *body, const struct node *node, uint64_t first, uint64_t count,
                  struct gauge *gauge, struct status *status)
{
    const struct arrow_type *type = node->sent;
    struct bounds bounds;
    /* Even a null takes a byte here, which bounds the work as well as the memory. */
    add(gauge, count, node->is_located ? LOCATED_WIDTH : max_u64(type->width, 1));
    if (count == 0 || gauge->size > gauge->most)
        return true;
    if (node->is_view)
        return measure_views(body, node, first, count, gauge, status);
    switch (type->layout) {
    case ARROW_LAYOUT_BYTES:
        if (!node_bounds(body, node, first, count, &bounds, status))
            return false;
        add_bytes(node, &node->values, bounds, gauge);
        return true;
    case ARROW_LAYOUT_LIST:
        return node_bounds(body, node, first, count, &bounds, status) &&
               node_measure(body, node->children, bounds.start, bounds.end - bounds.start, gauge,
                            status);
    case ARROW_LAYOUT_FIXED_LIST:
        return node_measure(body, node->children, first * type->list_size, count * type->list_size,
                            gauge, status);
    case ARROW_LAYOUT_STRUCT:
        for (size_t i = 0; i < node->child_count; i++) {
            if (!node_measure(body, &node->children[i], first, count, gauge, status))
                return false;
        }
        return true;
    default:
        return true;
    }
}

/* NOLINTEND(misc-no-recursion) */
