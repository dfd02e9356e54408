#include "support/sched_rig.h"

#include <string.h>

#include "base/observe/metrics.h"
#include "support/unit.h"

struct fake_store fake;
struct sched *sched;
struct object *objects[3];
static struct loops *loops;

static uint8_t byte_at(const struct object *object, uint64_t offset)
{
    return (uint8_t)((offset * 0x9E3779B1 >> 13) + (object == objects[1]));
}

uint64_t end_of(const struct object_read *read)
{
    uint64_t end = read->offset;
    for (size_t i = 0; i < read->part_count; i++)
        end += read->parts[i].size;
    return end;
}

static void fake_start(struct store *store, struct object_read *read)
{
    (void)store;
    REQUIRE(fake.pending_count < MAX_PENDING);
    read->backend_state = NULL;
    fake.pending[fake.pending_count++] = read;
    fake.reads++;
    fake.bytes += end_of(read) - read->offset;
}

static void fake_cancel(struct store *store, struct object_read *read)
{
    REQUIRE(read->backend_state == NULL);
    read->backend_state = store;
    fake.cancels++;
}

void complete(size_t index, enum status_code code)
{
    struct object_read *read = fake.pending[index];
    memmove(&fake.pending[index], &fake.pending[index + 1],
            (--fake.pending_count - index) * sizeof(struct object_read *));
    code = read->backend_state != NULL ? STATUS_CANCELLED : code;
    code = end_of(read) > OBJECT_SIZE ? STATUS_DATA_LOSS : code;
    uint64_t offset = read->offset;
    for (size_t i = 0; i < read->part_count; offset += read->parts[i++].size) {
        for (size_t at = 0; read->parts[i].data != NULL && at < read->parts[i].size; at++)
            read->parts[i].data[at] = code == STATUS_OK ? byte_at(read->object, offset + at) : 0;
    }
    status_set(&read->status, code, "injected");
    read->done(read);
}

static void check_span(struct consumer *consumer, const struct span *span)
{
    for (size_t i = 0; i < span->size; i++, consumer->offset++) {
        for (; consumer->offset == consumer->ranges[consumer->range].length; consumer->range++)
            consumer->offset = 0;
        const struct byte_range *range = &consumer->ranges[consumer->range];
        REQUIRE(span->data[i] == byte_at(range->object, range->offset + consumer->offset));
    }
}

void consume(void *context)
{
    struct consumer *consumer = context;
    while (consumer->reader != NULL && !consumer->stalled) {
        struct reader_failure failure;
        struct span span;
        if (reader_poll(consumer->reader) > 0) {
            REQUIRE(reader_peek(consumer->reader, 0, 10007, &span, 1) == 1);
            check_span(consumer, &span);
            reader_consume(consumer->reader, span.size);
        } else if (reader_failed(consumer->reader, &failure)) {
            REQUIRE(failure.status->code != STATUS_CANCELLED && failure.range >= consumer->range);
            consumer->failures++;
            consumer->range = failure.range + 1;
            consumer->offset = 0;
            reader_skip_failure(consumer->reader);
        } else if (reader_remaining(consumer->reader) == 0) {
            reader_free(consumer->reader);
            consumer->reader = NULL;
        } else {
            return;
        }
    }
}

void on_loop(void (*step)(void *), void *context)
{
    loop_call(loops_get(loops, 0), step, context);
}

static void nothing(void *context)
{
    (void)context;
}

void settle(void)
{
    for (int i = 0; i < 4; i++)
        on_loop(nothing, NULL);
}

struct start {
    struct consumer *consumer;
    struct sched_client *client;
};

static void start_on_loop(void *context)
{
    const struct start *start = context;
    struct consumer *consumer = start->consumer;
    consumer->reader = reader_new(start->client, consumer->ranges, consumer->count, READ_FOR_CLIENT,
                                  consume, consumer);
    reader_poll(consumer->reader);
    consume(consumer);
}

void start_as(struct consumer *consumer, struct sched_client *client)
{
    on_loop(start_on_loop, &(struct start){consumer, client});
    sched_client_release(client);
    settle();
}

void start_borrowing(struct consumer *consumer, struct sched_client *client)
{
    on_loop(start_on_loop, &(struct start){consumer, client});
    settle();
}

void start(struct consumer *consumer, enum sched_priority priority)
{
    static struct tenant tenant;
    tenant.process++;
    start_as(consumer, sched_client_new(sched, &tenant, priority));
}

void leave_on_loop(void *context)
{
    struct consumer *consumer = context;
    reader_free(consumer->reader);
    consumer->reader = NULL;
}

struct completion {
    uint64_t choice;
    enum status_code code;
};

static void complete_on_loop(void *context)
{
    const struct completion *completion = context;
    if (fake.pending_count > 0)
        complete(completion->choice % fake.pending_count, completion->code);
}

void finish_read(uint64_t choice, enum status_code code)
{
    on_loop(complete_on_loop, &(struct completion){choice, code});
    settle();
}

void finish_all_newest_first(void)
{
    while (fake.pending_count > 0)
        finish_read(fake.pending_count - 1, STATUS_OK);
}

void set_up(struct sched_options options)
{
    struct status status;
    fake.store = (struct store){.read_start = fake_start, .read_cancel = fake_cancel};
    objects[0] = object_new(&fake.store, "s3://b/zero");
    objects[1] = object_new(&fake.store, "s3://b/one");
    objects[2] = object_new(&fake.store, "s3://other/two");
    options.io_memory = options.io_memory > 0 ? options.io_memory : 64 * MIB;
    options.remote_split = options.remote_split > 0 ? options.remote_split : 8 * MIB;
    options.remote_fetches = options.remote_fetches > 0 ? options.remote_fetches : SLOTS;
    loops = loops_start(1, &status);
    sched = sched_new(&options, loops, NULL);
}

void tear_down(void)
{
    finish_all_newest_first();
    ck_assert(sched_is_idle(sched));
    sched_publish_metrics(sched);
    ck_assert_uint_eq(metric_get(METRIC_IO_MEMORY_USED), 0);
    ck_assert_uint_le(metric_get(METRIC_IO_MEMORY_PEAK), metric_get(METRIC_IO_MEMORY_LIMIT));
    ck_assert_uint_le(metric_get(METRIC_CACHE_MEMORY_USED), metric_get(METRIC_CACHE_MEMORY_LIMIT));
    loops_free(loops);
    sched_free(sched);
    for (size_t i = 0; i < COUNT_OF(objects); i++)
        object_unref(objects[i]);
}
