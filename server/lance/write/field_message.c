#include "lance/write/field_message.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "lance/wire/field.h"
#include "lance/write/pb.h"

void lance_put_metadata(struct buffer *out, uint32_t number, const struct arrow_pair *pairs,
                        size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t entry = pb_begin(out, number);
        pb_put_text(out, ENTRY_KEY, pairs[i].key);
        pb_put_bytes(out, ENTRY_VALUE, pairs[i].value);
        pb_end(out, entry);
    }
}

void lance_put_field(struct buffer *out, uint32_t number, const struct lance_field *field,
                     int32_t parent_id)
{
    const struct slice *extension = arrow_field_metadata(
        &(struct arrow_field){.metadata = field->metadata, .metadata_count = field->metadata_count},
        ARROW_EXTENSION_KEY);
    size_t message = pb_begin(out, number);
    pb_put_text(out, FIELD_NAME, field->name);
    pb_put_number(out, FIELD_ID, (uint64_t)(int64_t)field->id);
    pb_put_number(out, FIELD_PARENT_ID, (uint64_t)(int64_t)parent_id);
    pb_put_text(out, FIELD_TYPE, field->type);
    pb_put_number(out, FIELD_NULLABLE, field->nullable);
    if (extension != NULL)
        pb_put_bytes(out, FIELD_EXTENSION, *extension);
    lance_put_metadata(out, FIELD_METADATA, field->metadata, field->metadata_count);
    pb_end(out, message);
}

void lance_put_fields(struct buffer *out, uint32_t number, const struct lance_field *fields,
                      size_t count)
{
    int32_t *parents = xcalloc(count + 1, sizeof *parents); /* by depth */
    parents[0] = LANCE_NO_PARENT;
    for (const struct lance_field *field = fields; field < fields + count; field++) {
        lance_put_field(out, number, field, parents[field->depth]);
        parents[field->depth + 1] = field->id;
    }
    free(parents);
}
