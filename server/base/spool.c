#include "base/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

bool nameless_file_failed(int error, struct status *status)
{
    status_set_errno(status, error, "cannot spill to disk");
    /* A missing directory is not the client's missing table. */
    if (status->code != STATUS_RESOURCE_EXHAUSTED && status->code != STATUS_UNAVAILABLE)
        status->code = STATUS_INTERNAL;
    return false;
}

int open_nameless_file(const char *directory)
{
    int fd = open(directory, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    char *path = xasprintf("%s/spill-XXXXXX", directory);
    fd = mkostemp(path, O_CLOEXEC);
    int error = errno;
    if (fd >= 0)
        unlink(path);
    free(path);
    errno = error;
    return fd;
}

bool nameless_file_read(int fd, uint64_t position, void *into, size_t size, struct status *status)
{
    ssize_t got = file_read_at(fd, into, size, position);
    return got == (ssize_t)size || nameless_file_failed(got < 0 ? errno : EIO, status);
}

bool spool_check_room(const struct spool *spool, uint64_t size, struct status *status)
{
    return range_fits(spool->size, size, spool->space->limit) ||
           FAIL(status, STATUS_RESOURCE_EXHAUSTED, "it needs more disk than %s, which is %" PRIu64,
                spool->space->setting, spool->space->limit);
}

bool spool_append(struct spool *spool, struct slice bytes, struct status *status)
{
    struct spool_space *space = spool->space;
    if (!spool_check_room(spool, bytes.size, status))
        return false;
    if (spool->fd < 0 && (spool->fd = open_nameless_file(space->directory)) < 0)
        return nameless_file_failed(errno, status);
    if (atomic_fetch_add(&space->used, bytes.size) + bytes.size > space->limit) {
        atomic_fetch_sub(&space->used, bytes.size);
        return FAIL(status, STATUS_BUSY, "other requests hold the rest of %s; try again later",
                    space->setting);
    }
    spool->size += bytes.size;
    for (size_t done = 0; done < bytes.size;) {
        ssize_t put = TEMP_FAILURE_RETRY(write(spool->fd, bytes.data + done, bytes.size - done));
        if (put < 0)
            return nameless_file_failed(errno, status);
        done += (size_t)put;
    }
    return true;
}

bool spool_read(const struct spool *spool, uint64_t position, void *into, size_t size,
                struct status *status)
{
    return nameless_file_read(spool->fd, position, into, size, status);
}

void spool_clear(struct spool *spool)
{
    if (spool->fd >= 0)
        close(spool->fd);
    atomic_fetch_sub(&spool->space->used, spool->size);
    *spool = spool_make(spool->space);
}
