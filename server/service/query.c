/* A run goes WAITING -> STEPPING <-> PARKED -> OVER.
 *
 * 1. A query keeps its working memory between steps, so a run holds one of the runner's turns from
 *    its first step until its query has been freed. It holds a thread only while STEPPING.
 * 2. While STEPPING, the worker has `filling`, `outcome` and the query to itself, except that the
 *    loop may cancel the query. All else is the loop's.
 * 3. A step ends by posting `task` to the loop. Only there does a run become PARKED or OVER. */
#include "service/query.h"

#include <event2/event.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "arrow/ipc.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "table/snapshot.h"

/* A step ends when it has this much to send, or has something and has taken this long. */
#define STEP_BYTES (1 * MIB)
#define STEP_TIME (250 * MILLISECOND)

const struct query_format arrow_stream_format = {arrow_write_schema, arrow_write_batch,
                                                 arrow_write_end};

struct query_runner {
    struct catalog *catalog;
    struct workers *workers;
    pthread_mutex_t lock; /* guards the rest, and each run's `link` */
    struct query_runner_options options;
    size_t turns_taken;
    struct list waiting;
};

/* WAITING is STEPPING with `link` in the runner's list, because any thread may end the wait. */
enum run_state { RUN_STEPPING, RUN_PARKED, RUN_OVER };

struct step_outcome {
    struct status status;
    bool is_prepared;
    bool is_last;
    size_t tables_opened;
    struct snapshot *snapshot;
    uint64_t row_count;
};

struct query_run {
    struct query_runner *runner;
    struct query_runner_options options; /* as they were when it started */
    const struct caller *caller;
    struct query_request request;
    struct quota_charge *charge;
    struct loop *loop;
    enum run_state state;
    struct list link;
    bool has_no_turn; /* it left the queue without one */
    struct task task;
    struct query *query;

    struct buffer filling;
    struct step_outcome outcome;

    struct query_progress progress; /* of which `ready` and `is_complete` are not kept up */
    struct buffer sending;
    size_t sent;
    struct payload payload;
    bool has_moved; /* since `patience` was last started */
    struct event *patience;
    struct event *deadline;
};

void query_pins_add(struct query_pins *pins, struct slice token)
{
    pins->tokens = xgrow(pins->tokens, pins->count, &pins->capacity, sizeof *pins->tokens);
    pins->tokens[pins->count] = (struct buffer){0};
    buffer_append(&pins->tokens[pins->count++], token.data, token.size);
}

void query_pins_clear(struct query_pins *pins)
{
    for (size_t i = 0; i < pins->count; i++)
        buffer_clear(&pins->tokens[i]);
    free(pins->tokens);
    *pins = (struct query_pins){0};
}

/* On a worker. */

static struct snapshot *open_table(void *context, const struct table_ref *ref,
                                   struct status *status)
{
    struct query_run *run = context;
    struct query_pins *pins = run->request.pins;
    size_t index = run->outcome.tables_opened++;
    struct table_ref table = *ref;
    if (table.database[0] == '\0')
        table.database = run->request.table.database;
    if (pins != NULL && index < pins->count)
        table.token = (struct slice){pins->tokens[index].data, pins->tokens[index].size};
    struct snapshot *snapshot =
        caller_open_table(run->caller, run->runner->catalog, &table, MAY_WAIT, status);
    if (snapshot != NULL && pins != NULL && index == pins->count)
        query_pins_add(pins, snapshot_info(snapshot)->token);
    return snapshot;
}

static bool may_ingest(void *context, const char *location, struct status *status)
{
    const struct query_run *run = context;
    return caller_check_ingest(run->caller, location, status);
}

static bool prepare(struct query_run *run, struct status *status)
{
    const struct query_request *request = &run->request;
    struct step_outcome *outcome = &run->outcome;
    if (request->sql != NULL) {
        outcome->is_prepared =
            query_prepare_sql(run->query, request->sql, strlen(request->sql), status);
    } else if (request->task != NULL) {
        request->task->caller = run->caller;
        request->task->database = request->table.database;
        request->task->query = run->query;
        request->task->snapshot = outcome->snapshot = open_table(run, &request->table, status);
        outcome->is_prepared = outcome->snapshot != NULL;
    } else {
        outcome->snapshot = open_table(run, &request->table, status);
        outcome->is_prepared =
            outcome->snapshot != NULL &&
            query_prepare_table(run->query, outcome->snapshot, &request->parts, status);
    }
    if (outcome->is_prepared && request->format != NULL)
        request->format->begin(&run->filling, query_schema(run->query));
    return outcome->is_prepared;
}

static bool add_batch(struct query_run *run, struct status *status)
{
    const struct query_format *format = run->request.format;
    struct arrow_array *batch;
    if (!query_next(run->query, &batch, status))
        return false;
    run->outcome.is_last = batch == NULL;
    if (batch != NULL)
        format->add(&run->filling, batch);
    else if (format->end != NULL)
        format->end(&run->filling);
    arrow_array_unref(batch);
    return true;
}

static bool fill(struct query_run *run, struct status *status)
{
    struct table_task *task = run->request.task;
    uint64_t started_at = clock_now();
    if (!run->outcome.is_prepared && !prepare(run, status))
        return false;
    if (run->request.schema != NULL) {
        run->outcome.is_last = true;
        *run->request.schema = arrow_field_copy(query_schema(run->query));
        return true;
    }
    if (task == NULL && run->request.format == NULL) {
        run->outcome.is_last = true;
        return query_count(run->query, &run->outcome.row_count, status);
    }
    do {
        if (!(task != NULL ? task->step(task, &run->filling, &run->outcome.is_last, status)
                           : add_batch(run, status)))
            return false;
    } while (!run->outcome.is_last && run->filling.size < STEP_BYTES &&
             clock_now() - started_at < STEP_TIME);
    return true;
}

static void on_stepped(struct task *task);

static void return_to_loop(struct query_run *run)
{
    run->task.run = on_stepped;
    loop_post(run->loop, &run->task);
}

static void step(struct task *task)
{
    struct query_run *run = CONTAINER_OF(task, struct query_run, task);
    /* The query's own limit bounds a step. The buffer is paid for because it outlasts the turn. */
    size_t paid = run->filling.capacity;
    struct status status;
    if (!fill(run, &status) || !quota_charge(run->charge, run->filling.capacity - paid, &status))
        run->outcome.status = status;
    return_to_loop(run);
}

/* Any thread: turns. */

static void submit_step(struct query_run *run)
{
    run->task.run = step;
    workers_submit(run->runner->workers, &run->task);
}

static void take_turn(struct query_run *run)
{
    struct query_runner *runner = run->runner;
    pthread_mutex_lock(&runner->lock);
    if (runner->turns_taken < runner->options.concurrency) {
        runner->turns_taken++;
        metric_add(METRIC_QUERIES_RUNNING, 1);
        submit_step(run);
    } else {
        list_append(&runner->waiting, &run->link);
        metric_add(METRIC_QUERIES_WAITING, 1);
    }
    pthread_mutex_unlock(&runner->lock);
}

static void pass_turn_on(struct query_runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    struct list *next = list_pop(&runner->waiting);
    metric_subtract(next != NULL ? METRIC_QUERIES_WAITING : METRIC_QUERIES_RUNNING, 1);
    if (next != NULL)
        submit_step(CONTAINER_OF(next, struct query_run, link));
    else
        runner->turns_taken--;
    pthread_mutex_unlock(&runner->lock);
}

/* False if the run has had its turn. */
static bool leave_queue(struct query_run *run)
{
    pthread_mutex_lock(&run->runner->lock);
    bool was_waiting = list_is_linked(&run->link);
    list_remove(&run->link);
    pthread_mutex_unlock(&run->runner->lock);
    metric_subtract(METRIC_QUERIES_WAITING, was_waiting);
    run->has_no_turn |= was_waiting;
    return was_waiting;
}

static bool has_queue(struct query_runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    bool is_empty = list_is_empty(&runner->waiting);
    pthread_mutex_unlock(&runner->lock);
    return !is_empty;
}

/* Freeing a query may block, and the reply need not wait for it. */
struct disposal {
    struct task task;
    struct query_runner *runner;
    struct query *query;
};

static void dispose(struct task *task)
{
    struct disposal *disposal = CONTAINER_OF(task, struct disposal, task);
    query_free(disposal->query);
    pass_turn_on(disposal->runner);
    free(disposal);
}

/* On the run's loop. */

static bool has_failed(const struct query_run *run)
{
    return run->progress.status.code != STATUS_OK;
}

/* May free the run. */
static void finish(struct query_run *run)
{
    run->state = RUN_OVER;
    event_free(run->patience);
    event_free(run->deadline);
    if (run->has_no_turn) {
        query_free(run->query); /* never prepared, so it has no files */
    } else {
        struct disposal *disposal = NEW(struct disposal);
        *disposal = (struct disposal){{.run = dispose}, run->runner, run->query};
        workers_submit(run->runner->workers, &disposal->task);
    }
    metric_add(METRIC_QUERIES_FAILED, has_failed(run));
    run->request.notify(run->request.context);
    run->request.done(run->request.context);
}

/* Once one buffer has left, sends the other and has the first filled again. */
static void rotate(struct query_run *run)
{
    if (run->state == RUN_STEPPING || run->sent < run->sending.size || has_failed(run))
        return;
    struct buffer spare = run->sending;
    run->sending = run->filling;
    run->sent = 0;
    run->filling = spare;
    run->filling.size = 0;
    if (run->state == RUN_PARKED) {
        run->state = RUN_STEPPING;
        submit_step(run);
    }
    run->request.notify(run->request.context);
}

static void on_stepped(struct task *task)
{
    struct query_run *run = CONTAINER_OF(task, struct query_run, task);
    const struct step_outcome *outcome = &run->outcome;
    if (!has_failed(run) && outcome->status.code != STATUS_OK)
        run->progress.status = outcome->status;
    run->progress.snapshot = outcome->snapshot;
    run->progress.row_count = outcome->row_count;
    bool is_over = has_failed(run) || outcome->is_last;
    run->state = is_over ? RUN_OVER : RUN_PARKED;
    run->has_moved = false;
    timer_start(run->patience, run->options.max_stall);
    rotate(run);
    if (is_over)
        finish(run);
}

static void interrupt(struct query_run *run, const struct status *reason)
{
    if (run->state == RUN_OVER || has_failed(run))
        return;
    run->progress.status = *reason;
    if (run->state == RUN_PARKED || run->has_no_turn || leave_queue(run)) {
        run->state = RUN_STEPPING;
        return_to_loop(run);
    } else {
        query_cancel(run->query);
    }
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct status status;
    status_set(&status, STATUS_DEADLINE_EXCEEDED, "the request's timeout has passed");
    interrupt(context, &status);
}

static void on_out_of_patience(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct query_run *run = context;
    const struct query_runner_options *options = &run->options;
    struct status status;
    if (leave_queue(run)) {
        status_set(&status, STATUS_BUSY,
                   "the query waited for limits.query_wait_ms (%" PRIu64
                   "), and limits.queries (%zu) others are still running",
                   options->max_wait / MILLISECOND, options->concurrency);
        interrupt(run, &status);
    } else if (run->state == RUN_PARKED && !run->has_moved && has_queue(run->runner)) {
        status_set(&status, STATUS_DEADLINE_EXCEEDED,
                   "the client took nothing for limits.query_stall_ms (%" PRIu64
                   ") while other queries were waiting",
                   options->max_stall / MILLISECOND);
        interrupt(run, &status);
    } else {
        run->has_moved = false;
        timer_start(run->patience, options->max_stall);
    }
}

static ssize_t peek(struct payload *payload, uint64_t skip, uint64_t limit, struct span *spans,
                    size_t max_spans)
{
    (void)max_spans;
    const struct query_run *run = CONTAINER_OF(payload, struct query_run, payload);
    spans[0] = (struct span){.data = run->sending.data + run->sent + skip, .size = limit};
    return 1;
}

static void consume(struct payload *payload, uint64_t bytes)
{
    struct query_run *run = CONTAINER_OF(payload, struct query_run, payload);
    run->sent += bytes;
    run->has_moved = true;
    rotate(run);
}

struct query_run *query_run_start(struct query_runner *runner, const struct caller *caller,
                                  const struct query_request *request, struct quota_charge *charge)
{
    struct query_run *run = NEW(struct query_run);
    run->runner = runner;
    pthread_mutex_lock(&runner->lock);
    run->options = runner->options;
    pthread_mutex_unlock(&runner->lock);
    run->caller = caller;
    run->request = *request;
    run->charge = charge;
    run->loop = loop_current();
    run->payload = (struct payload){.peek = peek, .consume = consume};
    run->query = query_new(&(struct query_options){
        .limits = run->options.limits,
        .spill_directory = run->options.spill_directory,
        .batch_bytes = STEP_BYTES,
        .open_table = open_table,
        .may_ingest = may_ingest,
        .context = run,
        .database = request->table.database,
        .catalog = runner->catalog,
    });
    run->patience = timer_new(run->loop, on_out_of_patience, run);
    run->deadline = timer_new(run->loop, on_deadline, run);
    timer_start(run->patience, run->options.max_wait);
    if (request->timeout > 0)
        timer_start(run->deadline, request->timeout);
    metric_add(METRIC_QUERIES, 1);
    take_turn(run);
    return run;
}

void query_run_cancel(struct query_run *run)
{
    struct status status;
    status_set(&status, STATUS_CANCELLED, "the query was cancelled");
    interrupt(run, &status);
}

void query_run_free(struct query_run *run)
{
    if (run->request.task != NULL)
        run->request.task->free(run->request.task);
    snapshot_unref(run->outcome.snapshot);
    buffer_clear(&run->filling);
    buffer_clear(&run->sending);
    free(run);
}

struct query_progress query_run_progress(const struct query_run *run)
{
    struct query_progress progress = run->progress;
    progress.ready = run->sending.size - run->sent - run->payload.queued;
    progress.is_complete = run->state == RUN_OVER && !has_failed(run) && run->filling.size == 0;
    return progress;
}

struct payload *query_run_payload(struct query_run *run)
{
    return &run->payload;
}

struct query_runner *query_runner_new(const struct query_runner_options *options,
                                      struct catalog *catalog)
{
    struct query_runner *runner = NEW(struct query_runner);
    runner->options = *options;
    runner->catalog = catalog;
    runner->workers = workers_new("blobd-query", options->concurrency);
    pthread_mutex_init(&runner->lock, NULL);
    list_init(&runner->waiting);
    return runner;
}

void query_runner_set_limits(struct query_runner *runner,
                             const struct query_runner_options *options)
{
    pthread_mutex_lock(&runner->lock);
    runner->options.limits = options->limits;
    runner->options.max_wait = options->max_wait;
    runner->options.max_stall = options->max_stall;
    pthread_mutex_unlock(&runner->lock);
}

void query_runner_free(struct query_runner *runner)
{
    workers_free(runner->workers);
    pthread_mutex_destroy(&runner->lock);
    free(runner);
}

struct query_options query_runner_query_options(struct query_runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    struct query_options options = {.limits = runner->options.limits,
                                    .spill_directory = runner->options.spill_directory,
                                    .catalog = runner->catalog};
    pthread_mutex_unlock(&runner->lock);
    return options;
}
