#include "net/connection_set.h"

#include <event2/event.h>

#include "base/clock.h"

void connection_set_init(struct connection_set *set, const struct connection_limits *limits,
                         struct workers *crypto)
{
    list_init(&set->handshakes);
    list_init(&set->connections);
    set->limits = *limits;
    set->crypto = crypto;
}

static enum urgency urgency_of(const struct connection_set *set, uint64_t now)
{
    if (set->is_draining)
        return URGENCY_DRAINING;
    return now < set->crowded_until ? URGENCY_CROWDED : URGENCY_NONE;
}

static void on_watch(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct connection_set *set = context;
    uint64_t now = clock_now();
    enum urgency urgency = urgency_of(set, now);
    LIST_EACH (link, &set->connections)
        connection_watch(link, urgency, now);
    if (set->count > 0)
        timer_start(set->watch, patience_period(&set->limits, urgency));
}

static void restart_watch(struct connection_set *set)
{
    if (set->watch == NULL)
        set->watch = timer_new(loop_current(), on_watch, set);
    timer_start(set->watch, patience_period(&set->limits, urgency_of(set, clock_now())));
}

void connection_set_admit(const struct arrival *arrival)
{
    struct connection_set *set = arrival->set;
    if (set->watch == NULL || !evtimer_pending(set->watch, NULL))
        restart_watch(set);
    socket_prepare(arrival->socket, arrival->is_unix, set->limits.keepalive_ms);
    if (arrival->ssl != NULL)
        handshake_start(arrival);
    else
        connection_open(arrival);
}

void connection_set_limit(struct connection_set *set, const struct connection_limits *limits)
{
    set->limits = *limits;
    connection_apply_limits(set);
    restart_watch(set);
}

void connection_set_drain(struct connection_set *set)
{
    if (set->is_draining)
        return;
    set->is_draining = true;
    handshake_close_all(set);
    connection_drain_all(set);
    restart_watch(set);
}

void connection_set_close(struct connection_set *set)
{
    set->is_draining = true;
    handshake_close_all(set);
    connection_close_all(set);
    if (set->watch != NULL)
        event_free(set->watch);
    set->watch = NULL;
}
