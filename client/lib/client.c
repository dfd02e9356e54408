#include "client.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common.h"
#include "connection.h"

enum {
    /* One that takes calls, and those that finish their calls after a GOAWAY. */
    MAX_CONNECTIONS = 8,
    INTERRUPT_PERIOD_MS = 50,
};

struct blobd_client {
    struct server server;
    uint64_t timeout_ms;
    uint64_t retry_time_ms;
    bool (*interrupted)(void *context);
    void *interrupt_context;

    struct call_list calls;                          /* all that are not DONE */
    struct connection *connections[MAX_CONNECTIONS]; /* oldest first */
    size_t connection_count;
    blobd_error loss; /* why a connection was last dropped */
    pid_t owner;      /* the process that made the connections */
};

blobd_client *blobd_client_new(const char *address, blobd_error *error)
{
    blobd_client *client = calloc(1, sizeof *client);
    if (client == NULL) {
        (void)NO_MEMORY(error);
        return NULL;
    }
    if (!address_parse(&client->server.address, address, error)) {
        free(client);
        return NULL;
    }
    client->retry_time_ms = BLOBD_DEFAULT_RETRY_MS;
    client->owner = getpid();
    TAILQ_INIT(&client->calls);
    return client;
}

bool blobd_client_set_api_key(blobd_client *client, const char *key, blobd_error *error)
{
    size_t length = key != NULL ? strlen(key) : 0;
    if (key != NULL && (length == 0 || length > BLOBD_MAX_API_KEY))
        return BAD_ARGUMENT(error, "an API key has 1 to %d characters", BLOBD_MAX_API_KEY);
    for (size_t i = 0; i < length; i++) {
        if (key[i] <= ' ' || key[i] > '~')
            return BAD_ARGUMENT(error,
                                "character %zu of the API key is a space, a line break or "
                                "otherwise not visible ASCII",
                                i + 1);
    }
    explicit_bzero(client->server.api_key, sizeof client->server.api_key);
    if (key != NULL)
        memcpy(client->server.api_key, key, length);
    return true;
}

bool blobd_client_set_tls(blobd_client *client, const blobd_tls_options *options,
                          blobd_error *error)
{
    struct server *server = &client->server;
    blobd_tls_options ours;
    if (!server->address.is_tls)
        return BAD_ARGUMENT(error, "TLS options need an address like tls://HOST:PORT, not %s",
                            server->address.text);
    return struct_import(&ours, sizeof ours, options, "blobd_tls_options", error) &&
           tls_config_load(&server->tls, &server->address, &ours, error);
}

void blobd_client_set_timeout(blobd_client *client, uint64_t milliseconds)
{
    client->timeout_ms = milliseconds;
}

void blobd_client_set_retry_time(blobd_client *client, uint64_t milliseconds)
{
    client->retry_time_ms = milliseconds;
}

void blobd_client_set_interrupt(blobd_client *client, bool (*interrupted)(void *context),
                                void *context)
{
    client->interrupted = interrupted;
    client->interrupt_context = context;
}

/* Its calls are retried, or end with `client->loss`. */
static void drop_connection(blobd_client *client, size_t index, bool inherited)
{
    connection_free(client->connections[index], &client->loss, inherited);
    client->connection_count--;
    for (size_t i = index; i < client->connection_count; i++)
        client->connections[i] = client->connections[i + 1];
}

/* Comes before any I/O. One byte read or written on a parent's socket would corrupt its stream. */
static void notice_fork(blobd_client *client)
{
    pid_t self = getpid();
    if (self == client->owner)
        return;
    client->owner = self;
    error_set(&client->loss, BLOBD_UNAVAILABLE, "the call was started before fork()");
    while (client->connection_count > 0)
        drop_connection(client, 0, true);
}

/* The connection for new calls, or NULL with the reason in `client->loss`. */
static struct connection *open_connection(blobd_client *client, uint64_t now)
{
    size_t count = client->connection_count;
    if (count > 0 && !connection_catch_up(client->connections[count - 1], now, &client->loss))
        drop_connection(client, --count, false);
    if (count > 0 && connection_takes_calls(client->connections[count - 1]))
        return client->connections[count - 1];
    if (count == MAX_CONNECTIONS) {
        error_set(&client->loss, BLOBD_UNAVAILABLE, "%s keeps closing its connections",
                  client->server.address.text);
        drop_connection(client, 0, false);
    }
    if (client->server.address.is_tls && client->server.tls.context == NULL &&
        !tls_config_load(&client->server.tls, &client->server.address, &(blobd_tls_options){0},
                         &client->loss))
        return NULL;
    struct connection *connection = connection_new(&client->server, now, &client->loss);
    if (connection != NULL)
        client->connections[client->connection_count++] = connection;
    return connection;
}

static void flush(blobd_client *client)
{
    for (size_t i = client->connection_count; i-- > 0;) {
        struct connection *connection = client->connections[i];
        bool spent = connection_is_idle(connection) && i + 1 < client->connection_count;
        if (spent || !connection_flush(connection, &client->loss))
            drop_connection(client, i, false);
    }
}

static void begin_attempt(blobd_client *client, struct call *call, uint64_t now)
{
    struct connection *connection = open_connection(client, now);
    if (connection == NULL) {
        call_lose(call, &client->loss);
    } else if (!call_begin_attempt(call)) {
        call_end(call);
    } else if (!connection_add_call(connection, call, now)) {
        call_retry(call);
    }
}

/* Ends a call with the error that it holds, in whatever state it is. */
static void abandon(struct call *call)
{
    if (call->connection != NULL)
        connection_remove_call(call);
    call_end(call);
}

static void time_out(blobd_client *client, struct call *call)
{
    const blobd_error fault = call->error;
    if (fault.code != BLOBD_OK)
        error_set(&call->error, BLOBD_DEADLINE_EXCEEDED, "timed out while retrying: %s",
                  fault.message);
    else
        error_set(&call->error, BLOBD_DEADLINE_EXCEEDED, "timed out waiting for %s",
                  client->server.address.text);
    abandon(call);
}

static uint64_t due_time(const struct call *call)
{
    return call->state == CALL_WAITING ? smaller(call->retry_at, call->deadline) : call->deadline;
}

static void run_timers(blobd_client *client, uint64_t now)
{
    for (struct call *call = TAILQ_FIRST(&client->calls); call != NULL;) {
        if (now < due_time(call)) {
            call = TAILQ_NEXT(call, link);
            continue;
        }
        struct call *next = TAILQ_NEXT(call, link);
        if (now >= call->deadline)
            time_out(client, call);
        else
            begin_attempt(client, call, now);
        /* Making room for a connection may have ended other calls. */
        call = next == NULL || next->state != CALL_DONE ? next : TAILQ_FIRST(&client->calls);
    }
}

/* One turn of the loop, which waits no longer than `until`. False if a signal cut it short. */
static bool turn(blobd_client *client, uint64_t until)
{
    struct pollfd interests[MAX_CONNECTIONS];
    size_t count = client->connection_count;
    for (size_t i = 0; i < count; i++)
        until = smaller(until, connection_interest(client->connections[i], &interests[i]));
    for (struct call *call = TAILQ_FIRST(&client->calls); call; call = TAILQ_NEXT(call, link))
        until = smaller(until, due_time(call));

    uint64_t now = time_now();
    int wait_ms = until == NEVER ? -1
                  : until <= now ? 0
                                 : (int)smaller((until - now - 1) / ONE_MS + 1, INT_MAX);
    if (poll(interests, count, wait_ms) < 0 && errno == EINTR)
        return false;

    now = time_now();
    for (size_t i = count; i-- > 0;) {
        if (!connection_advance(client->connections[i], interests[i].revents, now, &client->loss))
            drop_connection(client, i, false);
    }
    run_timers(client, now);
    flush(client);
    return true;
}

static uint64_t next_interrupt_check(const blobd_client *client)
{
    return client->interrupted != NULL ? time_after(time_now(), INTERRUPT_PERIOD_MS) : NEVER;
}

/* A turn for a function that waits. False if the caller wants it to stop waiting. */
static bool patient_turn(blobd_client *client, uint64_t until, uint64_t *check_at)
{
    bool signalled = !turn(client, smaller(until, *check_at));
    if (client->interrupted == NULL || (!signalled && time_now() < *check_at))
        return true;
    *check_at = next_interrupt_check(client);
    bool interrupted = client->interrupted(client->interrupt_context);
    notice_fork(client); /* the callback may run a program's signal handlers */
    return !interrupted;
}

void blobd_client_poll(blobd_client *client, uint64_t milliseconds)
{
    notice_fork(client);
    turn(client, time_after(time_now(), TAILQ_EMPTY(&client->calls) ? 0 : milliseconds));
}

uint64_t client_deadline(const blobd_client *client)
{
    return client->timeout_ms == 0 ? NEVER : time_after(time_now(), client->timeout_ms);
}

bool blobd_client_connect(blobd_client *client, blobd_error *error)
{
    notice_fork(client);
    uint64_t deadline = client_deadline(client);
    uint64_t check_at = next_interrupt_check(client);
    if (open_connection(client, time_now()) != NULL) {
        flush(client);
        while (client->connection_count > 0) {
            if (connection_is_ready(client->connections[client->connection_count - 1]))
                return true;
            if (time_now() >= deadline)
                return REFUSE(error, BLOBD_DEADLINE_EXCEEDED, "timed out connecting to %s",
                              client->server.address.text);
            if (!patient_turn(client, deadline, &check_at))
                return REFUSE(error, BLOBD_CANCELLED, "interrupted");
        }
    }
    return REFUSE(error, client->loss.code, "%s", client->loss.message);
}

void client_start(blobd_client *client, struct call *call, uint64_t deadline)
{
    notice_fork(client);
    call->client = client;
    call->calls = &client->calls;
    call->deadline = deadline;
    call->retry_time_ms = client->retry_time_ms;
    TAILQ_INSERT_TAIL(&client->calls, call, link);
    uint64_t now = time_now();
    if (now >= deadline)
        time_out(client, call);
    else
        begin_attempt(client, call, now);
    flush(client);
}

void client_cancel(struct call *call)
{
    if (call->state == CALL_DONE)
        return;
    blobd_client *client = call->client;
    error_set(&call->error, BLOBD_CANCELLED, "cancelled by the caller");
    abandon(call);
    notice_fork(client);
    flush(client);
}

bool client_wait(struct call *call, blobd_error *error)
{
    if (call->state != CALL_DONE) {
        blobd_client *client = call->client;
        uint64_t check_at = next_interrupt_check(client);
        notice_fork(client);
        while (call->state != CALL_DONE) {
            if (!patient_turn(client, NEVER, &check_at))
                client_cancel(call);
        }
    }
    return call->error.code == BLOBD_OK ||
           REFUSE(error, call->error.code, "%s", call->error.message);
}

void blobd_client_free(blobd_client *client)
{
    if (client == NULL)
        return;
    for (struct call *call = NULL; (call = TAILQ_FIRST(&client->calls)) != NULL;) {
        error_set(&call->error, BLOBD_CANCELLED, "the client was freed");
        abandon(call);
    }
    notice_fork(client);
    while (client->connection_count > 0)
        drop_connection(client, 0, false);
    explicit_bzero(client->server.api_key, sizeof client->server.api_key);
    tls_config_clear(&client->server.tls);
    free(client);
}
