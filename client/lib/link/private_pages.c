#include "link/private_pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common.h"

/* Of an entry in pagemap(5). */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)
#define PAGE_IS_THE_FILES (UINT64_C(1) << 61)

enum { ENTRIES_PER_READ = 1024 };

/* False also if the kernel does not tell. */
static bool is_unwritten(const void *mapping, size_t size)
{
    size_t page_size = (size_t)getpagesize();
    size_t page = (uintptr_t)mapping / page_size;
    size_t end = page + (size + page_size - 1) / page_size;
    int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_clean = true;
    for (uint64_t entries[ENTRIES_PER_READ]; is_clean && page < end; page += ENTRIES_PER_READ) {
        size_t count = smaller(end - page, ENTRIES_PER_READ);
        size_t bytes = count * sizeof *entries;
        is_clean = pread(fd, entries, bytes, (off_t)(page * sizeof *entries)) == (ssize_t)bytes;
        for (size_t i = 0; is_clean && i < count; i++)
            is_clean = (entries[i] & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED)) == 0 ||
                       (entries[i] & PAGE_IS_THE_FILES) != 0;
    }
    close(fd);
    return is_clean;
}

bool private_pages_revert(void *mapping, size_t size, uint64_t *faults)
{
    /* The first write to a page is a fault, so a process that has had none has written to none. */
    struct rusage usage;
    uint64_t before = *faults;
    *faults =
        getrusage(RUSAGE_SELF, &usage) == 0 ? (uint64_t)(usage.ru_minflt + usage.ru_majflt) : 0;
    return (before != 0 && before == *faults) || is_unwritten(mapping, size) ||
           (munlock(mapping, size) == 0 && madvise(mapping, size, MADV_DONTNEED) == 0);
}
