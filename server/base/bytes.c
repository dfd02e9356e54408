#include "base/bytes.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/util.h"

bool buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->data != NULL && size <= buffer->capacity - buffer->size)
        return true;
    if (size > PTRDIFF_MAX / 2 - buffer->size)
        return false;
    size_t capacity = max_u64(buffer->size + size, max_u64(buffer->capacity * 2, 256));
    uint8_t *data = realloc(buffer->data, capacity);
    if (data == NULL)
        return false;
    buffer->data = data;
    buffer->capacity = capacity;
    return true;
}

uint8_t *buffer_extend(struct buffer *buffer, size_t size)
{
    or_abort(buffer_reserve(buffer, size) ? buffer->data : NULL);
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
