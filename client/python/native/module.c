#include "native.h"

static PyMethodDef functions[] = {
    {"pack", pack_requests, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "blobd._native",
    .m_doc = "libblobd. Private: use the blobd package.",
    .m_size = -1,
    .m_methods = functions,
};

/* NULL after a failure. The reference that it returns is never released. */
static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type != NULL && PyModule_AddType(module, type) == 0 ? type : NULL;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    if (!pool_init())
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    if (module == NULL)
        return NULL;
    buffer_type = add_type(module, &buffer_spec);
    pending_type = buffer_type != NULL ? add_type(module, &pending_spec) : NULL;
    if (pending_type == NULL || add_type(module, &channel_spec) == NULL ||
        PyModule_AddStringConstant(module, "VERSION", blobd_version()) != 0 ||
        PyModule_AddStringConstant(module, "DEFAULT_ADDRESS", BLOBD_DEFAULT_ADDRESS) != 0 ||
        PyModule_AddIntConstant(module, "DEFAULT_RETRY_MS", BLOBD_DEFAULT_RETRY_MS) != 0)
        Py_CLEAR(module);
    return module;
}
