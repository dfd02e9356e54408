#include "native.h"

typedef struct {
    PyObject base;
    struct block block;
    size_t size;
} Buffer;

PyObject *buffer_adopt(struct block block, size_t size)
{
    Buffer *buffer = PyObject_New(Buffer, &BufferType);
    if (buffer == NULL) {
        pool_give_back(block);
        return NULL;
    }
    buffer->block = block;
    buffer->size = size;
    return &buffer->base;
}

static int get_view(PyObject *self, Py_buffer *view, int flags)
{
    const Buffer *buffer = (Buffer *)self;
    void *data = buffer->block.data != NULL ? buffer->block.data : "";
    return PyBuffer_FillInfo(view, self, data, (Py_ssize_t)buffer->size, true, flags);
}

static void release(PyObject *self)
{
    pool_give_back(((Buffer *)self)->block);
    PyObject_Free(self);
}

PyTypeObject BufferType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "blobd._native.Buffer",
    .tp_doc = "The payload of one batch or query.",
    .tp_basicsize = sizeof(Buffer),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = release,
    .tp_as_buffer = &(PyBufferProcs){.bf_getbuffer = get_view},
};

bool pile_append(void *context, const uint8_t *data, size_t size)
{
    struct pile *pile = context;
    if (size == 0)
        return true;
    pile->no_memory |= !pool_grow(&pile->block, pile->size, pile->size + size);
    if (pile->no_memory)
        return false;
    memcpy((uint8_t *)pile->block.data + pile->size, data, size);
    pile->size += size;
    return true;
}
