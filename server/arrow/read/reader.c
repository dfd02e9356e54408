/* The messages of a stream: their framing, the arrays that they declare, and dictionaries. */
#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "arrow/builder.h"
#include "arrow/read/internal.h"
#include "base/alloc.h"

enum { MAX_SLICE_ROWS = 65536 };
#define MAX_BATCH_ROWS UINT32_MAX
/* Columns of nulls take no bytes, so nothing else bounds what a few bytes may ask for. */
enum { MAX_ROWS_WITHOUT_BYTES = 1 << 20 };

struct ipc_reader {
    struct ipc_limits limits;
    struct input input;
    struct arrow_field schema;
    struct node root; /* its length is that of the current batch */
    struct buffer header;
    struct body body;
    uint64_t dictionary_bytes;
    uint64_t rows_sliced; /* of the current batch */
    uint64_t rows_before; /* in the batches before it */
    uint64_t slice_rows;  /* what to try for the next slice */
    bool has_ended;
};

struct message {
    struct flat_reader flat;
    int64_t kind;
    uint64_t header;
    uint64_t body_size;
};

static bool too_large(const struct ipc_reader *reader, const char *what, struct status *status)
{
    return FAIL(status, STATUS_RESOURCE_EXHAUSTED, "%s larger than %s, which is %" PRIu64, what,
                reader->limits.piece_setting, reader->limits.piece);
}

/* Reads up to a message's body, or to the end of the stream. */
static bool read_message(struct ipc_reader *reader, struct message *message, struct status *status)
{
    uint8_t prefix[8];
    if (!input_take(&reader->input, prefix, sizeof prefix, status))
        return false;
    if (load_le32(prefix) != IPC_CONTINUATION)
        return MALFORMED(status, "%s",
                         memcmp(prefix, "ARROW1", 6) == 0
                             ? "it is in the file format, not the streaming format"
                             : "a message does not start with the continuation marker");
    uint32_t size = load_le32(prefix + 4);
    reader->has_ended = size == 0;
    if (reader->has_ended)
        return input_expect_end(&reader->input, status);
    if (size > reader->limits.piece)
        return too_large(reader, "the header of an Arrow message is", status);
    struct buffer *header = &reader->header;
    struct slice bytes;
    for (header->size = 0; header->size < size; buffer_append(header, bytes.data, bytes.size)) {
        if (!input_some(&reader->input, size - header->size, &bytes, status))
            return false;
    }

    struct flat_reader *flat = &message->flat;
    *flat = (struct flat_reader){.bytes = {header->data, header->size}};
    uint64_t root = flat_root(flat);
    int64_t version = flat_get_number(flat, root, IPC_MESSAGE_VERSION, 2, 0);
    message->kind = flat_get_number(flat, root, IPC_MESSAGE_KIND, 1, 0);
    message->header = flat_get_table(flat, root, IPC_MESSAGE_HEADER);
    message->body_size = (uint64_t)flat_get_number(flat, root, IPC_MESSAGE_BODY_SIZE, 8, 0);
    if (flat->broken || message->header == 0 || message->body_size > INT64_MAX)
        return MALFORMED(status, "the header of a message is not valid");
    return version == IPC_METADATA_V4 || version == IPC_METADATA_V5 ||
           FAIL(status, STATUS_UNIMPLEMENTED, "blobd does not read Arrow metadata V%" PRId64,
                version + 1);
}

/* What a batch has declared and no node has taken yet. */
struct declared {
    struct slice nodes;
    struct slice view_counts;
    const struct extent *extents;
    size_t extent_count;
    bool is_short;
};

static uint64_t take_number(struct declared *rest, struct slice *numbers)
{
    rest->is_short |= numbers->size == 0;
    if (numbers->size == 0)
        return 0;
    *numbers = (struct slice){numbers->data + 8, numbers->size - 8};
    return load_le64(numbers->data - 8);
}

static struct extent take_extent(struct declared *rest)
{
    rest->is_short |= rest->extent_count == 0;
    if (rest->extent_count == 0)
        return (struct extent){0};
    rest->extent_count--;
    return *rest->extents++;
}

static bool holds(uint64_t size, uint64_t count, uint64_t width)
{
    return width == 0 || count <= size / width;
}

/* Takes the buffers that follow the validity. False if one is too small. */
static bool bind_buffers(struct node *node, struct declared *rest)
{
    uint64_t length = node->length, width = node->sent->width;
    enum arrow_layout layout = node->sent->layout;
    if (layout == ARROW_LAYOUT_BYTES || layout == ARROW_LAYOUT_LIST)
        node->offsets = take_extent(rest);
    if (node->is_view && layout == ARROW_LAYOUT_BYTES) {
        node->view_data = rest->extents;
        node->view_data_count = take_number(rest, &rest->view_counts);
        for (uint64_t i = 0; i < node->view_data_count && !rest->is_short; i++)
            take_extent(rest);
        return holds(node->offsets.size, length, VIEW_SIZE);
    }
    if (node->is_view || node->sent->child_count == 0 || layout == ARROW_LAYOUT_DICTIONARY)
        node->values = layout != ARROW_LAYOUT_STRUCT ? take_extent(rest) : (struct extent){0};
    if (node->is_view)
        return holds(node->offsets.size, length, width) && holds(node->values.size, length, width);
    if (layout == ARROW_LAYOUT_BYTES || layout == ARROW_LAYOUT_LIST)
        return length == 0 || holds(node->offsets.size, length + 1, width);
    return layout == ARROW_LAYOUT_BITS ? node->values.size >= bitmap_size(length)
                                       : holds(node->values.size, length, width);
}

/* NOLINTNEXTLINE(misc-no-recursion): types nest at most ARROW_MAX_DEPTH deep */
static bool bind(struct node *node, struct declared *rest, struct status *status)
{
    enum arrow_layout layout = node->sent->layout;
    node->length = take_number(rest, &rest->nodes);
    uint64_t nulls = take_number(rest, &rest->nodes);
    bool fits = node->length <= INT64_MAX;
    if (layout != ARROW_LAYOUT_NULL) {
        node->validity = take_extent(rest);
        fits &= nulls <= node->length;
        fits &= nulls == 0 || node->validity.size >= bitmap_size(node->length);
        if (nulls == 0)
            node->validity.size = 0;
        fits &= bind_buffers(node, rest);
    }
    for (size_t i = 0; layout != ARROW_LAYOUT_DICTIONARY && i < node->child_count; i++) {
        if (!bind(&node->children[i], rest, status))
            return false;
        if (layout != ARROW_LAYOUT_LIST)
            fits &= holds(node->children[i].length, node->length,
                          layout == ARROW_LAYOUT_STRUCT ? 1 : node->sent->list_size);
    }
    if (rest->is_short)
        return MALFORMED(status, "a batch has fewer arrays or buffers than its schema needs");
    return fits ||
           MALFORMED(status, "the field '%.300s' has more elements than its buffers", node->name);
}

/* Any column that has data takes a bit or more for each row. */
static bool has_bytes_for(const struct body *body, uint64_t rows, struct status *status)
{
    bool has_bytes = rows <= MAX_ROWS_WITHOUT_BYTES;
    for (size_t i = 0; !has_bytes && i < body->extent_count; i++)
        has_bytes = body->extents[i].size >= bitmap_size(rows);
    return has_bytes ||
           MALFORMED(status, "a batch with no data in any column may have at most %d rows",
                     MAX_ROWS_WITHOUT_BYTES);
}

/* Reads the body of a RecordBatch table, whose columns are `columns`. */
static bool read_arrays(struct ipc_reader *reader, struct message *message, uint64_t table,
                        struct node *columns, size_t count, uint64_t *rows, struct status *status)
{
    struct flat_reader *flat = &message->flat;
    *rows = (uint64_t)flat_get_number(flat, table, IPC_BATCH_ROWS, 8, 0);
    struct declared rest = {.nodes = flat_get_vector(flat, table, IPC_BATCH_NODES, IPC_PAIR_SIZE),
                            .view_counts = flat_get_vector(flat, table, IPC_BATCH_COUNTS, 8)};
    struct slice buffers = flat_get_vector(flat, table, IPC_BATCH_BUFFERS, IPC_PAIR_SIZE);
    uint64_t compression = flat_get_table(flat, table, IPC_BATCH_COMPRESSION);
    int64_t codec = flat_get_number(flat, compression, IPC_COMPRESSION_CODEC, 1, IPC_LZ4_FRAME);
    int64_t method = flat_get_number(flat, compression, IPC_COMPRESSION_METHOD, 1, 0);
    if (flat->broken || *rows > MAX_BATCH_ROWS)
        return MALFORMED(status, "the header of a batch is not valid");
    if (method != 0 || (codec != IPC_LZ4_FRAME && codec != IPC_ZSTD))
        return FAIL(status, STATUS_UNIMPLEMENTED,
                    "blobd reads no Arrow compression but LZ4 frames and zstd");
    if (!body_receive(&reader->body, &reader->input, message->body_size, buffers,
                      compression != 0 ? (enum ipc_codec)codec : IPC_UNCOMPRESSED, status))
        return false;
    rest.extents = reader->body.extents;
    rest.extent_count = reader->body.extent_count;
    for (struct node *column = columns; column < columns + count; column++) {
        if (!bind(column, &rest, status))
            return false;
        if (column->length != *rows)
            return MALFORMED(status, "the column '%.300s' is not as long as its batch",
                             column->name);
    }
    if (rest.nodes.size + rest.view_counts.size + rest.extent_count != 0)
        return MALFORMED(status, "a batch has more arrays or buffers than its schema needs");
    return has_bytes_for(&reader->body, *rows, status);
}

/* Gives a node the values `added`, after its own if `is_delta`. */
static bool set_dictionary(struct ipc_reader *reader, struct node *node,
                           const struct arrow_array *added, bool is_delta, struct status *status)
{
    struct arrow_array *old = node->dictionary;
    if (!arrow_type_equals(node->children[0].type, added->type))
        return MALFORMED(status, "fields of different types share a dictionary");
    size_t kept = is_delta && old != NULL ? old->length : 0;
    if (old != NULL && !is_delta)
        reader->dictionary_bytes -= old->length + arrow_values_size(old);
    reader->dictionary_bytes += added->length + arrow_values_size(added);
    if (reader->dictionary_bytes > reader->limits.piece)
        return too_large(reader, "the dictionaries are", status);

    struct arrow_builder *builder = arrow_builder_new(added->type);
    if (kept > 0) {
        struct arrow_array with_nulls = {.type = old->type,
                                         .length = kept,
                                         .validity = node->dictionary_validity,
                                         .offsets = old->offsets,
                                         .values = old->values};
        arrow_append_range(builder, &with_nulls, 0, kept);
    }
    arrow_append_range(builder, added, 0, added->length);
    struct arrow_array *values = arrow_builder_finish(builder, status);
    arrow_builder_free(builder);
    if (values == NULL)
        return false;
    arrow_array_unref(old);
    free(node->dictionary_validity);
    node->dictionary = values;
    node->dictionary_validity = values->validity;
    values->validity = NULL;
    values->null_count = 0;
    return true;
}

struct dictionary_update {
    struct message *message;
    int64_t id;
    bool is_delta;
    struct arrow_array *values; /* read at the first field that has the id */
};

static struct arrow_array *read_values(struct ipc_reader *reader, struct message *message,
                                       struct node *node, struct status *status)
{
    uint64_t table = flat_get_table(&message->flat, message->header, IPC_DICTIONARY_BATCH);
    struct gauge gauge = {.most = reader->limits.piece};
    uint64_t rows;
    if (!read_arrays(reader, message, table, node, 1, &rows, status) ||
        !node_measure(&reader->body, node, 0, rows, &gauge, status) ||
        (gauge.size > gauge.most && !too_large(reader, "a dictionary is", status)))
        return NULL;
    return node_slice(&reader->body, node, 0, rows, status);
}

/* NOLINTNEXTLINE(misc-no-recursion): types nest at most ARROW_MAX_DEPTH deep */
static bool update_dictionaries(struct ipc_reader *reader, struct node *node,
                                struct dictionary_update *update, struct status *status)
{
    if (node->sent->kind == ARROW_DICTIONARY && node->dictionary_id == update->id) {
        if (update->values == NULL)
            update->values = read_values(reader, update->message, node->children, status);
        return update->values != NULL &&
               set_dictionary(reader, node, update->values, update->is_delta, status);
    }
    for (size_t i = 0; i < node->child_count; i++) {
        if (!update_dictionaries(reader, &node->children[i], update, status))
            return false;
    }
    return true;
}

static bool read_dictionary(struct ipc_reader *reader, struct message *message,
                            struct status *status)
{
    struct flat_reader *flat = &message->flat;
    struct dictionary_update update = {
        .message = message,
        .id = flat_get_number(flat, message->header, IPC_DICTIONARY_ID, 8, 0),
        .is_delta = flat_get_number(flat, message->header, IPC_DICTIONARY_IS_DELTA, 1, 0) != 0};
    bool ok = update_dictionaries(reader, &reader->root, &update, status) &&
              (update.values != NULL || MALFORMED(status, "a dictionary belongs to no field"));
    arrow_array_unref(update.values);
    return ok;
}

static bool advance(struct ipc_reader *reader, struct status *status)
{
    struct node *root = &reader->root;
    struct message message = {0};
    reader->rows_before += root->length;
    reader->rows_sliced = root->length = 0;
    /* The next message may be long in coming, and others may need the room meanwhile. */
    spool_clear(&reader->body.spool);
    if (!input_may_continue(&reader->input, status) || !read_message(reader, &message, status))
        return false;
    if (reader->has_ended)
        return true;
    if (message.kind == IPC_DICTIONARY)
        return read_dictionary(reader, &message, status);
    if (message.kind != IPC_BATCH)
        return MALFORMED(status, "a message is neither a batch nor a dictionary");
    return read_arrays(reader, &message, message.header, root->children, root->child_count,
                       &root->length, status);
}

/* Halves the number of rows until they fit, and tries twice as many for the next slice. */
static bool choose_rows(struct ipc_reader *reader, uint64_t *count, struct status *status)
{
    for (;; reader->slice_rows = *count / 2) {
        *count = min_u64(reader->slice_rows, reader->root.length - reader->rows_sliced);
        struct gauge gauge = {.most = reader->limits.slice};
        if (*count == 1)
            gauge =
                (struct gauge){.most = reader->limits.piece, .allowance = reader->limits.memory};
        if (!node_measure(&reader->body, &reader->root, reader->rows_sliced, *count, &gauge,
                          status))
            return false;
        if (gauge.size <= gauge.most) {
            reader->slice_rows = min_u64(2 * reader->slice_rows, MAX_SLICE_ROWS);
            return true;
        }
        if (*count == 1) {
            too_large(reader, "apart from its blobs, it is", status);
            status_prefix(status, "row %" PRIu64, reader->rows_before + reader->rows_sliced);
            return false;
        }
    }
}

bool ipc_reader_next(struct ipc_reader *reader, struct arrow_array **slice, struct status *status)
{
    *slice = NULL;
    while (reader->rows_sliced == reader->root.length) {
        if (reader->has_ended)
            return true;
        if (!advance(reader, status))
            return false;
    }
    uint64_t count;
    if (!choose_rows(reader, &count, status))
        return false;
    *slice = node_slice(&reader->body, &reader->root, reader->rows_sliced, count, status);
    reader->rows_sliced += count;
    return *slice != NULL;
}

static const struct arrow_type *located_type(void)
{
    const struct arrow_field parts[] = {
        [LOCATED_DATA] = {.name = "data", .type = arrow_simple(ARROW_LARGE_BINARY), true},
        [LOCATED_POSITION] = {.name = "position", .type = arrow_simple(ARROW_UINT64), true},
        [LOCATED_SIZE] = {.name = "size", .type = arrow_simple(ARROW_UINT64), true},
    };
    return arrow_struct(parts, COUNT_OF(parts));
}

/* Consumes those of the fields from `*next` to `end` that are below the node. */
/* NOLINTNEXTLINE(misc-no-recursion): types nest at most ARROW_MAX_DEPTH deep */
static void locate_below(struct node *node, const struct arrow_field *const **next,
                         const struct arrow_field *const *end)
{
    const struct arrow_field *const *first = *next;
    struct arrow_field *fields = xcalloc(node->child_count + 1, sizeof *fields);
    for (size_t i = 0; i < node->child_count; i++) {
        struct node *child = &node->children[i];
        if (*next < end && **next == &node->sent->children[i]) {
            assert(child->sent->kind == ARROW_BINARY || child->sent->kind == ARROW_LARGE_BINARY);
            child->is_located = true;
            child->type = located_type();
            ++*next;
        }
        locate_below(child, next, end);
        fields[i] = node->sent->children[i];
        fields[i].type = child->type;
    }
    if (*next != first) {
        arrow_type_unref(node->type);
        node->type = arrow_with_children(node->sent, fields);
    }
    free(fields);
}

void ipc_reader_locate(struct ipc_reader *reader, const struct arrow_field *const *fields,
                       size_t count)
{
    if (count > 0)
        locate_below(&reader->root, &fields, fields + count);
}

struct ipc_reader *ipc_reader_open(const struct ipc_source *source, const struct ipc_limits *limits,
                                   struct spool_space *space, struct status *status)
{
    struct ipc_reader *reader = NEW(struct ipc_reader);
    reader->limits = *limits;
    reader->input.source = *source;
    reader->body = (struct body){.memory_limit = limits->memory, .spool = spool_make(space)};
    reader->slice_rows = MAX_SLICE_ROWS;
    struct message message = {0};
    if (read_message(reader, &message, status) &&
        ((!reader->has_ended && message.kind == IPC_SCHEMA && message.body_size == 0) ||
         MALFORMED(status, "it does not start with a schema")) &&
        schema_parse(&message.flat, message.header, limits, &reader->schema, &reader->root, status))
        return reader;
    ipc_reader_free(reader);
    return NULL;
}

void ipc_reader_free(struct ipc_reader *reader)
{
    if (reader == NULL)
        return;
    node_clear(&reader->root);
    arrow_field_clear(&reader->schema);
    buffer_clear(&reader->header);
    body_clear(&reader->body);
    free(reader);
}

const struct arrow_field *ipc_reader_schema(const struct ipc_reader *reader)
{
    return &reader->schema;
}

int ipc_reader_spool(const struct ipc_reader *reader)
{
    return reader->body.spool.fd;
}
