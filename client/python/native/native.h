/* blobd._native: libblobd for Python. _native.pyi describes it from the other side.
 *
 * Unless a note says otherwise, a function needs the GIL and returns a new reference, or NULL with
 * an exception set. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "blobd.h"
#include "pool.h"

/* buffer.c: payload memory, as a read-only Python buffer that returns to the pool when released. */

extern PyTypeObject BufferType;
/* Adopts `block`, even on failure, and shows its first `size` bytes. */
PyObject *buffer_adopt(struct block block, size_t size);

/* A block that is being filled. All zeros is empty. */
struct pile {
    struct block block;
    size_t size;
    bool no_memory;
};

/* Needs no GIL. `context` is a pile. */
bool pile_append(void *context, const uint8_t *data, size_t size);

/* requests.c */

PyObject *pack_requests(PyObject *module, PyObject *arguments);

/* answers.c: libblobd's answers and errors as plain Python values. */

PyObject *tables_to_python(const blobd_table_list *tables);
PyObject *description_to_python(const blobd_description *description);
PyObject *history_to_python(const blobd_history *history);
PyObject *status_to_python(const blobd_status *status);
PyObject *job_to_python(const void *item);
PyObject *jobs_to_python(const blobd_job_list *list);
/* Adopts `data`, which may be NULL after a failure. */
PyObject *result_to_python(const blobd_result *result, PyObject *data);
/* Raises the blobd.Error for `code`. Always returns NULL. */
PyObject *raise_error(blobd_code code, const char *message);

/* channel.c */

extern PyTypeObject ChannelType;
