/* Preloaded into blobd, to count its calls to the file system and to make chosen ones go wrong.
 * disk_faults.py steers it through a shared file, and explains the kinds and the effects. */
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <liburing.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum kind { CHANGE = 1, OPEN = 2, TRANSFER = 4, LOOK = 8, REMOVE = 16, RING = 32 };
enum effect { NONE, REFUSE, KILL, SHORTEN, LOSE_REPLY, HOLD };

struct script {
    _Atomic uint64_t kinds, calls;
    /* The calls of those kinds that are numbered from `first` up to `end` suffer the effect. */
    _Atomic uint64_t first, end, effect, error;
    _Atomic uint64_t spoilt_statx; /* how many of them were statx() */
    char victim[32];               /* the name of call number `first` */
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

static enum effect count_call(const char *name, unsigned kinds)
{
    if (script == NULL || (script->kinds & kinds) == 0)
        return NONE;
    uint64_t number = script->calls++;
    if (number >= script->end || number < script->first)
        return NONE;
    if (number == script->first)
        snprintf(script->victim, sizeof script->victim, "%s", name);
    script->spoilt_statx += strcmp(name, "statx") == 0;
    if (script->effect == KILL)
        kill(getpid(), SIGKILL);
    return (enum effect)script->effect;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */
#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* No kind for a socket, a pipe or the log. */
static unsigned if_file(int fd, unsigned kinds)
{
    struct stat info;
    return fd > STDERR_FILENO && REAL(fstat)(fd, &info) == 0 && S_ISREG(info.st_mode) ? kinds : 0;
}

static size_t cut(enum effect effect, size_t size)
{
    return effect == SHORTEN ? size - size / 2 : size;
}

/* Its arguments may use `effect`. */
#define RETURN_CALL(name, kinds, failure, ...)                                                     \
    unsigned its_kinds = kinds;                                                                    \
    enum effect effect = count_call(#name, its_kinds);                                             \
    if (effect != REFUSE && effect != LOSE_REPLY)                                                  \
        return REAL(name)(__VA_ARGS__);                                                            \
    if (effect == LOSE_REPLY && (its_kinds & OPEN) == 0) /* which would leak the descriptor */     \
        REAL(name)(__VA_ARGS__);                                                                   \
    errno = (int)script->error;                                                                    \
    return failure

#define INTERCEPT(type, name, parameters, kinds, ...)                                              \
    type name parameters                                                                           \
    {                                                                                              \
        RETURN_CALL(name, kinds, -1, __VA_ARGS__);                                                 \
    }

#define CUT(size) cut(effect, size)
#define CUT_VECTORS(parts, count)                                                                  \
    effect == SHORTEN ? &(struct iovec){parts->iov_base, CUT(parts->iov_len)} : parts,             \
        effect == SHORTEN ? 1 : count

INTERCEPT(ssize_t, write, (int fd, const void *data, size_t size), if_file(fd, CHANGE | TRANSFER),
          fd, data, CUT(size))
INTERCEPT(ssize_t, pwrite, (int fd, const void *data, size_t size, off_t at), CHANGE | TRANSFER, fd,
          data, CUT(size), at)
INTERCEPT(ssize_t, pwrite64, (int fd, const void *data, size_t size, off64_t at), CHANGE | TRANSFER,
          fd, data, CUT(size), at)
INTERCEPT(ssize_t, pwritev, (int fd, const struct iovec *parts, int count, off_t at),
          CHANGE | TRANSFER, fd, CUT_VECTORS(parts, count), at)
INTERCEPT(ssize_t, copy_file_range,
          (int from, off64_t *from_at, int to, off64_t *to_at, size_t size, unsigned flags),
          CHANGE | TRANSFER, from, from_at, to, to_at, CUT(size), flags)
INTERCEPT(int, ftruncate, (int fd, off_t size), CHANGE, fd, size)
INTERCEPT(int, ftruncate64, (int fd, off64_t size), CHANGE, fd, size)
INTERCEPT(int, mkdirat, (int at, const char *name, mode_t mode), CHANGE, at, name, mode)
INTERCEPT(int, linkat, (int from_at, const char *from, int to_at, const char *to, int flags),
          CHANGE, from_at, from, to_at, to, flags)
INTERCEPT(int, renameat, (int from_at, const char *from, int to_at, const char *to), CHANGE,
          from_at, from, to_at, to)
INTERCEPT(int, unlinkat, (int at, const char *name, int flags), REMOVE, at, name, flags)

INTERCEPT(ssize_t, read, (int fd, void *data, size_t size), if_file(fd, TRANSFER), fd, data,
          CUT(size))
INTERCEPT(ssize_t, pread, (int fd, void *data, size_t size, off_t at), TRANSFER, fd, data,
          CUT(size), at)
INTERCEPT(ssize_t, pread64, (int fd, void *data, size_t size, off64_t at), TRANSFER, fd, data,
          CUT(size), at)
INTERCEPT(ssize_t, preadv, (int fd, const struct iovec *parts, int count, off_t at), TRANSFER, fd,
          CUT_VECTORS(parts, count), at)
INTERCEPT(ssize_t, preadv2, (int fd, const struct iovec *parts, int count, off_t at, int flags),
          TRANSFER, fd, CUT_VECTORS(parts, count), at, flags)
INTERCEPT(ssize_t, sendfile, (int to, int from, off_t *at, size_t size), TRANSFER, to, from, at,
          CUT(size))

INTERCEPT(int, stat, (const char *path, struct stat *info), LOOK, path, info)
INTERCEPT(int, stat64, (const char *path, struct stat64 *info), LOOK, path, info)
INTERCEPT(int, lstat, (const char *path, struct stat *info), LOOK, path, info)
INTERCEPT(int, fstat, (int fd, struct stat *info), if_file(fd, LOOK), fd, info)
INTERCEPT(int, fstat64, (int fd, struct stat64 *info), if_file(fd, LOOK), fd, info)
INTERCEPT(int, fstatat, (int at, const char *name, struct stat *info, int flags), LOOK, at, name,
          info, flags)
INTERCEPT(int, statx, (int at, const char *name, int flags, unsigned mask, struct statx *info),
          LOOK, at, name, flags, mask, info)
INTERCEPT(int, access, (const char *path, int mode), LOOK, path, mode)

/* A real sync would only cost time: nothing short of a power cut can tell. */
static int pretend_to_sync(const char *name)
{
    if (count_call(name, CHANGE) == NONE)
        return 0;
    errno = (int)script->error;
    return -1;
}

int fsync(int fd)
{
    (void)fd;
    return pretend_to_sync("fsync");
}

int fdatasync(int fd)
{
    (void)fd;
    return pretend_to_sync("fdatasync");
}

char *realpath(const char *path, char *resolved)
{
    RETURN_CALL(realpath, LOOK, NULL, path, resolved);
}

DIR *fdopendir(int fd)
{
    RETURN_CALL(fdopendir, LOOK, NULL, fd);
}

struct dirent *readdir(DIR *directory)
{
    RETURN_CALL(readdir, LOOK, NULL, directory);
}

#define INTERCEPT_OPEN(name, parameters, ...)                                                      \
    int name parameters                                                                            \
    {                                                                                              \
        bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;                 \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        mode_t mode = creates ? va_arg(rest, mode_t) : 0;                                          \
        va_end(rest);                                                                              \
        RETURN_CALL(name, creates ? OPEN | CHANGE : OPEN, -1, __VA_ARGS__, flags, mode);           \
    }

INTERCEPT_OPEN(open, (const char *path, int flags, ...), path)
INTERCEPT_OPEN(open64, (const char *path, int flags, ...), path)
INTERCEPT_OPEN(openat, (int at, const char *name, int flags, ...), at, name)

/* Each entry counts as a call. One that is refused fails in the kernel: with EINVAL if that is the
 * error, and otherwise with EBADF. */
int io_uring_submit(struct io_uring *ring)
{
    if (script->effect == HOLD && count_call("io_uring_submit", RING) == HOLD)
        return -EAGAIN;
    for (unsigned i = ring->sq.sqe_head; i != ring->sq.sqe_tail; i++) {
        struct io_uring_sqe *entry = &ring->sq.sqes[i & *ring->sq.kring_mask];
        unsigned kind = entry->opcode == IORING_OP_OPENAT ? OPEN : TRANSFER;
        enum effect effect = count_call("io_uring_submit", RING | kind);
        if (effect == SHORTEN && kind == TRANSFER) /* bytes, or vectors */
            entry->len /= 2;
        else if (effect == REFUSE && script->error == EINVAL)
            entry->opcode = UINT8_MAX;
        else if (effect == REFUSE || effect == LOSE_REPLY)
            entry->fd = -1;
    }
    return REAL(io_uring_submit)(ring);
}

/* openat2() has no wrapper. */
long syscall(long number, ...)
{
    long values[6];
    va_list rest;
    va_start(rest, number);
    for (size_t i = 0; i < 6; i++)
        values[i] = va_arg(rest, long);
    va_end(rest);
    RETURN_CALL(syscall, number == SYS_openat2 ? OPEN : 0, -1, number, values[0], values[1],
                values[2], values[3], values[4], values[5]);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-macro-parentheses) */
