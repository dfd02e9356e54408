#include "sched/plan.h"

#include <string.h>

#include "support/unit.h"

enum { OBJECT_SIZE = 400, MAX_EXTENTS = OBJECT_SIZE };

/* The model: which extent holds each byte. */
struct layout {
    struct extent_map map;
    struct extent extents[MAX_EXTENTS];
    size_t count;
    struct extent *holder[OBJECT_SIZE];
};

static const char owners[2];

static void add(struct layout *layout, uint64_t start, uint64_t end, enum extent_state state,
                size_t owner)
{
    struct extent *extent = &layout->extents[layout->count++];
    *extent = (struct extent){.start = start, .end = end, .state = state, .owner = &owners[owner]};
    plan_insert(&layout->map, extent);
    for (uint64_t at = start; at < end; at++)
        layout->holder[at] = extent;
}

static void fill_randomly(struct layout *layout, uint64_t *seed)
{
    static const enum extent_state states[] = {EXTENT_WANTED, EXTENT_WANTED, EXTENT_WANTED,
                                               EXTENT_HELD, EXTENT_IN_FLIGHT};
    memset(layout, 0, sizeof *layout);
    for (uint64_t at = random_below(seed, 9); at < OBJECT_SIZE;) {
        uint64_t end = min_u64(at + 1 + random_below(seed, 8), OBJECT_SIZE);
        add(layout, at, end, states[random_below(seed, COUNT_OF(states))], random_below(seed, 2));
        at = end + random_below(seed, 2) * random_below(seed, 12);
    }
}

START_TEST(seek_agrees_with_a_scan_of_the_bytes)
{
    static struct layout layout;
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        fill_randomly(&layout, &seed);
        for (size_t i = 0; i < layout.count; i += 1 + random_below(&seed, 5)) {
            plan_remove(&layout.map, &layout.extents[i]);
            for (uint64_t at = layout.extents[i].start; at < layout.extents[i].end; at++)
                layout.holder[at] = NULL;
        }
        const struct extent *next = NULL;
        for (size_t at = OBJECT_SIZE; at-- > 0;) {
            next = layout.holder[at] != NULL ? layout.holder[at] : next;
            REQUIRE(plan_seek(&layout.map, at) == next);
        }
    }
}
END_TEST

struct model_fetch {
    int64_t first; /* the first and last byte */
    int64_t last;
    uint64_t foreign;
    size_t count;
};

/* Walks away from the fetch a byte at a time, and takes each wanted extent that the limits allow.
 */
static void model_grow(const struct layout *layout, const struct extent *seed,
                       const struct plan_limits *limits, struct model_fetch *fetch, int64_t step)
{
    int64_t *edge = step > 0 ? &fetch->last : &fetch->first;
    for (int64_t at = *edge + step; at >= 0 && at < OBJECT_SIZE; at += step) {
        const struct extent *extent = layout->holder[at];
        uint64_t gap = (uint64_t)((at - *edge) * step - 1);
        if (gap > limits->max_gap || (extent != NULL && extent->state == EXTENT_IN_FLIGHT))
            return;
        if (extent == NULL || extent->state == EXTENT_HELD)
            continue;
        uint64_t added = gap + extent->end - extent->start;
        uint64_t foreign = fetch->foreign + (extent->owner != seed->owner ? added : 0);
        if ((uint64_t)(fetch->last - fetch->first + 1) + added > limits->max_size ||
            foreign > limits->max_foreign || fetch->count == limits->max_extents)
            return;
        fetch->foreign = foreign;
        fetch->count++;
        *edge += (int64_t)added * step;
        at = *edge;
    }
}

static void check_fetch(struct layout *layout, struct extent *seed,
                        const struct plan_limits *limits)
{
    struct model_fetch model = {(int64_t)seed->start, (int64_t)seed->end - 1, 0, 1};
    model_grow(layout, seed, limits, &model, 1);
    model_grow(layout, seed, limits, &model, -1);

    struct extent *chosen[MAX_EXTENTS];
    size_t count = plan_fetch(seed, limits, chosen);
    REQUIRE(count == model.count);
    REQUIRE(chosen[0]->start == (uint64_t)model.first);
    REQUIRE(chosen[count - 1]->end == (uint64_t)model.last + 1);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(chosen[i]->state == EXTENT_WANTED);
        REQUIRE(i == 0 || chosen[i]->start >= chosen[i - 1]->end);
        chosen[i]->state = EXTENT_IN_FLIGHT;
    }
}

START_TEST(fetches_agree_with_the_model)
{
    static struct layout layout;
    uint64_t seed = 2;
    for (int round = 0; round < 2000; round++) {
        fill_randomly(&layout, &seed);
        const struct plan_limits limits = {.max_gap = random_below(&seed, 16),
                                           .max_size = 1 + random_below(&seed, 120),
                                           .max_foreign = random_below(&seed, 60),
                                           .max_extents = 1 + random_below(&seed, 20)};
        for (size_t i = 0; i < 3 * layout.count; i++) {
            struct extent *extent = &layout.extents[random_below(&seed, layout.count)];
            if (extent->state == EXTENT_WANTED)
                check_fetch(&layout, extent, &limits);
        }
    }
}
END_TEST

START_TEST(a_fetch_passes_over_held_bytes_but_not_over_bytes_in_flight)
{
    static struct layout layout;
    add(&layout, 0, 4, EXTENT_WANTED, 0);
    add(&layout, 4, 6, EXTENT_IN_FLIGHT, 0);
    add(&layout, 6, 10, EXTENT_WANTED, 0);
    add(&layout, 10, 12, EXTENT_HELD, 0);
    add(&layout, 13, 20, EXTENT_WANTED, 1);
    const struct plan_limits limits = {8, 100, 100, 10};
    struct extent *chosen[10];
    ck_assert_uint_eq(plan_fetch(&layout.extents[2], &limits, chosen), 2);
    ck_assert_uint_eq(chosen[0]->start, 6);
    ck_assert_uint_eq(chosen[1]->end, 20);
    ck_assert_uint_eq(plan_fetch(&layout.extents[3], &limits, chosen), 1);
}
END_TEST

UNIT_MAIN("sched/plan", seek_agrees_with_a_scan_of_the_bytes, fetches_agree_with_the_model,
          a_fetch_passes_over_held_bytes_but_not_over_bytes_in_flight)
