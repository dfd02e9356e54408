#include "sched/plan.h"

#include <stdbool.h>

#include "base/util.h"

static int compare_extents(const struct extent *a, const struct extent *b)
{
    return compare_u64(a->start, b->start);
}

RB_GENERATE_INTERNAL(extent_map, extent, node, compare_extents, __attribute__((unused)) static)

void plan_insert(struct extent_map *map, struct extent *extent)
{
    RB_INSERT(extent_map, map, extent);
}

void plan_remove(struct extent_map *map, struct extent *extent)
{
    RB_REMOVE(extent_map, map, extent);
}

struct extent *plan_seek(struct extent_map *map, uint64_t offset)
{
    struct extent *found = NULL;
    for (struct extent *at = RB_ROOT(map); at != NULL;) {
        if (at->end > offset) {
            found = at;
            at = RB_LEFT(at, node);
        } else {
            at = RB_RIGHT(at, node);
        }
    }
    return found;
}

struct draft {
    const struct plan_limits *limits;
    const struct extent *seed;
    uint64_t start;
    uint64_t end;
    uint64_t foreign;
    size_t count;
};

static struct extent *neighbour(struct extent *extent, bool forwards)
{
    return forwards ? RB_NEXT(extent_map, NULL, extent) : RB_PREV(extent_map, NULL, extent);
}

/* Grows the draft from `edge` in one direction, and returns its new edge. */
static struct extent *grow(struct draft *draft, struct extent *edge, bool forwards)
{
    const struct plan_limits *limits = draft->limits;
    for (struct extent *next = neighbour(edge, forwards);
         next != NULL && draft->count < limits->max_extents; next = neighbour(next, forwards)) {
        uint64_t gap = forwards ? next->start - draft->end : draft->start - next->end;
        if (gap > limits->max_gap || next->state == EXTENT_IN_FLIGHT)
            break;
        if (next->state == EXTENT_HELD)
            continue;
        uint64_t added = gap + (next->end - next->start);
        uint64_t foreign = draft->foreign + (next->owner != draft->seed->owner ? added : 0);
        if (draft->end - draft->start + added > limits->max_size || foreign > limits->max_foreign)
            break;
        draft->start = min_u64(draft->start, next->start);
        draft->end = max_u64(draft->end, next->end);
        draft->foreign = foreign;
        draft->count++;
        edge = next;
    }
    return edge;
}

size_t plan_fetch(struct extent *seed, const struct plan_limits *limits, struct extent **chosen)
{
    struct draft draft = {
        .limits = limits, .seed = seed, .start = seed->start, .end = seed->end, .count = 1};
    struct extent *at = seed;
    if (seed->state == EXTENT_WANTED) {
        /* Forwards first: that is where the reader of the seed goes next. */
        grow(&draft, seed, true);
        at = grow(&draft, seed, false);
    }
    for (size_t count = 0; count < draft.count; at = neighbour(at, true)) {
        if (at == seed || at->state == EXTENT_WANTED)
            chosen[count++] = at;
    }
    return draft.count;
}
