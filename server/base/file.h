#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Like pread(), but it gives fewer bytes only at the end of the file. Blocks. */
ssize_t file_read_at(int fd, void *into, size_t size, uint64_t offset);
