/* A read on a thread of its own. That thread never takes the GIL, so the read is sent and received
 * whatever Python does meanwhile. Until it is joined, it alone uses `call` and the channel. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "read_call.h"

/* A signal that another thread took does not end a poll(). */
enum { SIGNAL_CHECK_MS = 50 };

typedef struct {
    PyObject base;
    Channel *channel;    /* a reference; NULL once the read is settled */
    PyObject *arguments; /* a reference, for `call` to borrow from */
    struct read_call call;
    int done_fd; /* readable for good once the read has ended */
    pthread_t thread;
    pid_t owner;  /* the process that has the thread, or 0 before it starts */
    bool waiting; /* a Python thread is inside result() */
} Pending;

PyTypeObject *pending_type;

static void *run(void *context)
{
    Pending *pending = context;
    (void)read_call_run(&pending->call, pending->channel->client, &pending->channel->error);
    (void)eventfd_write(pending->done_fd, 1);
    return NULL;
}

/* The thread takes no signals, so that they wake a thread that can run Python's handlers. */
static bool start_thread(Pending *pending)
{
    pending->done_fd = eventfd(0, EFD_CLOEXEC);
    int failure = pending->done_fd < 0 ? errno : 0;
    if (failure == 0) {
        sigset_t all;
        sigset_t before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        failure = pthread_create(&pending->thread, NULL, run, pending);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    if (failure != 0) {
        char message[128];
        (void)snprintf(message, sizeof message, "cannot start a read: %s", strerror(failure));
        raise_error(BLOBD_RESOURCE_EXHAUSTED, message);
    }
    return failure == 0;
}

PyObject *channel_start_read(PyObject *self, PyObject *arguments)
{
    Channel *channel = (Channel *)self;
    Pending *pending = (Pending *)PyType_GenericAlloc(pending_type, 0);
    if (pending == NULL)
        return NULL;
    pending->done_fd = -1;
    pending->arguments = Py_NewRef(arguments);
    if (read_call_parse(&pending->call, arguments) &&
        channel_claim(channel, pending->call.timeout_ms)) {
        pending->channel = (Channel *)Py_NewRef(self);
        if (start_thread(pending)) {
            pending->owner = getpid();
            return &pending->base;
        }
    }
    Py_DECREF(&pending->base);
    return NULL;
}

/* True if fork() left the thread behind, with the read and its channel in an unknown state. */
static bool is_orphan(const Pending *pending)
{
    return pending->owner != 0 && pending->owner != getpid();
}

/* After the thread has been joined, or if there never was one. */
static void settle(Pending *pending)
{
    read_call_clear(&pending->call);
    Py_CLEAR(pending->arguments); /* they hold a view of the caller's buffer */
    if (pending->channel != NULL) {
        atomic_store(&pending->channel->cancelled, false);
        pending->channel->busy = false;
    }
    Py_CLEAR(pending->channel);
}

static bool has_ended(const Pending *pending, int wait_ms)
{
    return poll(&(struct pollfd){.fd = pending->done_fd, .events = POLLIN}, 1, wait_ms) > 0;
}

/* False if a signal handler raised. */
static bool wait_for_end(const Pending *pending)
{
    /* To give up the GIL for a read that has ended could cost a whole switch interval. */
    for (bool ended = has_ended(pending, 0); !ended;) {
        PyThreadState *state = PyEval_SaveThread();
        ended = has_ended(pending, SIGNAL_CHECK_MS);
        PyEval_RestoreThread(state);
        if (PyErr_CheckSignals() != 0)
            return false;
        if (is_orphan(pending)) /* the handler forked */
            break;
    }
    return true;
}

static PyObject *pending_result(PyObject *self, PyObject *unused)
{
    (void)unused;
    Pending *pending = (Pending *)self;
    if (pending->channel == NULL || pending->waiting)
        return PyErr_Format(PyExc_RuntimeError, "a read gives its result once");
    pending->waiting = true;
    bool ended = is_orphan(pending) || wait_for_end(pending);
    pending->waiting = false;
    if (!ended)
        return NULL;
    if (is_orphan(pending))
        return raise_error(BLOBD_UNAVAILABLE, "the read was started before fork()");
    pthread_join(pending->thread, NULL);
    const blobd_error *error = &pending->channel->error;
    pending->waiting = true; /* building the result may run Python code */
    PyObject *value = pending->call.result != NULL ? read_call_result(&pending->call)
                                                   : raise_error(error->code, error->message);
    settle(pending);
    return value;
}

static PyObject *pending_cancel(PyObject *self, PyObject *unused)
{
    (void)unused;
    Pending *pending = (Pending *)self;
    if (pending->channel != NULL)
        atomic_store(&pending->channel->cancelled, true);
    return Py_NewRef(Py_None);
}

static PyObject *pending_is_settled(PyObject *self, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(((Pending *)self)->channel == NULL);
}

static PyObject *pending_fileno(PyObject *self, PyObject *unused)
{
    (void)unused;
    return PyLong_FromLong(((Pending *)self)->done_fd);
}

static void pending_free(PyObject *self)
{
    Pending *pending = (Pending *)self;
    if (is_orphan(pending)) {
        PyBuffer_Release(&pending->call.into);
        Py_CLEAR(pending->channel); /* which stays busy */
    } else {
        if (pending->owner != 0 && pending->channel != NULL) {
            atomic_store(&pending->channel->cancelled, true);
            PyThreadState *state = PyEval_SaveThread();
            pthread_join(pending->thread, NULL);
            PyEval_RestoreThread(state);
        }
        settle(pending);
    }
    if (pending->done_fd >= 0)
        close(pending->done_fd);
    Py_XDECREF(pending->arguments);
    free_instance(self);
}

static PyMethodDef methods[] = {
    {"result", pending_result, METH_NOARGS, NULL},
    {"cancel", pending_cancel, METH_NOARGS, NULL},
    {"is_settled", pending_is_settled, METH_NOARGS, NULL},
    {"fileno", pending_fileno, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A read in the background."},
    {Py_tp_dealloc, pending_free},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec pending_spec = {
    .name = "blobd._native.Pending",
    .basicsize = sizeof(Pending),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};
