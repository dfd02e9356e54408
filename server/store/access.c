#include "store/access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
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
    struct prefixes writable;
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
        prefixes_init(&access->writable, options->writable, options->writable_count, status) &&
        prefixes_init(&access->forbidden, options->forbidden, options->forbidden_count, status))
        return access;
    access_free(access);
    return NULL;
}

void access_free(struct access *access)
{
    prefixes_clear(&access->allowed);
    prefixes_clear(&access->writable);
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

int access_open_followed(const struct access *access, const char *path, int flags, char **followed,
                         struct status *status)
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
    if (fd >= 0 && followed != NULL)
        *followed = real;
    else
        free(real);
    return fd;
}

int access_open(const struct access *access, const char *path, int flags, struct status *status)
{
    return access_open_followed(access, path, flags, NULL, status);
}

static bool is_under_root(const struct access *access, const char *location)
{
    for (size_t i = 0; i < access->writable.count; i++) {
        const char *root = access->writable.each[i];
        if (location_is_within(location, root) && strcmp(location, root) != 0)
            return true;
    }
    return false;
}

/* Nor may anything go that has a forbidden directory inside it. */
static bool allows_write(const struct access *access, const char *location)
{
    for (size_t i = 0; i < access->forbidden.count; i++) {
        if (location_is_within(access->forbidden.each[i], location))
            return false;
    }
    return is_under_root(access, location) && allows(access, location);
}

bool access_check_write(const struct access *access, const char *location, struct status *status)
{
    return allows_write(access, location) ||
           FAIL(status, STATUS_PERMISSION_DENIED,
                "%s is outside the roots that blobd may write under", location);
}

/* Resolves the longest start of `path` that exists, and points `*missing` at the rest. */
static char *resolve_existing(const char *path, const char **missing)
{
    char *start = xstrdup(path);
    char *real;
    while ((real = realpath(start[0] != '\0' ? start : "/", NULL)) == NULL && errno == ENOENT &&
           start[0] != '\0')
        *strrchr(start, '/') = '\0';
    *missing = path + strlen(start);
    free(start);
    return real;
}

/* Adopts `fd`. `missing` is "" or "/a/b". */
static int make_below(int fd, const char *missing)
{
    char *parts = xstrdup(missing);
    char *rest = parts;
    for (const char *part; fd >= 0 && (part = strtok_r(rest, "/", &rest)) != NULL;) {
        int below = -1;
        if (mkdirat(fd, part, 0777) == 0 || errno == EEXIST)
            below = openat(fd, part, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        int error = errno;
        close(fd);
        errno = error;
        fd = below;
    }
    free(parts);
    return fd;
}

int access_open_to_write(const struct access *access, const char *directory, const char *name,
                         bool create, struct status *status)
{
    const char *missing;
    char *real = resolve_existing(directory, &missing);
    if (real == NULL) {
        status_set_errno(status, errno, directory);
        return -1;
    }
    char *entry = xasprintf("%s%s/%s", strcmp(real, "/") == 0 ? "" : real, missing, name);
    int fd = -1;
    if (missing[0] != '\0' && !create)
        status_set_errno(status, ENOENT, directory);
    else if (!allows_write(access, entry) || !prefixes_cover(&access->writable, real))
        status_set(status, STATUS_PERMISSION_DENIED,
                   "%s leads outside the roots that blobd may write under", directory);
    else if ((fd = make_below(open_without_links(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                              missing)) < 0)
        status_set_errno(status, errno, directory);
    free(entry);
    free(real);
    return fd;
}

static bool sync_one(const char *directory, struct status *status)
{
    int fd = open_without_links(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* EINVAL: a file system that has no way, and no need, to sync a directory. */
    bool ok = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL);
    if (!ok)
        status_set_errno(status, errno, directory);
    if (fd >= 0)
        close(fd);
    return ok;
}

/* Every level, since whoever made one may not have lived to sync it. */
bool access_sync(const struct access *access, const char *directory, struct status *status)
{
    char *real = realpath(directory, NULL);
    if (real == NULL) {
        status_set_errno(status, errno, directory);
        return false;
    }
    bool ok = true;
    while (ok && real[0] != '\0' && prefixes_cover(&access->writable, real)) {
        ok = sync_one(real, status);
        *strrchr(real, '/') = '\0';
    }
    free(real);
    return ok;
}
