#include "rpc/http2_memory.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/util.h"

#define MIN_MAPPED (64 * KIB)

struct allocation {
    size_t size;
    _Alignas(max_align_t) uint8_t bytes[];
};

static void *map_pages(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    /* Neighbouring mappings merge, and the first touch could then bring a whole huge page. */
    madvise(pages, size, MADV_NOHUGEPAGE);
    return pages;
}

static void *allocate(size_t size, void *context)
{
    (void)context;
    if (size > PTRDIFF_MAX)
        return NULL;
    size_t total = sizeof(struct allocation) + size;
    struct allocation *allocation = size < MIN_MAPPED ? malloc(total) : map_pages(total);
    if (allocation == NULL)
        return NULL;
    allocation->size = size;
    return allocation->bytes;
}

static void release(void *bytes, void *context)
{
    (void)context;
    if (bytes == NULL)
        return;
    struct allocation *allocation = CONTAINER_OF(bytes, struct allocation, bytes);
    if (allocation->size < MIN_MAPPED)
        free(allocation);
    else
        munmap(allocation, sizeof *allocation + allocation->size);
}

static void *allocate_zeroed(size_t count, size_t size, void *context)
{
    size_t total;
    void *bytes = __builtin_mul_overflow(count, size, &total) ? NULL : allocate(total, context);
    return bytes != NULL ? memset(bytes, 0, total) : NULL;
}

static void *resize(void *old, size_t size, void *context)
{
    void *bytes = allocate(size, context);
    if (bytes != NULL && old != NULL) {
        memcpy(bytes, old, min_u64(size, CONTAINER_OF(old, struct allocation, bytes)->size));
        release(old, context);
    }
    return bytes;
}

nghttp2_mem http2_memory(void)
{
    return (nghttp2_mem){
        .malloc = allocate, .free = release, .calloc = allocate_zeroed, .realloc = resize};
}
