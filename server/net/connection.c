#include "net/connection.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/metrics.h"

struct connection {
    int socket;
    struct loop *loop;
    struct connection_set *set;
    struct list link;
    const struct protocol *protocol;
    void *state;
    struct output output;

    struct event *readable;
    struct event *writable;
    struct task resume;
    bool socket_is_full;
    bool will_produce; /* we are inside a callback that calls `produce` before it returns */
};

static void close_connection(struct connection *connection)
{
    output_clear(&connection->output);
    connection->protocol->close(connection->state);
    loop_unpost(connection->loop, &connection->resume);
    event_free(connection->readable);
    event_free(connection->writable);
    close(connection->socket);
    list_remove(&connection->link);
    atomic_fetch_sub(&connection->set->count, 1);
    metric_subtract(METRIC_CONNECTIONS, 1);
    free(connection);
}

/* False if the connection is over. */
static bool send_what_there_is(struct connection *connection)
{
    struct output *output = &connection->output;
    for (uint64_t sent = 0; !connection->socket_is_full;) {
        if (output->unsent == 0 && sent >= CONNECTION_QUANTUM) {
            loop_post(connection->loop, &connection->resume);
            break;
        }
        if (output->unsent == 0 && !connection->protocol->produce(connection->state, output))
            return false;
        if (output->unsent == 0)
            break;
        sent += output->unsent;
        enum output_result result = output_flush(output, connection->socket);
        if (result == OUTPUT_BROKEN || result == OUTPUT_PAYLOAD_LATE)
            return result == OUTPUT_PAYLOAD_LATE;
        if (result == OUTPUT_SOCKET_FULL) {
            connection->socket_is_full = true;
            return event_add(connection->writable, NULL) == 0;
        }
    }
    return true;
}

/* May free the connection. */
static void pump(struct connection *connection)
{
    connection->will_produce = true;
    if (send_what_there_is(connection))
        connection->will_produce = false;
    else
        close_connection(connection);
}

static void on_readable(evutil_socket_t socket, short events, void *context)
{
    (void)events;
    struct connection *connection = context;
    uint8_t input[64 * KIB];
    ssize_t size = recv(socket, input, sizeof input, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    connection->will_produce = true;
    if (size > 0 && connection->protocol->receive(connection->state, input, (size_t)size))
        pump(connection);
    else
        close_connection(connection);
}

static void on_writable(evutil_socket_t socket, short events, void *context)
{
    (void)socket, (void)events;
    struct connection *connection = context;
    connection->socket_is_full = false;
    pump(connection);
}

static void on_resume(struct task *task)
{
    pump(CONTAINER_OF(task, struct connection, resume));
}

void connection_open(int socket, struct connection_set *set, const struct protocol *protocol,
                     void *context)
{
    struct connection *connection = NEW(struct connection);
    connection->socket = socket;
    connection->loop = loop_current();
    connection->set = set;
    connection->protocol = protocol;
    connection->resume.run = on_resume;
    struct event_base *base = loop_base(connection->loop);
    connection->readable =
        or_abort(event_new(base, socket, EV_READ | EV_PERSIST, on_readable, connection));
    connection->writable = or_abort(event_new(base, socket, EV_WRITE, on_writable, connection));
    list_append(&set->connections, &connection->link);
    metric_add(METRIC_CONNECTIONS, 1);
    connection->state = protocol->open(connection, context);
    if (event_add(connection->readable, NULL) == 0)
        pump(connection);
    else
        close_connection(connection);
}

void connection_close_all(struct connection_set *set)
{
    for (struct list *link; (link = list_pop(&set->connections)) != NULL;)
        close_connection(CONTAINER_OF(link, struct connection, link));
}

void connection_set_reading(struct connection *connection, bool is_reading)
{
    if (is_reading)
        event_add(connection->readable, NULL);
    else
        event_del(connection->readable);
}

void connection_limit_unsent(struct connection *connection)
{
    const int limit = 256 * KIB;
    /* Fails on a Unix socket, whose buffer is that small anyway. */
    (void)setsockopt(connection->socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &limit, sizeof limit);
}

void connection_end_output(struct connection *connection)
{
    shutdown(connection->socket, SHUT_WR);
}

void connection_wake(struct connection *connection)
{
    if (!connection->will_produce && !connection->socket_is_full)
        loop_post(connection->loop, &connection->resume);
}

void connection_drop(struct connection *connection)
{
    shutdown(connection->socket, SHUT_RDWR);
}

bool connection_is_full(const struct connection *connection)
{
    return connection->socket_is_full;
}
