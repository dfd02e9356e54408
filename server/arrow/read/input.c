/* From the source's bytes to the decompressed buffers of one message. */
#include <lz4frame.h>
#include <stdlib.h>
#include <zstd.h>

#include "arrow/read/internal.h"
#include "base/alloc.h"

#define SCRATCH_SIZE (256 * KIB)
/* 32 MiB, which is enough for every level below zstd's "ultra" ones. */
enum { ZSTD_WINDOW_LOG = 25 };

bool input_some(struct input *input, uint64_t most, struct slice *bytes, struct status *status)
{
    struct slice *rest = &input->rest;
    if (rest->size == 0 && !input->source.next(input->source.context, rest, status))
        return false;
    if (rest->size == 0)
        return MALFORMED(status, "it stops before its end marker");
    *bytes = (struct slice){rest->data, min_u64(most, rest->size)};
    *rest = (struct slice){rest->data + bytes->size, rest->size - bytes->size};
    return true;
}

bool input_take(struct input *input, void *into, uint64_t size, struct status *status)
{
    struct slice bytes;
    for (uint64_t done = 0; done < size; done += bytes.size) {
        if (!input_some(input, size - done, &bytes, status))
            return false;
        if (into != NULL)
            memcpy((uint8_t *)into + done, bytes.data, bytes.size);
    }
    return true;
}

bool input_may_continue(const struct input *input, struct status *status)
{
    const struct ipc_source *source = &input->source;
    return source->may_continue == NULL || source->may_continue(source->context, status);
}

bool input_expect_end(struct input *input, struct status *status)
{
    if (input->rest.size == 0 && !input->source.next(input->source.context, &input->rest, status))
        return false;
    return input->rest.size == 0 || MALFORMED(status, "it goes on after its end marker");
}

/* Memory is taken as the bytes come, never on the word of the declared size. */
static bool keep(struct body *body, const struct extent *extent, struct slice bytes,
                 struct status *status)
{
    if (bytes.size == 0)
        return true;
    if (extent->is_spooled)
        return spool_append(&body->spool, bytes, status);
    buffer_append(&body->memory, bytes.data, bytes.size);
    return true;
}

static bool place(const struct body *body, uint64_t size, struct extent *extent,
                  struct status *status)
{
    extent->size = size;
    extent->is_spooled = !range_fits(body->memory.size, size, body->memory_limit);
    extent->position = extent->is_spooled ? body->spool.size : body->memory.size;
    if (!extent->is_spooled || spool_check_room(&body->spool, size, status))
        return true;
    status_prefix(status, "a record batch is too large");
    return false;
}

static bool receive_plain(struct body *body, struct input *input, const struct extent *extent,
                          struct status *status)
{
    struct slice bytes;
    for (uint64_t left = extent->size; left > 0; left -= bytes.size) {
        if (!input_some(input, left, &bytes, status) || !keep(body, extent, bytes, status))
            return false;
    }
    return true;
}

/* One call of a decompressor, from `from` to the scratch buffer. */
struct step {
    size_t consumed;
    size_t produced;
    bool frame_has_ended;
    const char *error;
};

static struct step step_lz4(struct body *body, struct slice from)
{
    if (body->lz4 == NULL) {
        LZ4F_createDecompressionContext(&body->lz4, LZ4F_VERSION);
        or_abort(body->lz4);
    }
    struct step step = {.consumed = from.size, .produced = SCRATCH_SIZE};
    size_t result =
        LZ4F_decompress(body->lz4, body->scratch, &step.produced, from.data, &step.consumed, NULL);
    step.frame_has_ended = result == 0;
    step.error = LZ4F_isError(result) ? LZ4F_getErrorName(result) : NULL;
    return step;
}

static struct step step_zstd(struct body *body, struct slice from)
{
    if (body->zstd == NULL) {
        body->zstd = or_abort(ZSTD_createDCtx());
        ZSTD_DCtx_setParameter(body->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG);
    }
    ZSTD_inBuffer in = {from.data, from.size, 0};
    ZSTD_outBuffer out = {body->scratch, SCRATCH_SIZE, 0};
    size_t result = ZSTD_decompressStream(body->zstd, &out, &in);
    return (struct step){in.pos, out.pos, result == 0,
                         ZSTD_isError(result) ? ZSTD_getErrorName(result) : NULL};
}

static bool receive_compressed(struct body *body, struct input *input, uint64_t unread,
                               enum ipc_codec codec, const struct extent *extent,
                               struct status *status)
{
    if (body->scratch == NULL)
        body->scratch = xmalloc(SCRATCH_SIZE);
    struct slice from = {body->scratch, 0};
    struct step step = {.frame_has_ended = true};
    uint64_t missing = extent->size;
    while (unread > 0 || from.size > 0 || !step.frame_has_ended) {
        if (from.size == 0 && unread > 0) {
            if (!input_some(input, unread, &from, status))
                return false;
            unread -= from.size;
        }
        step = codec == IPC_ZSTD ? step_zstd(body, from) : step_lz4(body, from);
        if (step.error != NULL)
            return MALFORMED(status, "a buffer does not decompress: %s", step.error);
        if (step.consumed == 0 && step.produced == 0 && !step.frame_has_ended)
            return MALFORMED(status, "a compressed buffer is cut short");
        if (step.produced > missing)
            return MALFORMED(status, "a compressed buffer holds more than it says");
        if (!input_may_continue(input, status) ||
            !keep(body, extent, (struct slice){body->scratch, step.produced}, status))
            return false;
        missing -= step.produced;
        from = (struct slice){from.data + step.consumed, from.size - step.consumed};
    }
    return missing == 0 || MALFORMED(status, "a compressed buffer holds less than it says");
}

static bool receive_buffer(struct body *body, struct input *input, uint64_t size,
                           enum ipc_codec codec, struct extent *extent, struct status *status)
{
    uint64_t plain_size = IPC_NOT_COMPRESSED;
    if (codec != IPC_UNCOMPRESSED) {
        uint8_t prefix[sizeof plain_size];
        if (size < sizeof prefix)
            return MALFORMED(status, "a compressed buffer has no size");
        if (!input_take(input, prefix, sizeof prefix, status))
            return false;
        plain_size = load_le64(prefix);
        size -= sizeof prefix;
    }
    if (plain_size == IPC_NOT_COMPRESSED)
        return place(body, size, extent, status) && receive_plain(body, input, extent, status);
    return place(body, plain_size, extent, status) &&
           receive_compressed(body, input, size, codec, extent, status);
}

bool body_receive(struct body *body, struct input *input, uint64_t size, struct slice buffers,
                  enum ipc_codec codec, struct status *status)
{
    body->memory.size = 0;
    spool_clear(&body->spool);
    free(body->extents);
    body->extent_count = buffers.size / IPC_PAIR_SIZE;
    body->extents = xcalloc(body->extent_count + 1, sizeof *body->extents);

    uint64_t at = 0;
    for (size_t i = 0; i < body->extent_count; i++) {
        uint64_t offset = load_le64(buffers.data + i * IPC_PAIR_SIZE);
        uint64_t length = load_le64(buffers.data + i * IPC_PAIR_SIZE + 8);
        if (length == 0)
            continue;
        if (!range_fits(offset, length, size))
            return MALFORMED(status, "a buffer lies outside its message");
        if (offset < at)
            return MALFORMED(status, "buffers overlap or are out of order");
        if (!input_take(input, NULL, offset - at, status) ||
            !receive_buffer(body, input, length, codec, &body->extents[i], status))
            return false;
        at = offset + length;
    }
    return input_take(input, NULL, size - at, status);
}

bool body_read(const struct body *body, const struct extent *extent, uint64_t offset, void *into,
               size_t size, struct status *status)
{
    if (extent->is_spooled)
        return spool_read(&body->spool, extent->position + offset, into, size, status);
    if (size > 0)
        memcpy(into, body->memory.data + extent->position + offset, size);
    return true;
}

void body_clear(struct body *body)
{
    buffer_clear(&body->memory);
    spool_clear(&body->spool);
    free(body->extents);
    free(body->scratch);
    LZ4F_freeDecompressionContext(body->lz4);
    ZSTD_freeDCtx(body->zstd);
}
