#include "lance/schema.h"

#include "lance/pb.h"

enum {
    FIELD_NAME = 2,
    FIELD_ID = 3,
    FIELD_PARENT_ID = 4,
    FIELD_TYPE = 5,
    FIELD_NULLABLE = 6,
    FIELD_EXTENSION = 9,
    FIELD_METADATA = 10,
    FIELD_END,
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2, ENTRY_END };

enum { NO_PARENT = -1, MAX_DEPTH = 128 };

static const char BLOB_V2_EXTENSION[] = "lance.blob.v2";

/* The fields from the top down to the one that was read last. */
struct ancestry {
    struct lance_field fields[MAX_DEPTH];
    size_t count;
    size_t blob_depth; /* 1 + the depth of the outermost blob among them, or 0 */
};

static bool parse_blob_marks(struct slice message, enum lance_field_blob *blob)
{
    for (struct slice bytes; pb_next(&message, FIELD_METADATA, &bytes);) {
        struct pb_field entry[ENTRY_END];
        if (!pb_unpack(bytes, entry, ENTRY_END))
            return false;
        struct slice key = entry[ENTRY_KEY].bytes;
        if (pb_equals(key, "ARROW:extension:name") &&
            pb_equals(entry[ENTRY_VALUE].bytes, BLOB_V2_EXTENSION))
            *blob = LANCE_FIELD_BLOB_V2;
        else if (pb_equals(key, "lance-encoding:blob") && *blob == LANCE_FIELD_PLAIN)
            *blob = LANCE_FIELD_BLOB_LEGACY;
    }
    return true;
}

static const char *make_path(const struct lance_field *parent, const char *name,
                             struct arena *arena, struct status *status)
{
    bool quoted = strpbrk(name, ".`") != NULL;
    size_t name_size = quoted ? 2 * strlen(name) + 2 : strlen(name);
    char *path =
        arena_alloc(arena, (parent ? strlen(parent->path) + 1 : 0) + name_size + 1, 1, status);
    if (path == NULL)
        return NULL;
    char *end = parent != NULL ? stpcpy(stpcpy(path, parent->path), ".") : path;
    if (quoted)
        *end++ = '`';
    for (; *name != '\0'; name++) {
        if (*name == '`')
            *end++ = '`';
        *end++ = *name;
    }
    if (quoted)
        *end = '`';
    return path;
}

/* Leaves the new field at the end of `above`. */
static bool parse_field(struct slice message, struct ancestry *above, struct arena *arena,
                        struct status *status)
{
    struct pb_field in[FIELD_END];
    enum lance_field_blob blob = LANCE_FIELD_PLAIN;
    if (!pb_unpack(message, in, FIELD_END) || !parse_blob_marks(message, &blob))
        return DAMAGED(status, "a field of the schema is malformed");
    if (pb_equals(in[FIELD_EXTENSION].bytes, BLOB_V2_EXTENSION))
        blob = LANCE_FIELD_BLOB_V2;

    int32_t id = (int32_t)in[FIELD_ID].value;
    int32_t parent_id = (int32_t)in[FIELD_PARENT_ID].value;
    while (above->count > 0 && above->fields[above->count - 1].id != parent_id)
        above->count--;
    if (id < 0 || (above->count == 0 && parent_id != NO_PARENT))
        return DAMAGED(status, "field %d has no place in the schema", id);
    if (above->count == MAX_DEPTH)
        return UNSUPPORTED(status, "a schema that is nested more than %d deep", MAX_DEPTH);
    const struct lance_field *parent = above->count > 0 ? &above->fields[above->count - 1] : NULL;

    const char *name = arena_text(arena, in[FIELD_NAME].bytes, status);
    const char *type = name != NULL ? arena_text(arena, in[FIELD_TYPE].bytes, status) : NULL;
    const char *path = type != NULL ? make_path(parent, name, arena, status) : NULL;
    if (path == NULL)
        return false;
    above->fields[above->count] = (struct lance_field){
        .id = id,
        .depth = (uint32_t)above->count,
        .path = path,
        .type = type,
        .nullable = in[FIELD_NULLABLE].value != 0,
        .is_repeated =
            parent != NULL && (parent->is_repeated || strcmp(parent->type, "struct") != 0),
        .blob = blob,
    };
    above->count++;
    if (above->blob_depth == 0 || above->blob_depth >= above->count)
        above->blob_depth = blob != LANCE_FIELD_PLAIN ? above->count : 0;
    return true;
}

bool lance_schema_parse(struct slice message, uint32_t number, struct arena *arena,
                        struct lance_schema *schema, struct status *status)
{
    schema->count = 0;
    schema->fields = arena_alloc(arena, pb_count(message, number), sizeof *schema->fields, status);
    if (schema->fields == NULL)
        return false;

    struct ancestry above = {0};
    for (struct slice bytes; pb_next(&message, number, &bytes);) {
        if (!parse_field(bytes, &above, arena, status))
            return false;
        if (above.blob_depth == 0 || above.blob_depth == above.count)
            schema->fields[schema->count++] = above.fields[above.count - 1];
    }
    return true;
}
