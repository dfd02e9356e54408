/* A byte of options, then an Arrow stream. Each slice has to be valid, and to come back the same
 * through our own writer. */
#include "arrow/ipc.h"
#include "arrow/read/reader.h"
#include "input.h"
#include "lance/checked.h"
#include "support/arrays.h"

enum { SMALL_READS = 1, SPOOLED = 2, SMALL_SLICES = 4, LOCATED = 8 };
/* A few bytes can hold any number of nulls. */
enum { MOST_SLICES = 8 };

struct feed {
    struct slice rest;
    size_t step;
};

static bool next_bytes(void *context, struct slice *bytes, struct status *status)
{
    (void)status;
    struct feed *feed = context;
    return slice_take(&feed->rest, min_u64(feed->step, feed->rest.size), bytes);
}

static struct spool_space space = {.setting = "SPOOL", .limit = 4 * MIB};

static void require_round_trip(const struct arrow_field *schema, const struct arrow_array *batch)
{
    struct buffer out = {0};
    arrow_write_schema(&out, schema);
    arrow_write_batch(&out, batch);
    arrow_write_end(&out);
    struct feed feed = {buffer_slice(&out), SIZE_MAX};
    const struct ipc_limits roomy = {16 * MIB, 16 * MIB, 16 * MIB, "PIECE"};
    struct status status;
    struct arrow_array *again;
    struct ipc_reader *reader =
        ipc_reader_open(&(struct ipc_source){next_bytes, &feed, NULL}, &roomy, &space, &status);
    if (reader == NULL || !ipc_reader_next(reader, &again, &status))
        ck_abort_msg("our own stream: %s", status.message);
    REQUIRE(again->length == batch->length && arrow_type_equals(again->type, batch->type));
    for (size_t i = 0; i < min_u64(batch->length, 64); i++)
        REQUIRE(same_element(batch, i, again, i));
    arrow_array_unref(again);
    ipc_reader_free(reader);
    buffer_clear(&out);
}

static void locate_binary_columns(struct ipc_reader *reader)
{
    const struct arrow_type *type = ipc_reader_schema(reader)->type;
    const struct arrow_field *fields[4];
    size_t count = 0;
    for (size_t i = 0; i < type->child_count && count < COUNT_OF(fields); i++) {
        enum arrow_kind kind = type->children[i].type->kind;
        if (kind == ARROW_BINARY || kind == ARROW_LARGE_BINARY)
            fields[count++] = &type->children[i];
    }
    ipc_reader_locate(reader, fields, count);
}

static bool read_slices(struct ipc_reader *reader, bool is_located, struct status *status)
{
    if (is_located)
        locate_binary_columns(reader);
    for (int i = 0; i < MOST_SLICES; i++) {
        struct arrow_array *slice;
        if (!ipc_reader_next(reader, &slice, status))
            return false;
        if (slice == NULL)
            break;
        REQUIRE(slice->length > 0);
        require_valid(slice);
        if (!is_located && i == 0)
            require_round_trip(ipc_reader_schema(reader), slice);
        arrow_array_unref(slice);
    }
    return true;
}

void fuzz_one(struct slice input)
{
    uint64_t options = take_number(&input, 1);
    struct feed feed = {input, options & SMALL_READS ? 13 : SIZE_MAX};
    const struct ipc_limits limits = {options & SPOOLED ? 64 : MIB,
                                      options & SMALL_SLICES ? 64 : 8 * KIB, 64 * KIB, "PIECE"};
    struct status status = {0};
    space.directory = scratch_directory();
    struct ipc_reader *reader =
        ipc_reader_open(&(struct ipc_source){next_bytes, &feed, NULL}, &limits, &space, &status);
    if (reader == NULL || !read_slices(reader, options & LOCATED, &status))
        require_explained(&status);
    ipc_reader_free(reader);
    REQUIRE(space.used == 0);
}
