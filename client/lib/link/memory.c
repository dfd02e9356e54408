#include "link/memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common.h"
#include "link/private_pages.h"

enum {
    /* The daemon forgets a buffer after as long. */
    MAX_IDLE_MS = 10000,
    /* A proxy passes no descriptor on. */
    MAX_MISSES = 2,
};

/* Two counts, so that a fork() which is under way on another thread is never missed. */
static _Atomic uint64_t forks_begun;
static _Atomic uint64_t forks_ended;
static bool counts_forks;

static void begin_fork(void)
{
    forks_begun++;
}

static void end_fork(void)
{
    forks_ended++;
}

static void count_forks(void)
{
    counts_forks = pthread_atfork(begin_fork, end_fork, end_fork) == 0;
}

blobd_memory *memory_ref(blobd_memory *memory)
{
    memory->_refs++;
    return memory;
}

void blobd_memory_free(blobd_memory *memory)
{
    if (memory == NULL)
        return;
    /* The other process may go on reading it. */
    if (memory->_forks != forks_begun)
        memory->_is_retired = true;
    if (--memory->_refs > 0)
        return;
    munmap((void *)memory->data, memory->size);
    free(memory);
}

static void forget(struct memories *memories, size_t index)
{
    blobd_memory_free(memories->each[index]);
    memories->each[index] = memories->each[--memories->count];
}

static blobd_memory *map(int fd)
{
    struct stat info;
    int seals = fcntl(fd, F_GET_SEALS);
    /* Without that seal, a read could fault. */
    if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(fd, &info) != 0)
        return NULL;
    blobd_memory *memory = malloc(sizeof *memory);
    size_t size = (size_t)info.st_size;
    void *data = memory != NULL
                     ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0)
                     : MAP_FAILED;
    if (data == MAP_FAILED) {
        free(memory);
        return NULL;
    }
    *memory = (blobd_memory){.data = data,
                             .size = size,
                             .id = info.st_ino,
                             ._refs = 1,
                             ._is_new = true,
                             ._used_at = time_now()};
    return memory;
}

void memories_receive(struct memories *memories, int fd)
{
    blobd_memory *memory = map(fd);
    close(fd);
    if (memory == NULL)
        return;
    if (memories->count == MAX_MEMORIES) {
        size_t oldest = 0;
        for (size_t i = 1; i < memories->count; i++)
            oldest = memories->each[i]->_used_at < memories->each[oldest]->_used_at ? i : oldest;
        forget(memories, oldest);
    }
    memories->each[memories->count++] = memory;
}

static blobd_memory *lend(blobd_memory *memory, uint64_t now)
{
    memory->_is_new = false;
    memory->_used_at = now;
    memory->_forks = forks_ended;
    return memory_ref(memory);
}

bool memories_offer(struct memories *memories, uint64_t now, blobd_memory **spare)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, count_forks);
    if (!counts_forks || memories->misses >= MAX_MISSES)
        return false;
    blobd_memory *latest = NULL; /* the likeliest to be in the processor's cache */
    for (size_t i = memories->count; i-- > 0;) {
        blobd_memory *memory = memories->each[i];
        if (memory->_refs > 1)
            continue;
        if (memory->_is_retired || now > time_after(memory->_used_at, MAX_IDLE_MS))
            forget(memories, i);
        else if (!memory->_is_new && (latest == NULL || memory->_used_at > latest->_used_at))
            latest = memory;
    }
    if (latest != NULL &&
        !private_pages_revert((void *)latest->data, latest->size, &latest->_faults)) {
        latest->_is_retired = true;
        latest = NULL;
    }
    *spare = latest != NULL ? lend(latest, now) : NULL;
    return latest != NULL || memories->count < MAX_MEMORIES;
}

bool memories_accept(struct memories *memories, uint64_t id, blobd_memory **held)
{
    if (*held != NULL && (*held)->id == id)
        return true;
    if (*held != NULL)
        (*held)->_is_retired = true; /* the daemon has no more use for it */
    blobd_memory_free(*held);
    *held = NULL;
    for (size_t i = 0; i < memories->count && *held == NULL; i++) {
        if (memories->each[i]->_is_new && memories->each[i]->id == id)
            *held = lend(memories->each[i], time_now());
    }
    memories->misses = *held != NULL ? 0 : memories->misses + 1;
    return *held != NULL;
}

bool memory_show_filled(blobd_memory *memory, uint64_t offset, uint64_t size)
{
    offset = smaller(offset, memory->size);
    size = smaller(size, memory->size - offset);
    size_t lead = offset % (size_t)getpagesize();
    uint64_t faults = memory->_faults; /* which goes on speaking of the whole */
    return private_pages_revert((void *)(memory->data + offset - lead), lead + size, &faults);
}

void memories_clear(struct memories *memories)
{
    while (memories->count > 0)
        forget(memories, 0);
}
