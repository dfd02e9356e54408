#pragma once

#include <stdint.h>

/* These are in bytes, and block. */

/* The lowest limit of the process's control groups, or a huge number. */
uint64_t machine_memory_limit(void);
/* The same, from a file like /proc/self/cgroup and a directory like /sys/fs/cgroup. */
uint64_t machine_memory_limit_in(const char *membership, const char *mounts);
/* The limit, or the machine's memory if it has less. */
uint64_t machine_memory(void);
