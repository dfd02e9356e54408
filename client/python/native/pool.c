#include "pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    ALIGNMENT = 64,
    /* malloc() reuses anything smaller well enough. */
    MIN_POOLED_SIZE = 64 << 10,
    HUGE_PAGE_SIZE = 2 << 20,
    /* The bounds on memory that no array is using. */
    MAX_IDLE_BLOCKS = 64,
    MAX_IDLE_BYTES = 512 << 20,
};

static struct {
    pthread_mutex_t lock;
    struct block idle[MAX_IDLE_BLOCKS]; /* the longest idle first */
    size_t count;
    size_t bytes;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock(void)
{
    pthread_mutex_lock(&pool.lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&pool.lock);
}

static struct block remove_idle(size_t index)
{
    struct block block = pool.idle[index];
    pool.count--;
    pool.bytes -= block.capacity;
    memmove(&pool.idle[index], &pool.idle[index + 1], (pool.count - index) * sizeof block);
    return block;
}

/* Kept, the idle blocks would be copied page by page on the parent's next write to them, and the
 * child's on its own. */
static void empty_in_child(void)
{
    while (pool.count > 0) {
        struct block block = remove_idle(pool.count - 1);
        munmap(block.data, block.capacity);
    }
    unlock();
}

bool pool_init(void)
{
    return pthread_atfork(lock, unlock, empty_in_child) == 0;
}

/* Four sizes to each doubling, so that batches of about the same size share blocks. */
static size_t round_up(size_t size)
{
    size_t step = MIN_POOLED_SIZE / 4;
    while (step <= size / 8)
        step *= 2;
    return (size + step - 1) / step * step;
}

static struct block map_block(size_t capacity)
{
    void *data = mmap(NULL, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return (struct block){0};
    if (capacity >= HUGE_PAGE_SIZE)
        (void)madvise(data, capacity, MADV_HUGEPAGE);
    return (struct block){data, capacity};
}

struct block pool_take(size_t size)
{
    struct block block = {0};
    if (size < MIN_POOLED_SIZE)
        return posix_memalign(&block.data, ALIGNMENT, size) == 0 ? (struct block){block.data, size}
                                                                 : (struct block){0};
    lock();
    /* The last one used is the likeliest to be in the processor's cache. */
    for (size_t i = pool.count; i-- > 0 && block.data == NULL;) {
        if (pool.idle[i].capacity >= size && pool.idle[i].capacity / 2 <= size)
            block = remove_idle(i);
    }
    unlock();
    return block.data != NULL ? block : map_block(round_up(size));
}

bool pool_grow(struct block *block, size_t used, size_t size)
{
    if (size <= block->capacity)
        return true;
    if (block->capacity >= MIN_POOLED_SIZE) {
        /* Moves pages, not bytes, so a large result is never in memory twice. */
        size_t capacity = round_up(size + size / 4);
        void *data = mremap(block->data, block->capacity, capacity, MREMAP_MAYMOVE);
        if (data != MAP_FAILED)
            *block = (struct block){data, capacity};
        return data != MAP_FAILED;
    }
    struct block larger = pool_take(2 * size);
    if (larger.data == NULL)
        return false;
    if (used > 0)
        memcpy(larger.data, block->data, used);
    pool_give_back(*block);
    *block = larger;
    return true;
}

void pool_give_back(struct block block)
{
    if (block.capacity < MIN_POOLED_SIZE) {
        free(block.data);
        return;
    }
    if (block.capacity > MAX_IDLE_BYTES) {
        munmap(block.data, block.capacity);
        return;
    }
    struct block evicted[MAX_IDLE_BLOCKS];
    size_t evicted_count = 0;
    lock();
    while (pool.count == MAX_IDLE_BLOCKS || pool.bytes + block.capacity > MAX_IDLE_BYTES)
        evicted[evicted_count++] = remove_idle(0);
    pool.idle[pool.count++] = block;
    pool.bytes += block.capacity;
    unlock();
    for (size_t i = 0; i < evicted_count; i++)
        munmap(evicted[i].data, evicted[i].capacity);
}
