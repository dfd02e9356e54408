/* The scheduler for code that runs on a worker and may wait: table metadata. Not from a loop. */
#pragma once

#include "store/object.h"

struct sched;

/* Readies a new handle for reading. It opens a local file. On S3 it asks for the identity only if
 * the cache holds bytes of that location, which must then be proved current. */
bool sched_prepare_object(struct sched *sched, struct object *object, struct status *status);

/* Reads exactly `size` bytes, sharing fetches and the cache with every other reader. */
bool sched_read_blocking(struct sched *sched, struct object *object, uint64_t offset, size_t size,
                         uint8_t *into, struct status *status);
