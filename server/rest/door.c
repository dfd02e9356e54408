/* Joins a connection to http-parser, and each request on it to an exchange. */
#include "rest/door.h"

#include <event2/event.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "rest/session.h"

/* Up to here we go on reading behind a request, which is how we learn that its client has left. */
#define MAX_BACKLOG (64 * KIB)
/* Closing a socket that has unread input resets it, and the client may then lose our last reply. So
 * we first stop sending, and drop what arrives until the client closes or this has passed. */
#define LINGER (10 * SECOND)

static bool wants_input(const struct session *session)
{
    const struct exchange *exchange = session->exchange;
    return exchange == NULL ||
           (exchange->request_state != REQUEST_ENDED && exchange->reply_state == REPLY_NOT_BEGUN);
}

/* What a callback returns: an early reply stops the parser for good. */
static int go_on(const struct session *session)
{
    return wants_input(session) ? 0 : -1;
}

static int on_message_begin(http_parser *parser)
{
    struct session *session = parser->data;
    session->exchange = exchange_new(session);
    return 0;
}

static int on_head_part(const struct session *session, enum request_state part, const char *text,
                        size_t size)
{
    receive_head_part(session->exchange, part, text, size);
    return go_on(session);
}

static int on_target(http_parser *parser, const char *text, size_t size)
{
    return on_head_part(parser->data, REQUEST_TARGET, text, size);
}

static int on_name(http_parser *parser, const char *text, size_t size)
{
    return on_head_part(parser->data, REQUEST_NAME, text, size);
}

static int on_value(http_parser *parser, const char *text, size_t size)
{
    return on_head_part(parser->data, REQUEST_VALUE, text, size);
}

static int on_head_complete(http_parser *parser)
{
    const struct session *session = parser->data;
    receive_head_end(session->exchange, parser);
    return go_on(session);
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
    const struct session *session = parser->data;
    receive_body(session->exchange, data, size);
    return go_on(session);
}

static int on_message_complete(http_parser *parser)
{
    const struct session *session = parser->data;
    http_parser_pause(parser, 1);
    receive_end(session->exchange);
    return 0;
}

/* Parses up to the end of one request, and returns how many bytes that took. */
static size_t parse(struct session *session, const uint8_t *data, size_t size)
{
    static const http_parser_settings callbacks = {
        .on_message_begin = on_message_begin,
        .on_url = on_target,
        .on_header_field = on_name,
        .on_header_value = on_value,
        .on_headers_complete = on_head_complete,
        .on_body = on_body,
        .on_message_complete = on_message_complete,
    };
    size_t parsed = http_parser_execute(&session->parser, &callbacks, (const char *)data, size);
    enum http_errno error = HTTP_PARSER_ERRNO(&session->parser);
    if (error == HPE_OK || !wants_input(session))
        return parsed;
    if (session->exchange == NULL)
        session->exchange = exchange_new(session);
    char *message =
        xasprintf("this is not a valid HTTP/1.1 request: %s", http_errno_description(error));
    reply_refuse(session->exchange, HTTP_STATUS_BAD_REQUEST, message);
    free(message);
    return parsed;
}

static void parse_backlog(struct session *session)
{
    struct buffer *backlog = &session->backlog;
    if (backlog->size == 0)
        return;
    session->backlog_parsed += parse(session, backlog->data + session->backlog_parsed,
                                     backlog->size - session->backlog_parsed);
    if (session->backlog_parsed < backlog->size)
        return;
    buffer_clear(backlog);
    session->backlog_parsed = 0;
    connection_set_reading(session->connection, true);
}

static bool receive(void *state, const uint8_t *data, size_t size)
{
    struct session *session = state;
    if (session->linger != NULL)
        return true;
    size_t parsed = wants_input(session) ? parse(session, data, size) : 0;
    if (parsed < size)
        buffer_append(&session->backlog, data + parsed, size - parsed);
    if (session->backlog.size >= MAX_BACKLOG)
        connection_set_reading(session->connection, false);
    return true;
}

static void on_lingered(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct session *session = context;
    session->has_lingered = true;
    connection_wake(session->connection);
}

/* All of the reply has left. */
static void next_request(struct session *session)
{
    bool keeps_alive = session->exchange->keeps_alive;
    exchange_end(session->exchange);
    session->exchange = NULL;
    if (keeps_alive) {
        http_parser_init(&session->parser, HTTP_REQUEST);
        parse_backlog(session);
        return;
    }
    connection_end_output(session->connection);
    connection_set_reading(session->connection, true);
    session->linger = timer_new(loop_current(), on_lingered, session);
    timer_start(session->linger, LINGER);
}

static bool produce(void *state, struct output *output)
{
    struct session *session = state;
    while (session->exchange != NULL) {
        session->output = output;
        reply_produce(session->exchange);
        session->output = NULL;
        enum reply_state reply = session->exchange->reply_state;
        if (reply != REPLY_ENDED || output->unsent > 0)
            return reply != REPLY_BROKEN;
        next_request(session);
    }
    return !session->has_lingered;
}

static void *open_session(struct connection *connection, void *service)
{
    struct session *session = NEW(struct session);
    session->service = service;
    session->connection = connection;
    session->delivery = delivery_new(session->service->env.sched);
    http_parser_init(&session->parser, HTTP_REQUEST);
    session->parser.data = session;
    return session;
}

static void close_session(void *state)
{
    struct session *session = state;
    if (session->exchange != NULL)
        exchange_end(session->exchange);
    if (session->linger != NULL)
        event_free(session->linger);
    buffer_clear(&session->backlog);
    delivery_free(session->delivery);
    free(session);
}

const struct protocol http_protocol = {"HTTP", open_session, receive, produce, close_session};
