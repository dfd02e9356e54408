#include "api/read_rpc.h"

#include <stdlib.h>
#include <string.h>

#include "common.h"
#include "link/client.h"

static void ask_for_the_rest(const blobd_read *read, Blobd__V1__ReadBlobsRequest *request,
                             struct arena *scratch)
{
    const struct assembly *assembly = &read->assembly;
    size_t count = read->batch.count;
    request->n_offsets = request->n_lengths = count;
    request->offsets = arena_alloc(scratch, count, sizeof(uint64_t));
    request->lengths = arena_alloc(scratch, count, sizeof(uint64_t));
    for (size_t i = 0; i < count && !scratch->failed; i++) {
        uint64_t start = read->batch.offsets != NULL ? read->batch.offsets[i] : 0;
        uint64_t lacks = assembly_lacks(assembly, i);
        request->offsets[i] = lacks > 0 ? start + assembly->lengths[i] - lacks : 0;
        request->lengths[i] = lacks;
    }
}

static void ask_for_ranges(const blobd_batch *batch, Blobd__V1__ReadBlobsRequest *request,
                           struct arena *scratch)
{
    request->n_offsets = request->n_lengths = batch->count;
    request->offsets = (uint64_t *)batch->offsets;
    request->lengths = (uint64_t *)batch->lengths;
    if (batch->to_end == NULL)
        return;
    request->lengths = arena_copy(scratch, batch->lengths, batch->count, sizeof(uint64_t));
    request->to_end = arena_alloc(scratch, batch->count, sizeof(uint32_t));
    for (size_t i = 0; i < batch->count && !scratch->failed; i++) {
        if (batch->to_end[i]) {
            request->to_end[request->n_to_end++] = (uint32_t)i;
            request->lengths[i] = 0;
        }
    }
}

static bool begin_read(struct remote_call *call)
{
    blobd_read *read = read_of(call);
    const blobd_batch *batch = &read->batch;
    assembly_begin_attempt(&read->assembly);

    Blobd__V1__ReadBlobsRequest request = BLOBD__V1__READ_BLOBS_REQUEST__INIT;
    request.table = &read->pin.ref;
    request.column = (char *)batch->column;
    request.selector = (Blobd__V1__RowSelector)batch->selector;
    request.error_mode = (Blobd__V1__ErrorMode)batch->error_mode;
    request.n_rows = batch->count;
    request.rows = (uint64_t *)batch->rows;
    request.is_share = read->assembly.targets != NULL;
    struct arena scratch = {0};
    if (read->assembly.resumable)
        ask_for_the_rest(read, &request, &scratch);
    else if (batch->offsets != NULL)
        ask_for_ranges(batch, &request, &scratch);
    bool ok =
        scratch.failed ? NO_MEMORY(&call->error) : remote_call_set_request(call, &request.base);
    arena_clear(&scratch);
    return ok;
}

static bool begin_sizes(struct remote_call *call)
{
    blobd_read *read = read_of(call);
    const blobd_batch *batch = &read->batch;
    assembly_begin_attempt(&read->assembly);

    Blobd__V1__GetBlobSizesRequest request = BLOBD__V1__GET_BLOB_SIZES_REQUEST__INIT;
    request.table = &read->pin.ref;
    request.column = (char *)batch->column;
    request.selector = (Blobd__V1__RowSelector)batch->selector;
    request.error_mode = (Blobd__V1__ErrorMode)batch->error_mode;
    request.n_rows = batch->count;
    request.rows = (uint64_t *)batch->rows;
    request.with_addresses = read->addresses != NULL;
    read->address_count = 0;
    return remote_call_set_request(call, &request.base);
}

bool read_add_shared(blobd_read *read, const Blobd__V1__SharedData *shared, size_t data_size)
{
    struct remote_call *call = &read->call;
    if (shared == NULL)
        return true;
    if (data_size > 0 || (read->memory != NULL && read->memory->id != shared->buffer))
        return BAD_REPLY(&call->error, "its data is in two places");
    if (!remote_call_accept_memory(call, shared->buffer, shared->offset, shared->size))
        return false;
    if (read->memory == NULL)
        read->memory = memory_ref(call->memory);
    call->welcomes_memory = false; /* a retry gets the rest through the socket */
    call->faults = 0;
    return assembly_add_shared(&read->assembly, read->memory->data, read->memory->size, shared,
                               &call->error);
}

static bool add_fields(blobd_read *read, const Blobd__V1__ReadBlobsResponse *reply,
                       size_t data_size)
{
    blobd_error *error = &read->call.error;
    if (read->call.message_count == 0 &&
        !pin_accept(&read->pin, &read->arena, reply->snapshot, error))
        return false;
    return assembly_add_fields(&read->assembly, reply, data_size, error) &&
           read_add_shared(read, reply->shared, data_size);
}

static bool on_read_fields(struct remote_call *call, struct span fields, size_t data_size)
{
    static const Blobd__V1__ReadBlobsResponse only_data = BLOBD__V1__READ_BLOBS_RESPONSE__INIT;
    struct arena scratch = {0};
    const Blobd__V1__ReadBlobsResponse *reply =
        fields.size == 0 ? &only_data
                         : arena_unpack(&scratch, &blobd__v1__read_blobs_response__descriptor,
                                        fields.data, fields.size, &call->error);
    bool ok = reply != NULL && add_fields(read_of(call), reply, data_size);
    arena_clear(&scratch);
    return ok;
}

static bool add_addresses(blobd_read *read, const uint64_t *addresses, size_t count)
{
    if (read->addresses == NULL || count == 0)
        return true;
    if (count > read->batch.count - read->address_count)
        return BAD_REPLY(&read->call.error, "more addresses than rows");
    memcpy(read->addresses + read->address_count, addresses, count * sizeof *addresses);
    read->address_count += count;
    return true;
}

static bool on_sizes_fields(struct remote_call *call, struct span fields, size_t data_size)
{
    struct arena scratch = {0};
    const Blobd__V1__GetBlobSizesResponse *sizes =
        arena_unpack(&scratch, &blobd__v1__get_blob_sizes_response__descriptor, fields.data,
                     fields.size, &call->error);
    bool ok = sizes != NULL;
    if (ok) {
        const Blobd__V1__ReadBlobsResponse reply = {
            .snapshot = sizes->snapshot,
            .n_lengths = sizes->n_sizes,
            .lengths = sizes->sizes,
            .n_nulls = sizes->n_nulls,
            .nulls = sizes->nulls,
            .n_failures = sizes->n_failures,
            .failures = sizes->failures,
        };
        ok = add_fields(read_of(call), &reply, data_size) &&
             add_addresses(read_of(call), sizes->addresses, sizes->n_addresses);
    }
    arena_clear(&scratch);
    return ok;
}

static bool on_payload(struct remote_call *call, struct span payload)
{
    call->faults = 0;
    return assembly_add_data(&read_of(call)->assembly, payload.data, payload.size, &call->error);
}

uint8_t *read_destination(struct remote_call *call, size_t *size)
{
    return assembly_destination(&read_of(call)->assembly, size);
}

bool read_finish(blobd_read *read)
{
    bool ok = assembly_finish(&read->assembly, &read->result, &read->call.error);
    read->result.snapshot = &read->pin.snapshot;
    return ok;
}

static bool finish(struct remote_call *call)
{
    return read_finish(read_of(call));
}

static const struct method READ_BLOBS = {
    .path = METHOD_PATH("ReadBlobs"),
    .payload_field = READ_DATA_FIELD,
    .begin = begin_read,
    .on_fields = on_read_fields,
    .on_payload = on_payload,
    .destination = read_destination,
    .finish = finish,
};

static const struct method GET_BLOB_SIZES = {
    .path = METHOD_PATH("GetBlobSizes"),
    .begin = begin_sizes,
    .on_fields = on_sizes_fields,
    .finish = finish,
};

static bool check_batch(const blobd_batch *batch, bool sizes_only, blobd_error *error)
{
    bool has_ranges = batch->offsets != NULL || batch->lengths != NULL || batch->to_end != NULL;
    bool has_memory = batch->buffer != NULL || batch->allocate != NULL;
    bool has_stream = batch->on_data != NULL || batch->on_end != NULL;
    if (batch->column == NULL)
        return BAD_ARGUMENT(error, "the batch has no column");
    if ((unsigned)batch->selector > BLOBD_BY_INDEX ||
        (unsigned)batch->error_mode > BLOBD_PER_REQUEST)
        return BAD_ARGUMENT(error, "the batch has an unknown selector or error mode");
    if (batch->count > UINT32_MAX || (batch->count > 0 && batch->rows == NULL))
        return BAD_ARGUMENT(error, "the batch has no rows, or more than 2^32");
    if (sizes_only)
        return !(has_ranges || has_memory || has_stream) ||
               BAD_ARGUMENT(error, "a batch of sizes takes no ranges and no destination");
    if (has_ranges && (batch->offsets == NULL || batch->lengths == NULL))
        return BAD_ARGUMENT(error, "a batch of ranges needs both offsets and lengths");
    if (has_memory == has_stream || has_stream != (batch->on_data != NULL))
        return BAD_ARGUMENT(error,
                            "the batch needs one destination: buffer or allocate, or on_data");
    return batch->buffer != NULL || batch->capacity == 0 ||
           BAD_ARGUMENT(error, "the batch has a capacity but no buffer");
}

static bool prepare(blobd_read *read, const blobd_batch *given, bool sizes_only, blobd_error *error)
{
    blobd_batch *batch = &read->batch;
    struct arena *arena = &read->arena;
    if (!struct_import(batch, sizeof *batch, given, "blobd_batch", error) ||
        !check_batch(batch, sizes_only, error) || !pin_init(&read->pin, arena, batch->table, error))
        return false;
    batch->table = NULL;
    batch->column = arena_copy_string(arena, batch->column);
    batch->rows = arena_copy(arena, batch->rows, batch->count, sizeof *batch->rows);
    batch->offsets = arena_copy(arena, batch->offsets, batch->count, sizeof *batch->offsets);
    batch->lengths = arena_copy(arena, batch->lengths, batch->count, sizeof *batch->lengths);
    batch->to_end = arena_copy(arena, batch->to_end, batch->count, sizeof *batch->to_end);
    return assembly_init(&read->assembly, batch, sizes_only, arena, error);
}

blobd_read *read_new(const blobd_batch *batch, bool sizes_only, blobd_error *error)
{
    blobd_read *read = calloc(1, sizeof *read);
    if (read == NULL) {
        (void)NO_MEMORY(error);
        return NULL;
    }
    if (!prepare(read, batch, sizes_only, error)) {
        read_free(read);
        return NULL;
    }
    read->call.method = sizes_only ? &GET_BLOB_SIZES : &READ_BLOBS;
    read->call.welcomes_memory = read->batch.allocate != NULL && read->batch.buffer == NULL;
    return read;
}

void read_go_alone(blobd_read *read)
{
    read->call.method = &READ_BLOBS;
    read->call.retry_at = 0;
}

void read_free(blobd_read *read)
{
    if (read == NULL)
        return;
    if (read->call.client != NULL) /* it was started */
        client_cancel(&read->call);
    blobd_memory_free(read->memory);
    arena_clear(&read->arena);
    free(read);
}
