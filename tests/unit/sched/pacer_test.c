#include "sched/pacer.h"

#include "base/clock.h"
#include "support/unit.h"

#define ROUND_TRIP (20 * MILLISECOND)
#define DEMAND (400 * MIB)

struct path {
    struct pacer pacer;
    uint64_t now;
    uint64_t capacity; /* load that it carries without queueing */
    uint64_t latency;  /* of the last light fetch */
    uint64_t load;     /* that was in flight beside it */
};

/* One round trip of a light client, beside a bulk client that sends all that it may. */
static void run_round(struct path *path, uint64_t demand)
{
    while (path->pacer.bulk_load < demand && pacer_admits_bulk(&path->pacer, path->now))
        pacer_bulk_started(&path->pacer, MIB);
    path->load = path->pacer.bulk_load;
    path->latency = ROUND_TRIP * max_u64(path->load, path->capacity) / path->capacity;
    pacer_bulk_ended(&path->pacer, path->load);
    pacer_light_ended(&path->pacer, path->now, path->now + path->latency);
    path->now += path->latency;
}

START_TEST(a_narrow_path_stays_full_without_a_queue_whoever_came_first)
{
    for (int rounds_alone = 0; rounds_alone <= 5; rounds_alone += 5) {
        struct path path = {.now = 10 * SECOND, .capacity = 20 * MIB};
        for (int i = 0; i < rounds_alone; i++)
            run_round(&path, 0);
        for (int i = 0; i < 200; i++) {
            run_round(&path, DEMAND);
            REQUIRE((rounds_alone == 0 && i < 4) || path.latency < 2 * ROUND_TRIP);
            REQUIRE(i < 40 || path.load >= path.capacity);
        }
    }
}
END_TEST

START_TEST(a_wide_path_is_soon_left_to_the_bulk_client)
{
    struct path path = {.now = 10 * SECOND, .capacity = GIB};
    run_round(&path, 0);
    for (int i = 0; i < 45; i++)
        run_round(&path, DEMAND);
    ck_assert_uint_eq(path.load, DEMAND);
}
END_TEST

START_TEST(pacing_ends_when_the_light_client_goes)
{
    struct path path = {.now = 10 * SECOND, .capacity = 20 * MIB};
    for (int i = 0; i < 20; i++)
        run_round(&path, DEMAND);
    pacer_bulk_started(&path.pacer, DEMAND);
    ck_assert(!pacer_admits_bulk(&path.pacer, path.now));
    ck_assert(pacer_admits_bulk(&path.pacer, path.now + SECOND));
}
END_TEST

UNIT_MAIN("sched/pacer", a_narrow_path_stays_full_without_a_queue_whoever_came_first,
          a_wide_path_is_soon_left_to_the_bulk_client, pacing_ends_when_the_light_client_goes)
