/* What a store provides: local disk, S3, or a test's double. For store/ and its tests only. */
#pragma once

#include <pthread.h>

#include "store/object.h"
#include "store/storage.h"

/* A store embeds this first in its own struct. The contracts are those of the object_* and
 * storage_* functions of the same names. A store passes each identity that it sees to
 * object_confirm() before it reports success. */
struct store {
    bool is_remote;
    bool (*stat)(struct store *store, struct object *object, struct status *status);
    bool (*list)(struct store *store, const char *directory, listing_visitor *visit, void *context,
                 struct status *status);
    void (*read_start)(struct store *store, struct object_read *read);
    void (*read_cancel)(struct store *store, struct object_read *read);
    /* Optional. Without it, a blocking read is started on one of `loops` and awaited. */
    bool (*read_blocking)(struct store *store, struct object *object, uint64_t offset,
                          const struct read_part *part, struct status *status);
    /* Optional: the last reference to `object` has gone. */
    void (*forget)(struct store *store, struct object *object);
    struct loops *loops;
};

struct object {
    struct refcount refs;
    struct store *store;
    uint64_t serial;
    atomic_bool stale;
    atomic_bool identified; /* set once `identity` is written, under `lock` */
    pthread_mutex_t lock;
    struct object_identity identity;
    void *backend_state; /* the store's */
    char location[];
};

struct object *object_new(struct store *store, const char *location);

/* The store found the object gone or replaced. */
void object_mark_stale(struct object *object);
