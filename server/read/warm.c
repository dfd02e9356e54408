#include "read/warm.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "sched/sched.h"

enum { ROWS_PER_BATCH = 2048 };

struct warm {
    const struct read_env *env;
    struct quota_charge *charge;
    struct sched_client *client;
    struct loop *loop;
    struct task step;
    void (*notify)(void *context);
    void *context;
    struct warm_progress progress;

    /* The first batch is empty, and only opens the table. */
    struct batch_request request;
    struct batch *batch;
    struct reader *reader;
    size_t rows_counted;    /* of the batch */
    uint64_t bytes_counted; /* the end of those rows, in terms of `bytes_done` */
    uint64_t rows[ROWS_PER_BATCH];
};

static void schedule_step(void *context)
{
    struct warm *warm = context;
    if (!warm->progress.is_over)
        loop_post(warm->loop, &warm->step);
}

static void start_batch(struct warm *warm)
{
    warm->rows_counted = 0;
    warm->batch = batch_start(warm->env, &warm->request, warm->charge, schedule_step, warm);
    schedule_step(warm);
}

static void end_batch(struct warm *warm)
{
    reader_free(warm->reader);
    batch_free(warm->batch);
    warm->reader = NULL;
    warm->batch = NULL;
}

/* False if there are no more rows. */
static bool start_next_batch(struct warm *warm)
{
    const struct warm_progress *progress = &warm->progress;
    uint64_t left = snapshot_info(progress->snapshot)->row_count - progress->rows_done;
    if (left == 0)
        return false;
    end_batch(warm);
    warm->request.snapshot = progress->snapshot;
    warm->request.count = min_u64(left, ROWS_PER_BATCH);
    for (size_t i = 0; i < warm->request.count; i++)
        warm->rows[i] = progress->rows_done + i;
    start_batch(warm);
    return true;
}

/* Takes what is ready, one helping for each turn of the loop. False when the work is over. */
static bool read_on(struct warm *warm, const struct batch_result *batch)
{
    struct warm_progress *progress = &warm->progress;
    if (warm->reader == NULL)
        warm->reader = reader_new(warm->client, batch->ranges, batch->count, READ_FOR_DAEMON,
                                  schedule_step, warm);
    uint64_t ready = reader_poll(warm->reader);
    reader_consume(warm->reader, ready);
    progress->bytes_done += ready;
    while (warm->rows_counted < batch->count &&
           warm->bytes_counted + batch->ranges[warm->rows_counted].length <= progress->bytes_done) {
        warm->bytes_counted += batch->ranges[warm->rows_counted++].length;
        progress->rows_done++;
    }

    struct reader_failure failure;
    if (reader_failed(warm->reader, &failure)) {
        batch_explain(warm->batch, &failure, &progress->status);
        return false;
    }
    if (reader_remaining(warm->reader) == 0)
        return start_next_batch(warm);
    if (ready > 0)
        schedule_step(warm);
    return true;
}

/* A local table always has the kernel's page cache. */
static bool check_for_cache(struct warm *warm)
{
    if (snapshot_info(warm->progress.snapshot)->is_remote &&
        sched_cache_capacity(warm->env->sched) == 0)
        return FAIL(&warm->progress.status, STATUS_FAILED_PRECONDITION,
                    "the server has no cache to fill: give it --cache-memory or --cache-disk");
    return true;
}

static void step(struct task *task)
{
    struct warm *warm = CONTAINER_OF(task, struct warm, step);
    struct warm_progress *progress = &warm->progress;
    const struct batch_result *batch = batch_result(warm->batch);
    if (batch == NULL)
        return;
    if (batch->status.code != STATUS_OK)
        progress->status = batch->status;
    else if (progress->snapshot == NULL)
        progress->snapshot = snapshot_ref(batch->snapshot);
    progress->is_over =
        progress->status.code != STATUS_OK || !check_for_cache(warm) || !read_on(warm, batch);
    if (progress->is_over)
        end_batch(warm);
    warm->notify(warm->context);
}

struct warm *warm_start(const struct read_env *env, const struct table_ref *table,
                        const char *column, struct read_guard guard, struct quota_charge *charge,
                        void (*notify)(void *context), void *context)
{
    struct warm *warm = NEW(struct warm);
    warm->env = env;
    warm->charge = charge;
    warm->client = sched_client_new(env->sched, SCHED_BACKGROUND);
    warm->loop = loop_current();
    warm->step.run = step;
    warm->notify = notify;
    warm->context = context;
    warm->request = (struct batch_request){.table = *table,
                                           .column = column,
                                           .selector = ROW_BY_INDEX,
                                           .rows = warm->rows,
                                           .detail = BLOB_WITH_OBJECT,
                                           .guard = guard};
    start_batch(warm);
    return warm;
}

void warm_cancel(struct warm *warm)
{
    if (warm->progress.is_over)
        return;
    batch_cancel(warm->batch);
    schedule_step(warm);
}

const struct warm_progress *warm_progress(const struct warm *warm)
{
    return &warm->progress;
}

void warm_free(struct warm *warm)
{
    loop_unpost(warm->loop, &warm->step);
    sched_client_release(warm->client);
    snapshot_unref(warm->progress.snapshot);
    free(warm);
}
