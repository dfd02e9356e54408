/* What all uploads share: their limits, their workers and the disk that they spool to. */
#pragma once

#include "base/spool.h"
#include "base/workers.h"

struct service;

struct upload_limits {
    uint64_t running;  /* streams that are read at once, and also deletes that run at once */
    uint64_t spool;    /* bytes on disk, for all together */
    uint64_t row_size; /* without blobs */
    uint64_t stall_ms; /* that a client may keep its turn idle while others wait for theirs */
    uint64_t multiparts;
    uint64_t multipart_expiry_ms;
};

struct uploads {
    struct upload_limits limits;
    struct spool_space space;
    struct workers *workers; /* one for each turn */
    atomic_size_t streams;   /* with a turn or waiting for one */
    struct multiparts *multiparts;
    struct imports *imports;
    sem_t delete_turns;
    atomic_size_t deletes; /* running and waiting */
};

/* Borrows the service and the directory's name. */
struct uploads *uploads_new(struct service *service, const struct upload_limits *limits,
                            const char *spill_directory);
/* Call a few times a second. Does not block. */
void uploads_tick(struct uploads *uploads);
/* Once no request is left and the service's workers are drained, while the journal is open and the
 * loops run. Abandons the multipart uploads. NULL is allowed. */
void uploads_free(struct uploads *uploads);
