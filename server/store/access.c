#include "store/access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "store/location.h"

/* Holds each local directory twice: as it was given, and with its links resolved. */
struct prefixes {
    char **each;
    size_t count;
};

struct access {
    struct prefixes allowed;
    struct prefixes forbidden;
};

static bool prefixes_init(struct prefixes *prefixes, const char *const *locations, size_t count,
                          struct status *status)
{
    prefixes->each = xcalloc(2 * count, sizeof(char *));
    for (size_t i = 0; i < count; i++) {
        prefixes->each[prefixes->count++] = xstrdup(locations[i]);
        if (location_is_s3(locations[i]))
            continue;
        char *real = realpath(locations[i], NULL);
        if (real == NULL) {
            status_set_errno(status, errno, locations[i]);
            return false;
        }
        prefixes->each[prefixes->count++] = real;
    }
    return true;
}

static void prefixes_clear(struct prefixes *prefixes)
{
    for (size_t i = 0; i < prefixes->count; i++)
        free(prefixes->each[i]);
    free(prefixes->each);
}

static bool prefixes_cover(const struct prefixes *prefixes, const char *location)
{
    for (size_t i = 0; i < prefixes->count; i++) {
        if (location_is_within(location, prefixes->each[i]))
            return true;
    }
    return false;
}

struct access *access_new(const struct storage_options *options, struct status *status)
{
    struct access *access = NEW(struct access);
    if (prefixes_init(&access->allowed, options->allowed, options->allowed_count, status) &&
        prefixes_init(&access->forbidden, options->forbidden, options->forbidden_count, status))
        return access;
    access_free(access);
    return NULL;
}

void access_free(struct access *access)
{
    prefixes_clear(&access->allowed);
    prefixes_clear(&access->forbidden);
    free(access);
}

static bool allows(const struct access *access, const char *location)
{
    return prefixes_cover(&access->allowed, location) &&
           !prefixes_cover(&access->forbidden, location);
}

bool access_check(const struct access *access, const char *location, struct status *status)
{
    return allows(access, location) ||
           FAIL(status, STATUS_PERMISSION_DENIED,
                "%s is outside the roots and allowed_prefixes that blobd may read", location);
}

/* Fails if a link has appeared in the path since it was resolved. */
static int open_without_links(const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags, .resolve = RESOLVE_NO_SYMLINKS};
    int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    /* Kernels before 5.6, and some sandboxes, can guard the last part only. */
    if (fd < 0 && (errno == ENOSYS || errno == EPERM))
        fd = open(path, flags | O_NOFOLLOW);
    return fd;
}

int access_open(const struct access *access, const char *path, int flags, struct status *status)
{
    /* O_NONBLOCK, or a FIFO in the place of a file would hold the thread for ever. */
    flags |= O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    char *real = realpath(path, NULL);
    int fd = -1;
    if (real != NULL && !allows(access, real))
        status_set(status, STATUS_PERMISSION_DENIED,
                   "%s is a link that leads outside the roots and allowed_prefixes", path);
    else if (real == NULL || (fd = open_without_links(real, flags)) < 0)
        status_set_errno(status, errno, path);
    free(real);
    return fd;
}
