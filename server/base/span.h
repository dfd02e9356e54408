/* Bytes that are ready to send without waiting, in memory or in the page cache. Borrowed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct span {
    const uint8_t *data; /* NULL when the bytes are in the file */
    size_t size;
    int fd;
    uint64_t file_offset;
};
