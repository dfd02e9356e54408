/* Readers get exact bytes, and their fetches are shared, merged and cancelled. */
#include "support/sched_rig.h"
#include "support/unit.h"

START_TEST(overlapping_ranges_across_a_split_are_fetched_once)
{
    set_up((struct sched_options){.remote_split = 4});
    struct consumer consumer = CONSUMER({objects[0], 0, 12}, {objects[0], 6, 4});
    start(&consumer, SCHED_FOREGROUND);
    finish_all_newest_first();
    ck_assert(consumer.reader == NULL && consumer.failures == 0);
    ck_assert_uint_eq(fake.reads, 3);
    ck_assert_uint_eq(fake.bytes, 12);
    tear_down();
}
END_TEST

START_TEST(a_batch_larger_than_the_budget_ends_whatever_is_answered_first)
{
    set_up((struct sched_options){.io_memory = 1 * MIB});
    struct consumer consumer = CONSUMER({objects[0], 0, 4 * MIB}, {objects[1], 0, 10});
    start(&consumer, SCHED_FOREGROUND);
    finish_all_newest_first();
    ck_assert_ptr_null(consumer.reader);
    ck_assert_uint_eq(fake.bytes, 4 * MIB + 10);
    tear_down();
}
END_TEST

START_TEST(a_client_that_leaves_cancels_only_what_nobody_else_wants)
{
    set_up((struct sched_options){0});
    struct consumer leaver = CONSUMER({objects[0], 0, 100}, {objects[1], 0, 100});
    struct consumer stayer = CONSUMER({objects[0], 50, 20});
    start(&leaver, SCHED_FOREGROUND);
    start(&stayer, SCHED_FOREGROUND);
    ck_assert_uint_eq(fake.reads, 2);
    on_loop(leave_on_loop, &leaver);
    settle();
    ck_assert_uint_eq(fake.cancels, 1);
    ck_assert_ptr_nonnull(fake.pending[1]->backend_state);

    struct consumer latecomer = CONSUMER({objects[1], 0, 100});
    start(&latecomer, SCHED_FOREGROUND);
    finish_all_newest_first();
    ck_assert(stayer.reader == NULL && stayer.failures == 0);
    ck_assert(latecomer.reader == NULL && latecomer.failures == 0);
    tear_down();
}
END_TEST

START_TEST(queued_neighbours_of_different_clients_merge)
{
    set_up((struct sched_options){.remote_fetches = 1, .remote_gap = 64});
    struct consumer consumers[] = {CONSUMER({objects[1], 0, 1}), CONSUMER({objects[0], 150, 100}),
                                   CONSUMER({objects[0], 0, 100}),
                                   CONSUMER({objects[0], 315, 100})};
    for (size_t i = 0; i < COUNT_OF(consumers); i++)
        start(&consumers[i], SCHED_FOREGROUND);
    finish_read(0, STATUS_OK);
    ck_assert_uint_eq(fake.pending[0]->offset, 0);
    ck_assert_uint_eq(end_of(fake.pending[0]), 250);
    tear_down();
    ck_assert_uint_eq(fake.reads, 3);
}
END_TEST

static void start_random(struct consumer *consumer, uint64_t *seed)
{
    *consumer = (struct consumer){.count = random_below(seed, MAX_RANGES),
                                  .stalled = random_below(seed, 8) == 0};
    for (size_t i = 0; i < consumer->count; i++)
        consumer->ranges[i] =
            (struct byte_range){objects[random_below(seed, 3)], random_below(seed, 2 * MIB),
                                random_below(seed, UINT64_C(1) << random_below(seed, 18))};
    start(consumer, random_below(seed, 6) == 0 ? SCHED_BACKGROUND : SCHED_FOREGROUND);
}

static void resume_on_loop(void *context)
{
    struct consumer *consumer = context;
    consumer->stalled = false;
    consume(consumer);
}

static void require_no_byte_in_flight_twice(void *context)
{
    (void)context;
    for (size_t i = 0; i < fake.pending_count; i++) {
        for (size_t j = 0; j < i; j++) {
            const struct object_read *a = fake.pending[i];
            const struct object_read *b = fake.pending[j];
            if (a->object != b->object || a->backend_state != NULL || b->backend_state != NULL)
                continue;
            /* Only a gap that an older read throws away may be read by a newer one. */
            uint64_t at = b->offset;
            for (size_t part = 0; part < b->part_count; at += b->parts[part++].size)
                REQUIRE(b->parts[part].data == NULL || at >= end_of(a) ||
                        at + b->parts[part].size <= a->offset);
        }
    }
}

START_TEST(random_clients_get_exact_bytes_within_the_budget)
{
    static struct consumer consumers[12];
    uint64_t seed = 4;
    for (uint64_t round = 0; round < 8; round++) {
        bool has_regions = round >= 6;
        set_up(
            (struct sched_options){.io_memory = (1 + round) * MIB,
                                   .cache_memory = has_regions ? 16 * MIB : round % 3 * 300 * KIB,
                                   .fetches_regions = has_regions,
                                   .remote_fetches = 2 + round * 5,
                                   .remote_gap = round * 8 * KIB});
        for (int step = 0; step < 1000; step++) {
            struct consumer *consumer = &consumers[random_below(&seed, COUNT_OF(consumers))];
            uint64_t choice = random_below(&seed, 40);
            if (choice < 5) {
                on_loop(leave_on_loop, consumer);
                start_random(consumer, &seed);
            } else if (choice < 7) {
                on_loop(resume_on_loop, consumer);
            } else {
                finish_read(random_next(&seed), choice == 7 ? STATUS_UNAVAILABLE : STATUS_OK);
            }
            settle();
            on_loop(require_no_byte_in_flight_twice, NULL);
        }
        for (size_t i = 0; i < COUNT_OF(consumers); i++)
            on_loop(resume_on_loop, &consumers[i]);
        while (!sched_is_idle(sched))
            finish_read(0, STATUS_OK);
        tear_down();
    }
}
END_TEST

UNIT_MAIN("sched/reader", overlapping_ranges_across_a_split_are_fetched_once,
          a_batch_larger_than_the_budget_ends_whatever_is_answered_first,
          a_client_that_leaves_cancels_only_what_nobody_else_wants,
          queued_neighbours_of_different_clients_merge,
          random_clients_get_exact_bytes_within_the_budget)
