#include "net/listeners.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"

#define PAUSE_AFTER_FAILURE (250 * MILLISECOND)
#define UNIX_SEND_BUFFER (4 * MIB)

/* Its events belong to the first loop. */
struct listener {
    struct list link;
    struct listeners *listeners;
    struct address address;
    int socket;
    const struct protocol *protocol;
    void *context;
    struct event *acceptable;
    struct event *pause;
};

struct listeners {
    struct loops *loops;
    struct list each;
    struct connection_set sets[]; /* one for each loop */
};

struct handover {
    struct task task;
    int socket;
    struct connection_set *set;
    const struct protocol *protocol;
    void *context;
};

struct listeners *listeners_new(struct loops *loops)
{
    struct listeners *listeners =
        xcalloc(1, sizeof *listeners + loops_count(loops) * sizeof(struct connection_set));
    listeners->loops = loops;
    list_init(&listeners->each);
    for (size_t i = 0; i < loops_count(loops); i++)
        list_init(&listeners->sets[i].connections);
    return listeners;
}

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof value);
}

static void take_over(struct task *task)
{
    struct handover *handover = CONTAINER_OF(task, struct handover, task);
    connection_open(handover->socket, handover->set, handover->protocol, handover->context);
    free(handover);
}

static void hand_over(const struct listener *listener, int socket)
{
    struct listeners *listeners = listener->listeners;
    size_t best = 0;
    for (size_t i = 1; i < loops_count(listeners->loops); i++) {
        if (listeners->sets[i].count < listeners->sets[best].count)
            best = i;
    }
    atomic_fetch_add(&listeners->sets[best].count, 1);
    struct handover *handover = NEW(struct handover);
    *handover = (struct handover){.task.run = take_over,
                                  .socket = socket,
                                  .set = &listeners->sets[best],
                                  .protocol = listener->protocol,
                                  .context = listener->context};
    loop_post(loops_get(listeners->loops, best), &handover->task);
}

static void on_acceptable(evutil_socket_t listening, short events, void *context)
{
    (void)events;
    struct listener *listener = context;
    int socket = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket >= 0) {
        if (address_unix_path(&listener->address) != NULL)
            set_option(socket, SOL_SOCKET, SO_SNDBUF, UNIX_SEND_BUFFER);
        hand_over(listener, socket);
    } else if (errno != EAGAIN && errno != EINTR && errno != ECONNABORTED) {
        /* Most likely out of descriptors. The socket stays readable, so it must not be polled. */
        struct status status;
        status_set_errno(&status, errno, "cannot accept a connection");
        log_warning("%s", status.message);
        event_del(listener->acceptable);
        timer_start(listener->pause, PAUSE_AFTER_FAILURE);
    }
}

static void on_pause_over(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    const struct listener *listener = context;
    event_add(listener->acceptable, NULL);
}

static void start_accepting(void *context)
{
    struct listener *listener = context;
    listener->acceptable = or_abort(event_new(loop_base(loop_current()), listener->socket,
                                              EV_READ | EV_PERSIST, on_acceptable, listener));
    listener->pause = timer_new(loop_current(), on_pause_over, listener);
    event_add(listener->acceptable, NULL);
}

static void stop_accepting(void *context)
{
    struct listener *listener = context;
    event_free(listener->acceptable);
    event_free(listener->pause);
}

/* Removes the socket that a daemon left when it was killed, and nothing else. */
static void remove_dead_socket(const struct address *address)
{
    struct stat info;
    if (lstat(address_unix_path(address), &info) != 0 || !S_ISSOCK(info.st_mode))
        return;
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return;
    if (connect(probe, (const struct sockaddr *)&address->storage, address->length) != 0 &&
        errno == ECONNREFUSED)
        unlink(address_unix_path(address));
    close(probe);
}

/* Connections inherit these. */
static void tune_tcp(int socket)
{
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    /* BBR's pacing halves the throughput of loopback. Any user may choose Reno. */
    if (setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, "cubic", sizeof "cubic") != 0)
        setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno");
}

/* Returns the socket, or -1 with errno set. Fills in the port that was chosen. */
static int listen_on(struct address *address)
{
    int fd = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (address_unix_path(address) != NULL)
        remove_dead_socket(address);
    else
        tune_tcp(fd);
    struct sockaddr *name = (struct sockaddr *)&address->storage;
    if (bind(fd, name, address->length) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, name, &address->length) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

bool listeners_add(struct listeners *listeners, const struct address *address,
                   const struct protocol *protocol, void *context, struct status *status)
{
    struct address bound = *address;
    int socket = listen_on(&bound);
    int error = errno;
    char *name = address_format(&bound);
    if (socket < 0) {
        status_set_errno(status, error, name);
        status_prefix(status, "cannot listen");
    } else {
        struct listener *listener = NEW(struct listener);
        *listener = (struct listener){.listeners = listeners,
                                      .address = bound,
                                      .socket = socket,
                                      .protocol = protocol,
                                      .context = context};
        list_append(&listeners->each, &listener->link);
        loop_call(loops_get(listeners->loops, 0), start_accepting, listener);
        log_info("listening on %s for %s", name, protocol->name);
    }
    free(name);
    return socket >= 0;
}

static void close_set(void *set)
{
    connection_close_all(set);
}

void listeners_free(struct listeners *listeners)
{
    if (listeners == NULL)
        return;
    for (struct list *link; (link = list_pop(&listeners->each)) != NULL;) {
        struct listener *listener = CONTAINER_OF(link, struct listener, link);
        loop_call(loops_get(listeners->loops, 0), stop_accepting, listener);
        if (address_unix_path(&listener->address) != NULL)
            unlink(address_unix_path(&listener->address));
        close(listener->socket);
        free(listener);
    }
    for (size_t i = 0; i < loops_count(listeners->loops); i++)
        loop_call(loops_get(listeners->loops, i), close_set, &listeners->sets[i]);
    free(listeners);
}
