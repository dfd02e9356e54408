#include "app/state_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"

bool make_directories(const char *path, struct status *status)
{
    bool made = true;
    for (size_t length = 0; made && path[length] != '\0';) {
        length += 1 + strcspn(path + length + 1, "/");
        char *directory = xstrndup(path, length);
        made = mkdir(directory, S_IRWXU) == 0 || errno == EEXIST;
        if (!made) {
            status_set_errno(status, errno, directory);
            status_prefix(status, "cannot make a directory");
        }
        free(directory);
    }
    return made;
}

int state_dir_lock(const char *path, struct status *status)
{
    if (!make_directories(path, status))
        return -1;
    char *lock_path = xasprintf("%s/lock", path);
    int fd = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    bool locked = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0;
    if (!locked && errno == EWOULDBLOCK)
        status_set(
            status, STATUS_FAILED_PRECONDITION,
            "another blobd is using the state directory %s; give this one its own --state-dir",
            path);
    else if (!locked)
        status_set_errno(status, errno, lock_path);
    if (!locked && fd >= 0)
        close(fd);
    free(lock_path);
    return locked ? fd : -1;
}
