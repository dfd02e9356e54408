/* How the slots and the memory are divided among clients and buckets. */
#include <stdlib.h>
#include <unistd.h>

#include "sched/internal.h"
#include "support/sched_rig.h"
#include "support/unit.h"

static void scatter(struct consumer *consumer, struct object *object)
{
    for (consumer->count = 0; consumer->count < MAX_RANGES; consumer->count++)
        consumer->ranges[consumer->count] = (struct byte_range){object, consumer->count * MIB, 10};
}

START_TEST(a_bulk_reader_leaves_slots_for_a_small_one)
{
    set_up((struct sched_options){.remote_fetches = 6});
    struct consumer bulk = {0};
    scatter(&bulk, objects[0]);
    struct consumer small = CONSUMER({objects[1], 0, 10});
    start(&bulk, SCHED_FOREGROUND);
    start(&small, SCHED_FOREGROUND);
    ck_assert_ptr_eq(fake.pending[fake.pending_count - 1]->object, objects[1]);
    tear_down();
}
END_TEST

START_TEST(a_reader_pulls_background_work_forward)
{
    set_up((struct sched_options){.remote_fetches = 1});
    struct consumer background = {0};
    scatter(&background, objects[0]);
    struct consumer reader = CONSUMER({objects[1], 0, 10}, {objects[0], 20 * MIB, 10});
    start(&background, SCHED_BACKGROUND);
    start(&reader, SCHED_FOREGROUND);
    for (int i = 0; i < 5; i++)
        finish_read(0, STATUS_OK);
    ck_assert_ptr_null(reader.reader);
    tear_down();
    ck_assert_uint_eq(fake.reads, MAX_RANGES + 1);
}
END_TEST

/* Clients of one tenant. Each wants MAX_RANGES fetches that no other does. */
struct crowd {
    struct tenant tenant;
    size_t clients;
    enum sched_priority priority;
};

static void start_crowd(const struct crowd *crowd, struct object *object)
{
    static struct consumer consumers[2][16];
    for (size_t i = 0; i < crowd->clients; i++) {
        struct consumer *consumer = &consumers[object == objects[1]][i];
        *consumer = (struct consumer){0};
        scatter(consumer, object);
        for (size_t j = 0; j < consumer->count; j++)
            consumer->ranges[j].offset += i * KIB;
        struct sched_client *client = sched_client_new(sched, &crowd->tenant, crowd->priority);
        client->is_for_worker = true; /* so it is not timed, and the pacer stays out of it */
        start_as(consumer, client);
    }
}

static size_t in_flight_for(const struct object *object)
{
    size_t count = 0;
    for (size_t i = 0; i < fake.pending_count; i++)
        count += fake.pending[i]->object == object;
    return count;
}

START_TEST(slots_go_by_key_then_process_and_jobs_have_a_fifth)
{
    static const struct {
        struct crowd first, second;
        size_t expected[2];
    } cases[] = {
        {{{"a", 1, 1, false}, 16, SCHED_FOREGROUND},
         {{"b", 1, 1, false}, 2, SCHED_FOREGROUND},
         {15, 15}},
        {{{"", 1, 1, false}, 16, SCHED_FOREGROUND},
         {{"", 1, 2, false}, 2, SCHED_FOREGROUND},
         {15, 15}},
        {{{"a", 1, 1, false}, 16, SCHED_FOREGROUND},
         {{"b", 4, 1, false}, 2, SCHED_FOREGROUND},
         {6, 23}},
        {{{"a", 1, 1, false}, 16, SCHED_FOREGROUND},
         {{"a", 1, 0, false}, 4, SCHED_BACKGROUND},
         {23, 6}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        set_up((struct sched_options){.remote_fetches = 32});
        start_crowd(&cases[i].first, objects[0]);
        start_crowd(&cases[i].second, objects[1]);
        for (int ended = 0; ended < 40; ended++)
            finish_read(0, STATUS_OK);
        for (size_t j = 0; j < 2; j++)
            ck_assert_int_le(labs((long)in_flight_for(objects[j]) - (long)cases[i].expected[j]), 1);
        tear_down();
    }
}
END_TEST

START_TEST(the_batches_of_one_process_end_one_after_the_other)
{
    set_up((struct sched_options){.remote_fetches = 8});
    struct consumer batches[2] = {0};
    for (size_t i = 0; i < COUNT_OF(batches); i++) {
        scatter(&batches[i], objects[i]);
        start_as(&batches[i], sched_client_new(sched, &(struct tenant){0}, SCHED_FOREGROUND));
    }
    for (int ended = 0; ended < 8; ended++)
        finish_read(0, STATUS_OK);
    ck_assert_uint_eq(in_flight_for(objects[1]), 1);
    tear_down();
}
END_TEST

START_TEST(background_work_takes_what_a_reader_leaves_idle)
{
    set_up((struct sched_options){0});
    struct consumer reader = CONSUMER({objects[1], 0, 100}, {objects[1], MIB, 100});
    const struct crowd job = {.clients = 1, .priority = SCHED_BACKGROUND};
    start(&reader, SCHED_FOREGROUND);
    finish_read(0, STATUS_OK);
    start_crowd(&job, objects[0]);
    ck_assert_uint_eq(in_flight_for(objects[0]), MAX_RANGES);
    tear_down();
}
END_TEST

static void finish_reads_of_other_bucket(void *context)
{
    (void)context;
    for (size_t i = fake.pending_count; i-- > 0;) {
        if (fake.pending[i]->object == objects[2] || fake.pending[i]->backend_state != NULL)
            complete(i, STATUS_OK);
    }
}

START_TEST(a_silent_bucket_leaves_slots_and_memory_to_another)
{
    static struct consumer stuck[200];
    set_up((struct sched_options){.io_memory = 1 * MIB, .remote_fetches = 8});
    for (size_t i = 0; i < COUNT_OF(stuck); i++) {
        stuck[i] = (struct consumer)CONSUMER({objects[0], i * 256 * KIB, 128 * KIB});
        start(&stuck[i], SCHED_FOREGROUND);
    }
    ck_assert_uint_eq(fake.pending_count, 8);
    ck_assert_uint_gt(sched->budget.starved_accounts, 0);
    struct consumer other = CONSUMER({objects[2], 0, 2 * MIB});
    start(&other, SCHED_FOREGROUND);
    while (other.reader != NULL) {
        ck_assert_uint_gt(in_flight_for(objects[2]), 0);
        on_loop(finish_reads_of_other_bucket, NULL);
        settle();
    }
    for (size_t i = 0; i < COUNT_OF(stuck); i++)
        on_loop(leave_on_loop, &stuck[i]);
    settle();
    tear_down();
}
END_TEST

static void count_starved(void *count)
{
    *(size_t *)count = sched->budget.starved_accounts;
}

START_TEST(silent_readers_give_back_what_is_beyond_their_share)
{
    static struct consumer stuck[12];
    set_up((struct sched_options){.io_memory = 1 * MIB});
    for (size_t i = 0; i < COUNT_OF(stuck); i++) {
        stuck[i] = (struct consumer)CONSUMER({objects[0], i * MIB, 512 * KIB});
        start(&stuck[i], SCHED_FOREGROUND);
    }
    size_t starved = sched->budget.starved_accounts;
    ck_assert_uint_gt(starved, 0);
    for (; starved > 0; on_loop(count_starved, &starved)) {
        usleep(10000);
        on_loop(finish_reads_of_other_bucket, NULL); /* and those that were cancelled */
    }
    while (!sched_is_idle(sched))
        finish_read(0, STATUS_OK);
    for (size_t i = 0; i < COUNT_OF(stuck); i++)
        ck_assert(stuck[i].failures == 0 && stuck[i].offset == 512 * KIB);
    tear_down();
}
END_TEST

UNIT_MAIN("sched/fairness", a_bulk_reader_leaves_slots_for_a_small_one,
          a_reader_pulls_background_work_forward,
          slots_go_by_key_then_process_and_jobs_have_a_fifth,
          the_batches_of_one_process_end_one_after_the_other,
          background_work_takes_what_a_reader_leaves_idle,
          a_silent_bucket_leaves_slots_and_memory_to_another,
          silent_readers_give_back_what_is_beyond_their_share)
