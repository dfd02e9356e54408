/* Preloaded into blobd, to count the calls that change the disk and to make chosen ones go wrong.
 * disk_faults.py steers it through a shared file. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

struct script {
    _Atomic uint64_t calls;
    /* The calls numbered from `first` up to `end` fail with `error`, or with 0 kill the process. */
    _Atomic uint64_t first, end, error;
};

static struct script *script;

__attribute__((constructor)) static void open_script(void)
{
    const char *path = getenv("BLOBD_DISK_FAULTS");
    int fd = path != NULL ? open(path, O_RDWR | O_CLOEXEC) : -1;
    script = mmap(NULL, sizeof *script, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (script == MAP_FAILED)
        abort();
    close(fd);
}

static bool fails(void)
{
    if (script == NULL)
        return false;
    uint64_t number = script->calls++;
    if (number < script->first || number >= script->end)
        return false;
    if (script->error == 0)
        kill(getpid(), SIGKILL);
    errno = (int)script->error;
    return true;
}

/* Not a socket, a pipe or the log. */
static bool is_file(int fd)
{
    struct stat info;
    return fd > STDERR_FILENO && fstat(fd, &info) == 0 && S_ISREG(info.st_mode);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */
#define INTERCEPT(type, name, parameters, arguments, is_counted)                                   \
    type name parameters                                                                           \
    {                                                                                              \
        __typeof__(name) *real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                      \
        return (is_counted) && fails() ? -1 : real arguments;                                      \
    }

INTERCEPT(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size), is_file(fd))
INTERCEPT(ssize_t, writev, (int fd, const struct iovec *parts, int count), (fd, parts, count),
          is_file(fd))
INTERCEPT(ssize_t, pwrite, (int fd, const void *data, size_t size, off_t at), (fd, data, size, at),
          true)
INTERCEPT(ssize_t, pwrite64, (int fd, const void *data, size_t size, off64_t at),
          (fd, data, size, at), true)
INTERCEPT(ssize_t, copy_file_range,
          (int from, off64_t *from_at, int to, off64_t *to_at, size_t size, unsigned flags),
          (from, from_at, to, to_at, size, flags), true)
INTERCEPT(int, fsync, (int fd), (fd), true)
INTERCEPT(int, fdatasync, (int fd), (fd), true)
INTERCEPT(int, mkdirat, (int at, const char *name, mode_t mode), (at, name, mode), true)
INTERCEPT(int, linkat, (int from_at, const char *from, int to_at, const char *to, int flags),
          (from_at, from, to_at, to, flags), true)
INTERCEPT(int, renameat, (int from_at, const char *from, int to_at, const char *to),
          (from_at, from, to_at, to), true)
INTERCEPT(int, unlinkat, (int at, const char *name, int flags), (at, name, flags), true)
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */
