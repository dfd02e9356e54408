#include "base/pool.h"

#include <assert.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"

/* Sizes step by 16 up to 256, and then by an eighth of the power of two below them. */
enum { CLASS_COUNT = 8 * 12 + 1 };

#define MIN_POPULATED (64 * KIB)
/* Untrimmed, the free parts of a busy heap keep adding up. A trim holds up the threads that
 * allocate, so trimming gets at most one part in this many of a busy daemon's time. */
enum { TIME_PER_TRIM = 1000 };

struct idle_buffer {
    struct idle_buffer *next;
};

struct pool {
    uint64_t idle_limit;
    atomic_bool taken_lately;
    uint64_t next_busy_trim; /* pool_tidy()'s alone */

    pthread_mutex_t lock; /* guards the rest */
    uint64_t idle_bytes;
    struct idle_buffer *idle[CLASS_COUNT];
};

static unsigned step_bits(size_t size)
{
    return size <= 256 ? 4 : 60 - (unsigned)__builtin_clzll(size - 1);
}

size_t pool_footprint(size_t size)
{
    unsigned bits = step_bits(size);
    return (size + ((size_t)1 << bits) - 1) >> bits << bits;
}

static struct idle_buffer **idle_list(struct pool *pool, size_t footprint)
{
    size_t bits = step_bits(footprint);
    return &pool->idle[(bits - 4) * 8 + (footprint >> bits)];
}

struct pool *pool_new(uint64_t idle_limit)
{
    struct pool *pool = NEW(struct pool);
    pool->idle_limit = idle_limit;
#ifdef __SANITIZE_ADDRESS__
    pool->idle_limit = 0; /* so that a use after pool_give() is caught */
#endif
    pthread_mutex_init(&pool->lock, NULL);
    return pool;
}

static struct idle_buffer *pop_idle(struct pool *pool, size_t footprint)
{
    pthread_mutex_lock(&pool->lock);
    struct idle_buffer **list = idle_list(pool, footprint);
    struct idle_buffer *buffer = *list;
    if (buffer != NULL) {
        *list = buffer->next;
        pool->idle_bytes -= footprint;
    }
    pthread_mutex_unlock(&pool->lock);
    return buffer;
}

static void free_idle(struct pool *pool)
{
    for (size_t size = pool_footprint(1); size <= POOL_MAX_BUFFER;
         size = pool_footprint(size + 1)) {
        for (struct idle_buffer *buffer; (buffer = pop_idle(pool, size)) != NULL;)
            free(buffer);
    }
}

void pool_free(struct pool *pool)
{
    free_idle(pool);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

/* It is about to be filled, and one call maps its pages for far less than a fault on each. */
static void *new_buffer(size_t footprint)
{
    uint8_t *buffer = xmalloc(footprint);
    size_t skew = (uintptr_t)buffer % (size_t)getpagesize();
    if (footprint >= MIN_POPULATED)
        (void)madvise(buffer - skew, footprint + skew, MADV_POPULATE_WRITE);
    return buffer;
}

uint8_t *pool_take(struct pool *pool, size_t size)
{
    assert(size > 0 && size <= POOL_MAX_BUFFER);
    size_t footprint = pool_footprint(size);
    void *buffer = pop_idle(pool, footprint);
    atomic_store_explicit(&pool->taken_lately, true, memory_order_relaxed);
    return buffer != NULL ? buffer : new_buffer(footprint);
}

void pool_give(struct pool *pool, uint8_t *buffer, size_t size)
{
    if (buffer == NULL)
        return;
    size_t footprint = pool_footprint(size);
    pthread_mutex_lock(&pool->lock);
    bool keep = pool->idle_bytes + footprint <= pool->idle_limit;
    if (keep) {
        struct idle_buffer **list = idle_list(pool, footprint);
        struct idle_buffer *idle = (void *)buffer;
        idle->next = *list;
        *list = idle;
        pool->idle_bytes += footprint;
    }
    pthread_mutex_unlock(&pool->lock);
    if (!keep)
        free(buffer);
}

void pool_tidy(struct pool *pool)
{
    bool is_busy = atomic_exchange(&pool->taken_lately, false);
    if (!is_busy)
        free_idle(pool);
    if (is_busy && clock_now() < pool->next_busy_trim)
        return;
    uint64_t start = clock_of_thread();
    malloc_trim(0);
    pool->next_busy_trim = clock_now() + (clock_of_thread() - start) * TIME_PER_TRIM;
}
