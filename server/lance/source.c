#include "lance/source.h"

#include <stdlib.h>

uint8_t *lance_source_read(struct lance_source *source, struct lance_extent buffer, uint64_t offset,
                           uint64_t size, struct status *status)
{
    if (!range_fits(buffer.offset, buffer.size, source->size) ||
        !range_fits(offset, size, buffer.size)) {
        (void)DAMAGED(status, "its metadata points past the end of a buffer or of the file");
        return NULL;
    }
    uint8_t *bytes = checked_alloc(size, 1, status);
    if (bytes == NULL || size == 0 ||
        source->read(source, (struct lance_extent){buffer.offset + offset, size}, bytes, status))
        return bytes;
    free(bytes);
    return NULL;
}
