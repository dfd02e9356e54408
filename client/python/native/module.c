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

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    if (!pool_init())
        return PyErr_NoMemory();
    PyObject *module = PyModule_Create(&definition);
    if (module != NULL &&
        (PyModule_AddType(module, &BufferType) != 0 ||
         PyModule_AddType(module, &ChannelType) != 0 ||
         PyModule_AddStringConstant(module, "VERSION", blobd_version()) != 0 ||
         PyModule_AddStringConstant(module, "DEFAULT_ADDRESS", BLOBD_DEFAULT_ADDRESS) != 0 ||
         PyModule_AddIntConstant(module, "DEFAULT_RETRY_MS", BLOBD_DEFAULT_RETRY_MS) != 0))
        Py_CLEAR(module);
    return module;
}
