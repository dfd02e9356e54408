#include "sched/blocking.h"

#include <string.h>

#include "sched/disk_cache.h"
#include "sched/internal.h"
#include "sched/reader.h"

bool sched_prepare_object(struct sched *sched, struct object *object, struct status *status)
{
    if (!object_is_remote(object))
        return object_stat(object, status);
    if (object_identity(object) != NULL)
        return true;
    const char *location = object_location(object);
    sched_lock(sched);
    bool cached = blocks_know_locked(sched, location);
    sched_unlock(sched);
    struct disk_cache *disk_cache = sched->options.disk_cache;
    cached = cached || (disk_cache != NULL && disk_cache_knows(disk_cache, location));
    return !cached || object_stat(object, status);
}

/* Lives on the waiting worker's stack, and is the loop's until `done` is posted. */
struct copy {
    struct task start;
    struct sched *sched;
    struct byte_range range;
    struct reader *reader;
    uint8_t *into;
    struct status *status;
    bool failed;
    sem_t done;
};

static void copy_what_is_ready(void *context)
{
    struct copy *copy = context;
    struct span span;
    while (reader_poll(copy->reader) > 0 &&
           reader_peek(copy->reader, 0, UINT64_MAX, &span, 1) > 0) {
        memcpy(copy->into, span.data, span.size);
        copy->into += span.size;
        reader_consume(copy->reader, span.size);
    }
    struct reader_failure failure;
    copy->failed = reader_failed(copy->reader, &failure);
    if (copy->failed)
        *copy->status = *failure.status;
    else if (reader_remaining(copy->reader) > 0)
        return;
    reader_free(copy->reader);
    sem_post(&copy->done);
}

static void start_copy(struct task *task)
{
    struct copy *copy = CONTAINER_OF(task, struct copy, start);
    copy->reader = reader_new(copy->sched->metadata_client, &copy->range, 1, READ_FOR_DAEMON,
                              copy_what_is_ready, copy);
    copy_what_is_ready(copy);
}

bool sched_read_blocking(struct sched *sched, struct object *object, uint64_t offset, size_t size,
                         uint8_t *into, struct status *status)
{
    /* This thread may wait and owns the memory, and the kernel already shares local reads. */
    if (!object_is_remote(object))
        return object_read_blocking(object, offset, size, into, status);

    struct copy copy = {.start.run = start_copy,
                        .sched = sched,
                        .range = {object, offset, size},
                        .into = into,
                        .status = status};
    sem_init(&copy.done, 0, 0);
    loop_post(loops_next(sched->loops), &copy.start);
    semaphore_wait(&copy.done);
    sem_destroy(&copy.done);
    return !copy.failed;
}
