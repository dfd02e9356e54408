#include "app/machine.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text/text.h"
#include "base/util.h"

/* UINT64_MAX if there is no such file, or "max" in it. */
static uint64_t limit_in(const char *path)
{
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return UINT64_MAX;
    char text[32];
    uint64_t limit = fgets(text, sizeof text, file) != NULL ? strtoull(text, NULL, 10) : 0;
    fclose(file);
    return limit > 0 ? limit : UINT64_MAX;
}

/* Of the group and all above it. A container may see only the top, as its own. Spoils `group`. */
static uint64_t lowest_limit(const char *mounts, const char *mount, char *group, const char *name)
{
    uint64_t lowest = UINT64_MAX;
    for (char *end = strchrnul(group, '\n'); end != NULL; end = strrchr(group, '/')) {
        *end = '\0';
        char *path = xasprintf("%s%s%s/%s", mounts, mount, group, name);
        lowest = min_u64(lowest, limit_in(path));
        free(path);
    }
    return lowest;
}

uint64_t machine_memory_limit_in(const char *membership, const char *mounts)
{
    uint64_t memory = UINT64_MAX;
    FILE *groups = fopen(membership, "re");
    if (groups == NULL)
        return memory;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups) != NULL;) {
        char *version_1 = strstr(line, ":memory:");
        if (text_starts_with(line, "0::"))
            memory = min_u64(memory, lowest_limit(mounts, "", line + strlen("0::"), "memory.max"));
        else if (version_1 != NULL)
            memory = min_u64(memory, lowest_limit(mounts, "/memory", version_1 + strlen(":memory:"),
                                                  "memory.limit_in_bytes"));
    }
    fclose(groups);
    return memory;
}

uint64_t machine_memory_limit(void)
{
    return machine_memory_limit_in("/proc/self/cgroup", "/sys/fs/cgroup");
}

uint64_t machine_memory(void)
{
    return min_u64((uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
                   machine_memory_limit());
}
