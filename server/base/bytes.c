#include "base/bytes.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/util.h"

uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    if (buffer->data == NULL || size > buffer->capacity - buffer->size) {
        buffer->capacity = max_u64(buffer->size + size, max_u64(buffer->capacity * 2, 256));
        buffer->data = xreallocarray(buffer->data, buffer->capacity, 1);
    }
    uint8_t *added = buffer->data + buffer->size;
    buffer->size += size;
    return added;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size > 0)
        memcpy(buffer_extend(buffer, size), data, size);
}

void buffer_clear(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
