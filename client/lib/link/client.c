#include "link/client.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common.h"

enum { INTERRUPT_PERIOD_MS = 50 };

struct blobd_client {
    struct cluster cluster;
    uint64_t timeout_ms;
    uint64_t retry_time_ms;
    bool welcomes_memory;
    bool (*interrupted)(void *context);
    void *interrupt_context;

    void (*on_wait)(void *context, const blobd_wait *wait);
    void *wait_context;
    uint64_t wait_ms;
    bool has_heard;         /* a call has advanced in this turn */
    blobd_error last_fault; /* kept for `on_wait`, since a call forgets it when it tries again */

    struct remote_call_list calls; /* all that are not DONE */
    pid_t owner;                   /* the process that made the connections */
};

blobd_client *blobd_client_new(const char *address, blobd_error *error)
{
    blobd_client *client = calloc(1, sizeof *client);
    if (client == NULL) {
        (void)NO_MEMORY(error);
        return NULL;
    }
    if (!cluster_init(&client->cluster, address, error)) {
        free(client);
        return NULL;
    }
    client->retry_time_ms = BLOBD_DEFAULT_RETRY_MS;
    client->owner = getpid();
    cluster_name_process(&client->cluster);
    TAILQ_INIT(&client->calls);
    return client;
}

bool blobd_client_set_api_key(blobd_client *client, const char *key, blobd_error *error)
{
    size_t length = key != NULL ? strlen(key) : 0;
    if (key != NULL && (length == 0 || length > BLOBD_MAX_API_KEY))
        return BAD_ARGUMENT(error, "an API key has 1 to %d characters, and this is %s",
                            BLOBD_MAX_API_KEY, length == 0 ? "empty" : "longer");
    for (size_t i = 0; i < length; i++) {
        if (key[i] <= ' ' || key[i] > '~')
            return BAD_ARGUMENT(error,
                                "character %zu of the API key is a space, a line break or "
                                "otherwise not visible ASCII",
                                i + 1);
    }
    struct admission *admission = &client->cluster.admission;
    explicit_bzero(admission->api_key, sizeof admission->api_key);
    if (key != NULL)
        memcpy(admission->api_key, key, length);
    return true;
}

bool blobd_client_set_tls(blobd_client *client, const blobd_tls_options *options,
                          blobd_error *error)
{
    const struct address *address = &client->cluster.addresses[0];
    blobd_tls_options ours;
    if (!address->is_tls)
        return BAD_ARGUMENT(error, "TLS options need an address like tls://HOST:PORT, not %s",
                            address->text);
    return struct_import(&ours, sizeof ours, options, "blobd_tls_options", error) &&
           tls_config_load(&client->cluster.admission.tls, &ours, error);
}

void blobd_client_set_timeout(blobd_client *client, uint64_t milliseconds)
{
    client->timeout_ms = milliseconds;
}

void blobd_client_set_retry_time(blobd_client *client, uint64_t milliseconds)
{
    client->retry_time_ms = milliseconds;
}

void blobd_client_set_shared_memory(blobd_client *client, bool is_welcome)
{
    client->welcomes_memory = is_welcome;
}

void blobd_client_set_interrupt(blobd_client *client, bool (*interrupted)(void *context),
                                void *context)
{
    client->interrupted = interrupted;
    client->interrupt_context = context;
}

void blobd_client_set_wait_notice(blobd_client *client, uint64_t milliseconds,
                                  void (*on_wait)(void *context, const blobd_wait *wait),
                                  void *context)
{
    client->on_wait = on_wait;
    client->wait_context = context;
    client->wait_ms = milliseconds;
}

/* Comes before any I/O. One byte read or written on a parent's socket would corrupt its stream. */
static void notice_fork(blobd_client *client)
{
    pid_t self = getpid();
    if (self == client->owner)
        return;
    client->owner = self;
    cluster_drop_lookups(&client->cluster);
    cluster_name_process(&client->cluster);
    for (size_t i = 0; i < client->cluster.peer_count; i++) {
        struct peer *peer = client->cluster.peers[i];
        error_set(&peer->loss, BLOBD_UNAVAILABLE, "the call was started before fork()");
        peer_disconnect(peer, true);
    }
}

const struct cluster *client_cluster(blobd_client *client)
{
    struct cluster *cluster = &client->cluster;
    if (cluster->listed_count != 1) { /* a lone server can wait for its call's attempt */
        notice_fork(client);
        (void)cluster_refresh(cluster, time_now(), NULL);
    }
    return cluster;
}

static void flush(blobd_client *client)
{
    for (size_t i = 0; i < client->cluster.peer_count; i++)
        peer_flush(client->cluster.peers[i]);
}

/* Ends a call with the error that it holds, in whatever state it is. */
static void stop(struct remote_call *call)
{
    if (call->connection != NULL)
        connection_remove_call(call);
    remote_call_end(call);
}

/* The same, and first the calls that it leads, which may be writing to the caller's memory. */
static void abandon(struct remote_call *call)
{
    struct remote_call *next = call->method->lead != NULL ? TAILQ_FIRST(call->calls) : NULL;
    for (struct remote_call *other = NULL; (other = next) != NULL;) {
        next = TAILQ_NEXT(other, link);
        if (other->leader == call) {
            other->error = call->error;
            stop(other);
        }
    }
    stop(call);
}

static bool refresh_for(struct cluster *cluster, struct remote_call *call, uint64_t now)
{
    struct peer *peer = call->blames_server ? cluster_find(cluster, call->route.server) : NULL;
    if (peer != NULL)
        peer_mark_down(peer, now);
    call->blames_server = false;
    return cluster_refresh(cluster, now, &call->error);
}

/* NULL, with the call's error filled in, if it has nowhere to go. */
static struct peer *choose_peer(struct cluster *cluster, struct remote_call *call)
{
    struct peer *peer = cluster_choose(cluster, &call->route);
    if (peer == NULL)
        error_set(&call->error, BLOBD_UNAVAILABLE, "the call's server has left DNS");
    else
        call->route.server = peer->id;
    call->other_servers = cluster->listed_count - 1;
    return peer;
}

static void begin_attempt(blobd_client *client, struct remote_call *call, uint64_t now)
{
    struct cluster *cluster = &client->cluster;
    if (call->error.code != BLOBD_OK)
        client->last_fault = call->error;
    /* An attempt waits once, or names that fail in turn could keep it from ever being made. */
    bool has_waited = call->awaits_lookup && cluster_is_whole(cluster) && cluster->listed_count > 0;
    if (!has_waited && !refresh_for(cluster, call, now)) {
        abandon(call);
        return;
    }
    call->awaits_lookup = !has_waited && now < cluster_ready_at(cluster);
    if (call->awaits_lookup)
        return;
    if (call->method->lead != NULL) {
        call->retry_at = NEVER;
        if (!call->method->lead(call))
            abandon(call);
        return;
    }
    struct peer *peer = choose_peer(cluster, call);
    struct connection *connection = peer != NULL ? peer_open(peer, now) : NULL;
    if (peer != NULL && connection == NULL) {
        remote_call_lose(call, &peer->loss);
    } else if (peer == NULL || !remote_call_begin_attempt(call)) {
        remote_call_end(call);
    } else if (!connection_add_call(connection, call, now)) {
        remote_call_retry(call);
    }
}

/* A leader waits for whatever the first of its calls waits for. */
static const struct remote_call *late_part(const struct remote_call *call)
{
    const struct remote_call *late = TAILQ_FIRST(call->calls);
    while (late != NULL && late->leader != call)
        late = TAILQ_NEXT(late, link);
    return late != NULL ? late : call;
}

static const char *server_of(const blobd_client *client, const struct remote_call *call)
{
    const struct peer *peer = cluster_find(&client->cluster, call->route.server);
    return (peer != NULL ? &peer->server.address : client->cluster.addresses)->text;
}

static bool lookup_timed_out(const struct cluster *cluster, blobd_error *error)
{
    return REFUSE(error, BLOBD_DEADLINE_EXCEEDED, "timed out looking up host %s",
                  cluster_awaited(cluster)->host);
}

static void time_out(blobd_client *client, struct remote_call *call)
{
    const struct remote_call *late = late_part(call);
    const blobd_error fault = late->error;
    if (fault.code != BLOBD_OK)
        error_set(&call->error, BLOBD_DEADLINE_EXCEEDED, "timed out while retrying: %s",
                  fault.message);
    else if (late->awaits_lookup)
        lookup_timed_out(&client->cluster, &call->error);
    else
        error_set(&call->error, BLOBD_DEADLINE_EXCEEDED, "timed out waiting for %s",
                  server_of(client, late));
    abandon(call);
}

static uint64_t due_time(const struct remote_call *call)
{
    if (call->awaits_lookup)
        return smaller(cluster_ready_at(&call->client->cluster), call->deadline);
    return call->state == CALL_WAITING ? smaller(call->retry_at, call->deadline) : call->deadline;
}

static void run_timers(blobd_client *client, uint64_t now)
{
    for (struct remote_call *call = TAILQ_FIRST(&client->calls); call != NULL;) {
        if (now < due_time(call)) {
            call = TAILQ_NEXT(call, link);
            continue;
        }
        struct remote_call *next = TAILQ_NEXT(call, link);
        bool leads = call->method->lead != NULL;
        if (now >= call->deadline)
            time_out(client, call);
        else
            begin_attempt(client, call, now);
        /* A leader starts and frees other calls. Making room for a connection may end some. */
        bool is_intact = !leads && (next == NULL || next->state != CALL_DONE);
        call = is_intact ? next : TAILQ_FIRST(&client->calls);
    }
}

/* One turn of the loop, which waits no longer than `until`. False if a signal cut it short. */
static bool turn(blobd_client *client, uint64_t until)
{
    struct pollfd interests[BLOBD_MAX_SERVERS * (MAX_CONNECTIONS + 1)];
    struct cluster *cluster = &client->cluster;
    size_t count = 0;
    for (size_t i = 0; i < cluster->peer_count; i++) {
        until = smaller(until, peer_interests(cluster->peers[i], interests + count));
        count += cluster->peers[i]->connection_count;
    }
    until = smaller(until, cluster_interests(cluster, interests + count));
    for (struct remote_call *call = TAILQ_FIRST(&client->calls); call;
         call = TAILQ_NEXT(call, link))
        until = smaller(until, due_time(call));

    uint64_t now = time_now();
    int wait_ms = until == NEVER ? -1
                  : until <= now ? 0
                                 : (int)smaller((until - now - 1) / ONE_MS + 1, INT_MAX);
    if (poll(interests, count + cluster->lookup_count, wait_ms) < 0 && errno == EINTR)
        return false;

    now = time_now();
    for (size_t i = cluster->peer_count; i-- > 0;) {
        count -= cluster->peers[i]->connection_count;
        peer_advance(cluster->peers[i], interests + count, now);
    }
    cluster_collect(cluster, now);
    run_timers(client, now);
    flush(client);
    return true;
}

static uint64_t next_interrupt_check(const blobd_client *client)
{
    return client->interrupted != NULL ? time_after(time_now(), INTERRUPT_PERIOD_MS) : NEVER;
}

static uint64_t next_notice(const blobd_client *client)
{
    return client->on_wait != NULL ? time_after(time_now(), client->wait_ms) : NEVER;
}

/* A function that waits, and when the caller's callbacks are due. */
struct waiting {
    const struct remote_call *call;      /* what it waits for, or else */
    const struct address *connecting_to; /* this, or else lookups */
    uint64_t check_at;
    uint64_t notice_at;
};

static struct waiting begin_waiting(const blobd_client *client, const struct remote_call *call)
{
    return (struct waiting){call, NULL, next_interrupt_check(client), next_notice(client)};
}

static blobd_wait describe(const blobd_client *client, const struct waiting *waiting)
{
    if (waiting->connecting_to != NULL)
        return (blobd_wait){BLOBD_WAIT_CONNECTION, waiting->connecting_to->text, NULL};
    const struct remote_call *call = waiting->call != NULL ? late_part(waiting->call) : NULL;
    if (call == NULL || (call->awaits_lookup && call->error.code == BLOBD_OK))
        return (blobd_wait){BLOBD_WAIT_LOOKUP, cluster_awaited(&client->cluster)->text, NULL};
    const char *server = server_of(client, call);
    if (call->error.code != BLOBD_OK)
        return (blobd_wait){BLOBD_WAIT_RETRY, server, &call->error};
    if (call->faults > 0)
        return (blobd_wait){BLOBD_WAIT_RETRY, server, &client->last_fault};
    bool is_connecting = call->connection != NULL && !connection_is_ready(call->connection);
    return (blobd_wait){is_connecting ? BLOBD_WAIT_CONNECTION : BLOBD_WAIT_ANSWER, server, NULL};
}

/* A turn for a function that waits. False if the caller wants it to stop waiting. */
static bool patient_turn(blobd_client *client, uint64_t until, struct waiting *waiting)
{
    /* Before the turn, since only then is it known that the wait goes on. */
    if (waiting->notice_at != NEVER && time_now() >= waiting->notice_at) {
        const blobd_wait wait = describe(client, waiting);
        client->on_wait(client->wait_context, &wait);
        waiting->notice_at = NEVER;
    }
    client->has_heard = false;
    bool signalled = !turn(client, smaller(until, smaller(waiting->check_at, waiting->notice_at)));
    if (client->has_heard)
        waiting->notice_at = next_notice(client);
    if (client->interrupted == NULL || (!signalled && time_now() < waiting->check_at))
        return true;
    waiting->check_at = next_interrupt_check(client);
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

/* A listed server that is ready, or else one that may yet be, or else one that has failed. */
static const struct peer *most_promising(const struct cluster *cluster)
{
    const struct peer *best = NULL;
    for (size_t i = 0; i < cluster->peer_count; i++) {
        const struct peer *peer = cluster->peers[i];
        if (peer->is_listed && peer_is_ready(peer))
            return peer;
        if (peer->is_listed && (best == NULL || peer->connection_count > best->connection_count))
            best = peer;
    }
    return best;
}

static bool await_servers(blobd_client *client, bool all, uint64_t deadline,
                          struct waiting *waiting, blobd_error *error)
{
    struct cluster *cluster = &client->cluster;
    notice_fork(client);
    do {
        if (!cluster_refresh(cluster, time_now(), error))
            return false;
        for (;;) {
            bool lacks_some = all && cluster->lookup_count > 0 && !cluster_is_whole(cluster);
            uint64_t ready_at = lacks_some ? NEVER : cluster_ready_at(cluster);
            if (time_now() >= ready_at)
                break;
            if (time_now() >= deadline)
                return lookup_timed_out(cluster, error);
            if (!patient_turn(client, smaller(ready_at, deadline), waiting))
                return REFUSE(error, BLOBD_CANCELLED, "interrupted");
        }
        /* The interrupt callback may have forked, which drops the lookups. */
    } while (cluster->listed_count == 0 || (all && !cluster_is_whole(cluster)));
    return true;
}

bool client_await_servers(blobd_client *client, bool all, uint64_t deadline, blobd_error *error)
{
    struct waiting waiting = begin_waiting(client, NULL);
    return await_servers(client, all, deadline, &waiting, error);
}

static void open_listed(blobd_client *client)
{
    for (size_t i = 0; i < client->cluster.peer_count; i++) {
        if (client->cluster.peers[i]->is_listed)
            (void)peer_open(client->cluster.peers[i], time_now());
    }
    flush(client);
}

bool blobd_client_connect(blobd_client *client, blobd_error *error)
{
    const struct cluster *cluster = &client->cluster;
    uint64_t deadline = client_deadline(client);
    struct waiting waiting = begin_waiting(client, NULL);
    if (!await_servers(client, false, deadline, &waiting, error))
        return false;
    for (size_t lookups = SIZE_MAX;;) {
        if (cluster->lookup_count < lookups) /* at first, and after each late answer */
            open_listed(client);
        lookups = cluster->lookup_count;
        const struct peer *peer = most_promising(cluster);
        if (peer == NULL)
            return NO_MEMORY(error);
        if (peer_is_ready(peer))
            return true;
        if (peer->connection_count == 0 && (lookups == 0 || cluster_is_whole(cluster)))
            return REFUSE(error, peer->loss.code, "%s", peer->loss.message);
        waiting.connecting_to = peer->connection_count > 0 ? &peer->server.address : NULL;
        if (time_now() >= deadline)
            return waiting.connecting_to == NULL
                       ? lookup_timed_out(cluster, error)
                       : REFUSE(error, BLOBD_DEADLINE_EXCEEDED, "timed out connecting to %s",
                                peer->server.address.text);
        if (!patient_turn(client, deadline, &waiting))
            return REFUSE(error, BLOBD_CANCELLED, "interrupted");
    }
}

void client_start(blobd_client *client, struct remote_call *call, uint64_t deadline)
{
    notice_fork(client);
    call->client = client;
    call->calls = &client->calls;
    call->has_heard = &client->has_heard;
    call->deadline = deadline;
    call->welcomes_memory &= client->welcomes_memory;
    call->retry_time_ms = call->route.is_hasty ? 0 : client->retry_time_ms;
    TAILQ_INSERT_TAIL(&client->calls, call, link);
    uint64_t now = time_now();
    if (now >= deadline)
        time_out(client, call);
    else
        begin_attempt(client, call, now);
    flush(client);
}

void client_cancel(struct remote_call *call)
{
    if (call->state == CALL_DONE)
        return;
    blobd_client *client = call->client;
    error_set(&call->error, BLOBD_CANCELLED, "cancelled by the caller");
    abandon(call);
    notice_fork(client);
    flush(client);
}

bool client_wait(struct remote_call *call, blobd_error *error)
{
    if (call->state != CALL_DONE) {
        blobd_client *client = call->client;
        struct waiting waiting = begin_waiting(client, call);
        notice_fork(client);
        while (call->state != CALL_DONE) {
            if (!patient_turn(client, NEVER, &waiting))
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
    for (struct remote_call *call = NULL; (call = TAILQ_FIRST(&client->calls)) != NULL;) {
        error_set(&call->error, BLOBD_CANCELLED, "the client was freed");
        abandon(call);
    }
    notice_fork(client);
    cluster_clear(&client->cluster);
    free(client);
}
