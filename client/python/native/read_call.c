#include "read_call.h"

enum kind { KIND_RANGES, KIND_BLOBS, KIND_SIZES };

/* Called without the GIL. */
static void *allocate(void *context, size_t size)
{
    struct block *block = context;
    *block = pool_take(size);
    return block->data;
}

bool read_call_parse(struct read_call *call, PyObject *arguments)
{
    blobd_batch *batch = &call->batch;
    *batch = (blobd_batch){.struct_size = sizeof *batch, .table = &call->table};
    PyObject *columns = NULL;
    PyObject *into = Py_None;
    int kind = 0;
    int selector = 0;
    int per_request = 0;
    if (!PyArg_ParseTuple(arguments, "KO&siSip|O", &call->timeout_ms, to_table_ref, &call->table,
                          &batch->column, &kind, &columns, &selector, &per_request, &into))
        return false;
    call->sizes_only = kind == KIND_SIZES;
    batch->selector = (blobd_selector)selector;
    batch->error_mode = per_request ? BLOBD_PER_REQUEST : BLOBD_FAIL_BATCH;
    batch->rows = (const uint64_t *)(void *)PyBytes_AsString(columns);
    batch->count = (size_t)PyBytes_Size(columns) / sizeof(uint64_t);
    if (kind == KIND_RANGES) {
        batch->count /= 3;
        batch->offsets = batch->rows + batch->count;
        batch->lengths = batch->offsets + batch->count;
    }
    if (into != Py_None) {
        if (PyObject_GetBuffer(into, &call->into, PyBUF_WRITABLE) != 0)
            return false;
        batch->buffer = call->into.buf;
        batch->capacity = (size_t)call->into.len;
    } else if (!call->sizes_only) {
        batch->allocate = allocate;
        batch->context = &call->block;
    }
    return true;
}

bool read_call_run(struct read_call *call, blobd_client *client, blobd_error *error)
{
    call->read = call->sizes_only ? blobd_read_start_sizes(client, &call->batch, error)
                                  : blobd_read_start(client, &call->batch, error);
    call->result = call->read != NULL ? blobd_read_wait(call->read, error) : NULL;
    return call->result != NULL;
}

PyObject *read_call_result(struct read_call *call)
{
    const blobd_result *result = call->result;
    struct block block = call->block;
    call->block = (struct block){0};
    size_t size = block.data != NULL ? result->offsets[result->count] : 0;
    return result_to_python(result, buffer_adopt(block, size));
}

void read_call_clear(struct read_call *call)
{
    blobd_read_free(call->read);
    pool_give_back(call->block);
    PyBuffer_Release(&call->into);
    *call = (struct read_call){0};
}

PyObject *channel_read(PyObject *self, PyObject *arguments)
{
    Channel *channel = (Channel *)self;
    struct read_call call = {0};
    PyObject *value = NULL;
    if (read_call_parse(&call, arguments) && channel_enter(channel, call.timeout_ms)) {
        bool succeeded = read_call_run(&call, channel->client, &channel->error);
        if (channel_leave(channel, succeeded) && succeeded)
            value = read_call_result(&call);
    }
    read_call_clear(&call);
    return value;
}
