/* What the scheduler keeps in its caches, and what it fetches on a guess. */
#include <semaphore.h>
#include <stdlib.h>

#include "sched/cache/disk_cache.h"
#include "sched/internal.h"
#include "support/sched_rig.h"
#include "support/unit.h"

static sem_t disk_may_write;

static void hold_up_the_disk(struct task *task)
{
    (void)task;
    sem_wait(&disk_may_write);
}

/* Nothing is written to the cache until let_the_disk_catch_up(). */
static struct disk_cache *set_up_with_a_stuck_disk(uint64_t cache_memory)
{
    static struct task obstacle = {.run = hold_up_the_disk};
    struct status status;
    char *directory = unit_directory();
    struct disk_cache *disk = disk_cache_open(directory, 64 * MIB, &status);
    free(directory);
    set_up((struct sched_options){.io_memory = 8 * MIB,
                                  .cache_memory = cache_memory,
                                  .disk_cache = disk,
                                  .remote_split = 256 * KIB});
    ck_assert(object_confirm(objects[0], &(struct object_identity){OBJECT_SIZE, "x"}, &status));
    sem_init(&disk_may_write, 0, 0);
    workers_submit(sched->cache_writer, &obstacle);
    return disk;
}

static void let_the_disk_catch_up(void)
{
    sem_post(&disk_may_write);
    while (!sched_is_idle(sched)) {
        workers_drain(sched->cache_writer);
        finish_read(0, STATUS_OK);
    }
}

static uint64_t bytes_on_disk(struct disk_cache *disk)
{
    uint64_t total = 0, start, end = 0;
    while (disk_cache_find(disk, objects[0], end, OBJECT_SIZE, &start, &end))
        total += end - start;
    return total;
}

START_TEST(a_slow_disk_holds_up_warming_and_misses_none_of_it)
{
    struct disk_cache *disk = set_up_with_a_stuck_disk(0);
    struct consumer warming = CONSUMER({objects[0], 0, 6 * MIB});
    start_as(&warming, sched_client_new_warming(sched, &(struct tenant){0}));
    ck_assert_uint_gt(fake.bytes, 3 * MIB); /* more is on its way than may wait for the disk */
    finish_all_newest_first();
    uint64_t delivered_early = warming.offset;
    let_the_disk_catch_up();
    ck_assert_uint_eq(bytes_on_disk(disk), 6 * MIB);
    ck_assert_uint_eq(delivered_early, 0);
    tear_down();
    disk_cache_close(disk);
}
END_TEST

START_TEST(a_slow_disk_holds_up_no_reader_and_warming_makes_up_for_it)
{
    struct disk_cache *disk = set_up_with_a_stuck_disk(16 * MIB);
    struct consumer reader = CONSUMER({objects[0], 0, 6 * MIB});
    struct consumer warming[] = {reader, reader};
    start(&reader, SCHED_FOREGROUND);
    finish_all_newest_first();
    ck_assert_ptr_null(reader.reader);
    let_the_disk_catch_up();
    ck_assert_uint_lt(bytes_on_disk(disk), 3 * MIB);

    for (size_t i = 0; i < COUNT_OF(warming); i++)
        start_as(&warming[i], sched_client_new_warming(sched, &(struct tenant){0}));
    let_the_disk_catch_up();
    ck_assert_uint_eq(bytes_on_disk(disk), 6 * MIB);
    ck_assert_uint_eq(fake.bytes, 6 * MIB);
    tear_down();
    disk_cache_close(disk);
}
END_TEST

START_TEST(a_failure_is_not_cached_and_spares_its_neighbours)
{
    set_up((struct sched_options){.cache_memory = 1 * MIB, .remote_gap = 64});
    struct consumer first = CONSUMER({objects[0], 0, 10});
    struct consumer second = first;
    struct consumer third = first;
    start(&first, SCHED_FOREGROUND);
    finish_read(0, STATUS_UNAVAILABLE);
    start(&second, SCHED_FOREGROUND);
    finish_read(0, STATUS_OK);
    start(&third, SCHED_FOREGROUND);
    ck_assert(first.failures == 1 && second.failures == 0 && third.reader == NULL);
    ck_assert_uint_eq(fake.reads, 2);

    struct consumer past_the_end =
        CONSUMER({objects[0], OBJECT_SIZE - 20, 10}, {objects[0], OBJECT_SIZE - 5, 10});
    start(&past_the_end, SCHED_FOREGROUND);
    tear_down();
    ck_assert_uint_eq(past_the_end.failures, 1);
}
END_TEST

/* Leaves a read pending that has grown from 16 KiB to the 2 MiB between the misses. */
static void start_guess(struct consumer *consumer)
{
    set_up((struct sched_options){.cache_memory = 16 * MIB, .fetches_regions = true});
    const uint64_t offsets[] = {0, MIB + 16 * KIB, 2 * MIB, 500 * KIB};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        finish_all_newest_first();
        *consumer = (struct consumer)CONSUMER({objects[0], offsets[i], 16 * KIB});
        start(consumer, SCHED_FOREGROUND);
    }
    ck_assert(fake.pending_count == 1 && fake.bytes > MIB);
}

START_TEST(a_guess_that_fails_harms_nobody)
{
    struct consumer first;
    start_guess(&first);
    struct consumer joiner = CONSUMER({objects[0], 100 * KIB, 10});
    start(&joiner, SCHED_FOREGROUND);
    ck_assert_uint_eq(fake.pending_count, 1);
    finish_read(0, STATUS_UNAVAILABLE);
    ck_assert_uint_eq(fake.pending_count, 2);
    tear_down();
    ck_assert(first.reader == NULL && joiner.reader == NULL);
    ck_assert_uint_eq(first.failures + joiner.failures, 0);
}
END_TEST

START_TEST(a_guess_is_cancelled_with_its_reader)
{
    struct consumer consumer;
    start_guess(&consumer);
    on_loop(leave_on_loop, &consumer);
    settle();
    tear_down();
    ck_assert(fake.cancels == 1 && fake.reads == 4);
}
END_TEST

/* Reads 8 KiB rows in a new order, and returns how many needed no fetch. */
static size_t hits_of_epoch(size_t rows, size_t stride)
{
    struct sched_client *client = sched_client_new(sched, &(struct tenant){0}, SCHED_FOREGROUND);
    sched_client_begin_epoch(client);
    uint64_t reads = fake.reads;
    for (size_t first = 0; first < rows; first += 16) {
        struct consumer batch = {.count = 16};
        for (size_t i = 0; i < batch.count; i++)
            batch.ranges[i] =
                (struct byte_range){objects[0], (first + i) * stride % rows * 16 * KIB, 8 * KIB};
        start_borrowing(&batch, client);
        finish_all_newest_first();
        ck_assert_ptr_null(batch.reader);
    }
    sched_client_release(client);
    return rows - (fake.reads - reads);
}

START_TEST(an_epoch_uses_all_that_the_last_one_left)
{
    const size_t rows = 2048;
    set_up((struct sched_options){.cache_memory = rows * 8 * KIB / 4, .fetches_regions = true});
    ck_assert_uint_eq(hits_of_epoch(rows, 1237), 0);
    ck_assert_uint_ge(hits_of_epoch(rows, 791), rows * 47 / 200);
    ck_assert_uint_ge(hits_of_epoch(rows, 1555), rows * 47 / 200);
    tear_down();
}
END_TEST

UNIT_MAIN("sched/caching", a_slow_disk_holds_up_warming_and_misses_none_of_it,
          a_slow_disk_holds_up_no_reader_and_warming_makes_up_for_it,
          a_failure_is_not_cached_and_spares_its_neighbours, a_guess_that_fails_harms_nobody,
          a_guess_is_cancelled_with_its_reader, an_epoch_uses_all_that_the_last_one_left)
