#include "base/file.h"

#include <errno.h>
#include <unistd.h>

ssize_t file_read_at(int fd, void *into, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = TEMP_FAILURE_RETRY(
            pread(fd, (uint8_t *)into + done, size - done, (off_t)(offset + done)));
        if (got < 0)
            return -1;
        if (got == 0)
            break;
        done += (size_t)got;
    }
    return (ssize_t)done;
}
