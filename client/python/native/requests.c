/* Turns rows, or (row, offset, length) triples, into columns of uint64 in one bytes object. */
#include "native.h"

#include <ctype.h>

enum { TRIPLE = 3 };

struct packer {
    size_t count;
    size_t width;       /* numbers to a request: 1 or 3 */
    size_t first_field; /* which of FIELDS the first of them is */
    uint64_t *columns;
};

static const char *const FIELDS[TRIPLE] = {"row", "offset", "length"};

/* Adopts `message`. Always false. */
static bool refuse(PyObject *message)
{
    const char *text = message != NULL ? PyUnicode_AsUTF8(message) : NULL;
    if (text != NULL)
        raise_error(BLOBD_INVALID_ARGUMENT, text);
    Py_XDECREF(message);
    return false;
}

static bool pack_number(const struct packer *packer, size_t index, size_t field, PyObject *item)
{
    const char *name = FIELDS[packer->first_field + field];
    bool exact = PyLong_CheckExact(item);
    if (!exact && (PyBool_Check(item) || !PyIndex_Check(item))) {
        PyErr_Format(PyExc_TypeError, "request %zu: the %s must be an integer, not %s (%.60R)",
                     index, name, Py_TYPE(item)->tp_name, item);
        return false;
    }
    PyObject *number = exact ? Py_NewRef(item) : PyNumber_Index(item);
    if (number == NULL)
        return false;
    /* The `long` form is much the faster where both have 64 bits. */
    uint64_t value = sizeof(long) == sizeof value ? PyLong_AsUnsignedLong(number)
                                                  : PyLong_AsUnsignedLongLong(number);
    bool ok = value != UINT64_MAX || !PyErr_Occurred();
    if (!ok) {
        PyErr_Clear();
        refuse(PyUnicode_FromFormat("request %zu: the %s must be from 0 to 2**64 - 1, not %.60S",
                                    index, name, number));
    }
    Py_DECREF(number);
    packer->columns[field * packer->count + index] = value;
    return ok;
}

/* Iterable, in an order that means something, and not text. */
static bool is_ordered(PyObject *object)
{
    if (PyTuple_Check(object) || PyList_Check(object))
        return true;
    return (Py_TYPE(object)->tp_iter != NULL || PySequence_Check(object)) &&
           !PyAnySet_Check(object) && !PyDict_Check(object) && !PyUnicode_Check(object) &&
           !PyBytes_Check(object) && !PyByteArray_Check(object);
}

static bool pack_triple(const struct packer *packer, size_t index, PyObject *item)
{
    if (!is_ordered(item)) {
        PyErr_Format(PyExc_TypeError, "request %zu must be (row, offset, length), not %s (%.60R)",
                     index, Py_TYPE(item)->tp_name, item);
        return false;
    }
    PyObject *triple = PySequence_Tuple(item);
    if (triple == NULL)
        return false;
    bool ok = PyTuple_GET_SIZE(triple) == TRIPLE ||
              refuse(PyUnicode_FromFormat("request %zu must be (row, offset, length), not %.60R",
                                          index, item));
    for (size_t field = 0; ok && field < TRIPLE; field++)
        ok = pack_number(packer, index, field, PyTuple_GET_ITEM(triple, field));
    Py_DECREF(triple);
    return ok;
}

static PyObject *new_columns(struct packer *packer, Py_ssize_t count)
{
    Py_ssize_t size = 0;
    if (__builtin_mul_overflow(count, packer->width * sizeof(uint64_t), &size))
        return PyErr_NoMemory();
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, size);
    if (bytes != NULL) {
        packer->count = (size_t)count;
        packer->columns = (uint64_t *)(void *)PyBytes_AS_STRING(bytes);
    }
    return bytes;
}

static PyObject *pack_iterable(struct packer *packer, PyObject *requests)
{
    /* A tuple, because converting an item can run code that changes a list. */
    PyObject *items = PySequence_Tuple(requests);
    if (items == NULL)
        return NULL;
    PyObject *bytes = new_columns(packer, PyTuple_GET_SIZE(items));
    for (size_t i = 0; bytes != NULL && i < packer->count; i++) {
        PyObject *item = PyTuple_GET_ITEM(items, i);
        if (!(packer->width == 1 ? pack_number(packer, i, 0, item) : pack_triple(packer, i, item)))
            Py_CLEAR(bytes);
    }
    Py_DECREF(items);
    return bytes;
}

/* 32- or 64-bit integers in the machine's byte order, in the shape that is wanted. */
static bool is_plain_array(const struct packer *packer, const Py_buffer *view)
{
    bool shaped =
        packer->width == 1 ? view->ndim == 1 : view->ndim == 2 && view->shape[1] == TRIPLE;
    return shaped && (view->itemsize == 4 || view->itemsize == 8) && view->format != NULL &&
           strlen(view->format) == 1 && strchr("iIlLqQ", view->format[0]) != NULL;
}

/* False if a number is negative. */
static bool copy_array(const struct packer *packer, const Py_buffer *view)
{
    uint64_t all_bits = 0;
    for (size_t field = 0; field < packer->width; field++) {
        const char *at = (char *)view->buf + (field > 0 ? (Py_ssize_t)field * view->strides[1] : 0);
        for (size_t i = 0; i < packer->count; i++, at += view->strides[0]) {
            uint64_t value = 0;
            if (view->itemsize == sizeof value) {
                memcpy(&value, at, sizeof value);
            } else {
                uint32_t narrow = 0;
                memcpy(&narrow, at, sizeof narrow);
                value = narrow;
            }
            packer->columns[field * packer->count + i] = value;
            all_bits |= value;
        }
    }
    return isupper(view->format[0]) || all_bits >> (8 * view->itemsize - 1) == 0;
}

/* NULL with no exception if `requests` needs the slow way, which also words the errors. */
static PyObject *pack_array(struct packer *packer, PyObject *requests)
{
    Py_buffer view;
    if (!PyObject_CheckBuffer(requests))
        return NULL;
    if (PyObject_GetBuffer(requests, &view, PyBUF_RECORDS_RO) != 0) {
        PyErr_Clear();
        return NULL;
    }
    PyObject *bytes = is_plain_array(packer, &view) ? new_columns(packer, view.shape[0]) : NULL;
    if (bytes != NULL && !copy_array(packer, &view))
        Py_CLEAR(bytes);
    PyBuffer_Release(&view);
    return bytes;
}

PyObject *pack_requests(PyObject *module, PyObject *arguments)
{
    (void)module;
    PyObject *requests = NULL;
    unsigned char first_field = 0;
    unsigned char width = 0;
    if (!PyArg_ParseTuple(arguments, "Obb", &requests, &first_field, &width))
        return NULL;
    if ((width != 1 && width != TRIPLE) || first_field + width > TRIPLE)
        return PyErr_Format(PyExc_ValueError, "no such fields");
    if (!is_ordered(requests))
        return PyErr_Format(PyExc_TypeError, "expected a sequence of %s, not %s",
                            width == 1 ? "rows" : "(row, offset, length)",
                            Py_TYPE(requests)->tp_name);

    struct packer packer = {.width = width, .first_field = first_field};
    PyObject *bytes = pack_array(&packer, requests);
    return bytes != NULL || PyErr_Occurred() ? bytes : pack_iterable(&packer, requests);
}
