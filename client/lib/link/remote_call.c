#include "link/remote_call.h"

#include <ctype.h>
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

/* The pause before a retry doubles between these. The first retry needs none, since its usual
 * cause is a connection that went stale while idle. */
#define MIN_BACKOFF (10 * ONE_MS)
#define MAX_BACKOFF (1000 * ONE_MS)

bool remote_call_set_request(struct remote_call *call, const ProtobufCMessage *request)
{
    size_t size = protobuf_c_message_get_packed_size(request);
    if (size > INT32_MAX)
        return REFUSE(&call->error, BLOBD_RESOURCE_EXHAUSTED, "the request is larger than 2 GiB");
    call->request = malloc(GRPC_PREFIX_SIZE + size);
    if (call->request == NULL)
        return NO_MEMORY(&call->error);
    uint32_t length = htobe32((uint32_t)size);
    call->request[0] = 0; /* not compressed */
    memcpy(call->request + 1, &length, sizeof length);
    protobuf_c_message_pack(request, call->request + GRPC_PREFIX_SIZE);
    call->request_size = GRPC_PREFIX_SIZE + size;
    return true;
}

static void forget_attempt(struct remote_call *call)
{
    free(call->request);
    call->request = NULL;
    call->request_sent = 0;
    decoder_reset(&call->decoder);
    blobd_memory_free(call->memory);
    call->memory = NULL;
    call->memories = NULL;
    call->has_missed_memory = false;
}

bool remote_call_begin_attempt(struct remote_call *call)
{
    call->state = CALL_SENT;
    call->error.code = BLOBD_OK;
    call->error.message[0] = '\0';
    call->message_count = 0;
    call->decoder.payload_field = call->method->payload_field;
    call->verdict = (struct verdict){.grpc_status = NEVER, .pushback_ms = NEVER};
    return call->method->begin(call);
}

static bool span_is(struct span span, const char *text)
{
    return span.size == strlen(text) && memcmp(span.data, text, span.size) == 0;
}

/* NEVER unless it is 1 to 18 digits. */
static uint64_t parse_number(struct span text)
{
    if (text.size == 0 || text.size > 18)
        return NEVER;
    uint64_t number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (!isdigit(text.data[i]))
            return NEVER;
        number = number * 10 + (uint64_t)(text.data[i] - '0');
    }
    return number;
}

/* gRPC asks that a bad escape be kept as it is. */
static void percent_decode(char *out, size_t capacity, struct span text)
{
    size_t size = 0;
    for (size_t i = 0; i < text.size && size + 1 < capacity; i++) {
        const uint8_t *at = text.data + i;
        out[size++] = (char)*at;
        if (*at == '%' && text.size - i > 2 && isxdigit(at[1]) && isxdigit(at[2])) {
            const char digits[] = {(char)at[1], (char)at[2], '\0'};
            out[size - 1] = (char)strtoul(digits, NULL, 16);
            i += 2;
        }
    }
    out[size] = '\0';
}

void remote_call_on_header(struct remote_call *call, struct span name, struct span value)
{
    if (span_is(name, ":status")) {
        call->verdict.http_status = parse_number(value);
    } else if (span_is(name, "grpc-status")) {
        call->verdict.grpc_status = parse_number(value);
    } else if (span_is(name, "grpc-message")) {
        percent_decode(call->error.message, sizeof call->error.message, value);
    } else if (span_is(name, "grpc-retry-pushback-ms")) {
        call->verdict.pushback_ms = parse_number(value);
        call->verdict.retry_forbidden = call->verdict.pushback_ms == NEVER;
    }
}

bool remote_call_on_body(struct remote_call *call, struct span body)
{
    if (call->verdict.http_status != 200)
        return true; /* a proxy's error page */
    for (;;) {
        struct span piece;
        switch (decoder_next(&call->decoder, &body, &piece, &call->error)) {
        case DECODED_FIELDS:
            if (!call->method->on_fields(call, piece, decoder_payload_left(&call->decoder)))
                return false;
            call->message_count++;
            break;
        case DECODED_PAYLOAD:
            if (!call->method->on_payload(call, piece))
                return false;
            break;
        case DECODED_ALL:
            *call->has_heard |= call->faults == 0; /* a retry may only repeat itself */
            return true;
        case DECODED_ERROR:
            return false;
        }
    }
}

bool remote_call_accept_memory(struct remote_call *call, uint64_t id, uint64_t offset,
                               uint64_t size)
{
    if (call->memories == NULL)
        return BAD_REPLY(&call->error, "it uses shared memory unasked");
    call->has_missed_memory = !memories_accept(call->memories, id, &call->memory) ||
                              !memory_show_filled(call->memory, offset, size);
    return !call->has_missed_memory || BAD_REPLY(&call->error, "its shared memory has not come");
}

uint8_t *remote_call_destination(struct remote_call *call, size_t *size)
{
    *size = decoder_payload_left(&call->decoder);
    return *size > 0 && call->method->destination != NULL ? call->method->destination(call, size)
                                                          : NULL;
}

void remote_call_end(struct remote_call *call)
{
    forget_attempt(call);
    TAILQ_REMOVE(call->calls, call, link);
    call->state = CALL_DONE;
    if (call->leader != NULL)
        call->leader->retry_at = 0;
}

static uint64_t backoff(unsigned faults, uint64_t now)
{
    if (faults == 0)
        return 0;
    uint64_t limit = smaller(MIN_BACKOFF << smaller(faults - 1, 16), MAX_BACKOFF);
    /* The clock's low digits are jitter enough to spread the clients of a restarted server. */
    return limit / 2 + (now * UINT64_C(0x9E3779B97F4A7C15) >> 32) % (limit / 2);
}

static void retry_at_once(struct remote_call *call)
{
    forget_attempt(call);
    call->state = CALL_WAITING;
    call->retry_at = 0;
}

static void retry_after(struct remote_call *call, uint64_t least_ms)
{
    if (call->route.hold == ROUTE_FREE_UNTIL_SENT && call->request_sent > 0)
        call->route.hold = ROUTE_FIXED;
    call->blames_server = call->error.code == BLOBD_UNAVAILABLE;
    if (call->blames_server && call->route.hold != ROUTE_FIXED && !call->last_attempt &&
        call->moves < call->other_servers) {
        call->moves++;
        retry_at_once(call);
        return;
    }
    uint64_t now = time_now();
    if (call->faults == 0)
        call->give_up_at = time_after(now, call->retry_time_ms);
    uint64_t earliest = time_after(now, least_ms);
    if (call->last_attempt || earliest >= call->give_up_at) {
        remote_call_end(call);
        return;
    }
    forget_attempt(call);
    call->state = CALL_WAITING;
    call->retry_at = smaller(earliest + backoff(call->faults++, now), call->give_up_at);
}

void remote_call_retry(struct remote_call *call)
{
    retry_after(call, 0);
}

void remote_call_refuse_reply(struct remote_call *call)
{
    if (call->has_missed_memory) { /* no fault: the socket will do */
        call->welcomes_memory = false;
        retry_at_once(call);
    } else {
        remote_call_end(call);
    }
}

void remote_call_resend(struct remote_call *call)
{
    if (call->was_resent || call->last_attempt) {
        remote_call_retry(call);
        return;
    }
    call->was_resent = true;
    retry_at_once(call);
}

void remote_call_lose(struct remote_call *call, const blobd_error *reason)
{
    call->error = *reason;
    if (reason->code == BLOBD_UNAVAILABLE)
        remote_call_retry(call);
    else
        remote_call_end(call);
}

/* For a reply with no gRPC status, as a proxy gives. The mapping is gRPC's. */
static blobd_code code_of_http_status(uint64_t status)
{
    switch (status) {
    case 400:
        return BLOBD_INTERNAL;
    case 401:
        return BLOBD_UNAUTHENTICATED;
    case 403:
        return BLOBD_PERMISSION_DENIED;
    case 404:
        return BLOBD_UNIMPLEMENTED;
    case 429:
    case 502:
    case 503:
    case 504:
        return BLOBD_UNAVAILABLE;
    default:
        return BLOBD_UNKNOWN;
    }
}

static void accept_reply(struct remote_call *call)
{
    if (!decoder_is_between_messages(&call->decoder))
        (void)BAD_REPLY(&call->error, "it ends inside a message");
    else if (call->message_count == 0)
        (void)BAD_REPLY(&call->error, "it has no message");
    else if (call->method->finish != NULL)
        call->method->finish(call);
    remote_call_end(call);
}

void remote_call_end_attempt(struct remote_call *call)
{
    const struct verdict *verdict = &call->verdict;
    blobd_error *error = &call->error;
    if (verdict->grpc_status == BLOBD_OK) {
        accept_reply(call);
        return;
    }

    if (verdict->grpc_status == NEVER)
        error_set(error, code_of_http_status(verdict->http_status),
                  "the reply has HTTP status %u and no gRPC status",
                  (unsigned)verdict->http_status);
    else if (error->message[0] == '\0')
        error_set(error, error_code_of(verdict->grpc_status), "the server answered %s",
                  blobd_code_name(error_code_of(verdict->grpc_status)));
    else
        error->code = error_code_of(verdict->grpc_status);

    bool invited = verdict->pushback_ms != NEVER;
    bool passing =
        error->code == BLOBD_UNAVAILABLE || (error->code == BLOBD_RESOURCE_EXHAUSTED && invited);
    if (call->method->amend != NULL && call->method->amend(call))
        retry_at_once(call);
    else if (passing && !verdict->retry_forbidden)
        retry_after(call, invited ? verdict->pushback_ms : 0);
    else
        remote_call_end(call);
}
