/* Copies from the page cache straight to a reader's destination, on several cores if there is much.
 * No copy outlasts the call, so nothing is written after the reader has gone. */
#include "base/async/fan_out.h"
#include "base/clock.h"
#include "sched/window.h"

/* Below this for each thread, waking it takes about as long as it would save. */
#define MIN_SHARE (1 * MIB)
#define MAX_PAUSE (2 * SECOND)
enum { MAX_THREADS = 4, PAUSE_PER_LOSS = 50 };

/* Where a trainer keeps the cores busy, helpers cost time: the loop waits for one that has lost its
 * core. It then works alone for so long that such losses stay a small part of its time. */
static _Thread_local uint64_t alone_until;
static _Thread_local uint64_t copied_here;

static bool copy(void *context, size_t index, struct status *status)
{
    struct fill *fill = (struct fill *)context + index;
    fill->is_done = open_file_read_now(fill->file, fill->offset, fill->size, fill->into);
    copied_here += fill->size;
    status->code = STATUS_WOULD_BLOCK;
    return fill->is_done;
}

static void copy_with_helpers(struct sched *sched, size_t threads, struct fill *fills, size_t count,
                              uint64_t bytes)
{
    struct status ignored;
    uint64_t start = clock_now();
    uint64_t worked = clock_of_thread();
    copied_here = 0;
    fan_out(sched->disk_workers, threads, count, copy, fills, &ignored);
    worked = clock_of_thread() - worked;
    uint64_t end = clock_now();
    uint64_t alone = copied_here > 0 ? worked * bytes / copied_here : 0;
    if (end - start > alone)
        alone_until = end + min_u64((end - start - alone) * PAUSE_PER_LOSS, MAX_PAUSE);
}

size_t fills_run(struct sched *sched, struct fill *fills, size_t count, uint64_t bytes)
{
    size_t threads = min_u64(min_u64(loops_count(sched->loops), MAX_THREADS), bytes / MIN_SHARE);
    bool is_helped = threads > 1 && clock_now() >= alone_until;
    if (is_helped)
        copy_with_helpers(sched, threads, fills, count, bytes);
    struct status ignored;
    size_t done = 0;
    while (done < count && (is_helped ? fills[done].is_done : copy(fills, done, &ignored)))
        done++;
    return done;
}
