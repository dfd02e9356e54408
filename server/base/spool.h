/* Bytes that wait on disk, in a file without a name, so that no crash leaves them behind. One
 * thread at a time. Everything here blocks. */
#pragma once

#include "base/bytes.h"
#include "base/status.h"
#include "base/util.h"

/* What all spools together may hold. Any thread. */
struct spool_space {
    const char *directory;
    const char *setting;    /* the limit's name, for messages */
    _Atomic uint64_t limit; /* may be changed at any time */
    atomic_uint_fast64_t used;
};

struct spool {
    struct spool_space *space;
    int fd; /* -1 until the first byte */
    uint64_t size;
};

static inline struct spool spool_make(struct spool_space *space)
{
    return (struct spool){.space = space, .fd = -1};
}

/* Fails with STATUS_RESOURCE_EXHAUSTED if `size` more bytes could never fit. */
bool spool_check_room(const struct spool *spool, uint64_t size, struct status *status);
/* Fails in that way too, and with STATUS_BUSY if other spools hold the room. */
bool spool_append(struct spool *spool, struct slice bytes, struct status *status);
bool spool_read(const struct spool *spool, uint64_t position, void *into, size_t size,
                struct status *status);
/* Closes the file and gives its room back. The spool may be used again. */
void spool_clear(struct spool *spool);

/* An empty file for reading and writing, or -1 and errno. */
int open_nameless_file(const char *directory);
bool nameless_file_read(int fd, uint64_t position, void *into, size_t size, struct status *status);
/* Describes an errno from such a file, and returns false. */
bool nameless_file_failed(int error, struct status *status);
