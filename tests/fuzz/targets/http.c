/* A byte that picks one of three: bytes for the HTTP door as they are; a part with a request's
 * head and then its body, which the target completes, and which has to be answered; or a 64-bit
 * size and the value of a header. */
#include "door.h"
#include "rest/headers.h"

static bool never(struct slice reply)
{
    (void)reply;
    return false;
}

static void send_request(struct slice input)
{
    struct slice head = take_part(&input);
    char *line = take_line(&head);
    char *start = xasprintf("%s HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n"
                            "content-length: %zu\r\n",
                            line, input.size);
    struct buffer request = {0};
    buffer_append(&request, start, strlen(start));
    while (head.size > 0) {
        char *header = take_line(&head);
        buffer_append(&request, header, strlen(header));
        buffer_append(&request, "\r\n", 2);
        free(header);
    }
    buffer_append(&request, "\r\n", 2);
    buffer_append(&request, input.data, input.size);

    struct buffer reply = door_exchange(DOOR_HTTP, buffer_slice(&request), never);
    REQUIRE(reply.size > 12 && memcmp(reply.data, "HTTP/1.1 ", 9) == 0);
    if (memcmp(reply.data + 9, "500", 3) == 0)
        ck_abort_msg("%.*s", (int)min_u64(reply.size, 1000), (const char *)reply.data);
    buffer_clear(&reply);
    buffer_clear(&request);
    free(start);
    free(line);
}

static void read_header(struct slice input)
{
    uint64_t size = take_number(&input, 8), offset, length;
    char *value = copy_text(input);
    if (range_parse(value, size, &offset, &length) == RANGE_PART)
        REQUIRE(length > 0 && range_fits(offset, length, size));
    if (etag_list_has(value, "\"tag\"", ETAG_STRONG))
        REQUIRE(etag_list_has(value, "\"tag\"", ETAG_WEAK));
    int64_t micros;
    timestamp_parse(value, &micros);
    host_needs_no_dns(value);
    free(value);
}

void fuzz_one(struct slice input)
{
    uint64_t choice = take_number(&input, 1) % 3;
    if (choice == 0) {
        struct buffer reply = door_exchange(DOOR_HTTP, input, NULL);
        buffer_clear(&reply);
    } else if (choice == 1) {
        send_request(input);
    } else {
        read_header(input);
    }
}
