/* A byte of options, then what a gRPC client sends. With RAW_FRAMES that is HTTP/2 after the
 * preface. Otherwise it is a part with header lines and then one call's message, which the target
 * frames. Each such call has to be answered. */
#include <nghttp2/nghttp2.h>

#include "door.h"
#include "lance/checked.h"

enum { RAW_FRAMES = 1, OWN_PREFIX = 2, SMALL_FRAMES = 4 };
enum { FRAME_HEAD_SIZE = 9, MOST_PAYLOAD = 16384, MOST_HEADER = 126 };

static void put_number(struct buffer *out, uint64_t value, size_t width)
{
    uint64_t bytes = htobe64(value);
    buffer_append(out, (const uint8_t *)&bytes + sizeof bytes - width, width);
}

static void put_frame(struct buffer *out, uint8_t type, uint8_t flags, uint32_t stream,
                      struct slice payload)
{
    put_number(out, payload.size, 3);
    put_number(out, type, 1);
    put_number(out, flags, 1);
    put_number(out, stream, 4);
    buffer_append(out, payload.data, payload.size);
}

/* An HPACK string whose length fits in one byte. */
static void put_string(struct buffer *out, const char *text)
{
    size_t length = strnlen(text, MOST_HEADER);
    put_number(out, length, 1);
    buffer_append(out, text, length);
}

static void put_header(struct buffer *out, const char *name, const char *value)
{
    put_number(out, 0, 1);
    put_string(out, name);
    put_string(out, value);
}

/* The path, and then a name and a value on a line each. */
static void put_headers(struct buffer *out, struct slice lines)
{
    struct buffer block = {0};
    char *path = take_line(&lines);
    put_header(&block, ":method", "POST");
    put_header(&block, ":scheme", "http");
    put_header(&block, ":authority", "localhost");
    put_header(&block, ":path", path);
    put_header(&block, "content-type", "application/grpc");
    for (int i = 0; i < 8 && lines.size > 0; i++) {
        char *name = take_line(&lines), *value = take_line(&lines);
        put_header(&block, name, value);
        free(name);
        free(value);
    }
    put_frame(out, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, 1, buffer_slice(&block));
    buffer_clear(&block);
    free(path);
}

static void put_call(struct buffer *out, uint64_t options, struct slice input)
{
    put_frame(out, NGHTTP2_WINDOW_UPDATE, 0, 0, text_slice("\x10\x10\x10\x10"));
    put_headers(out, take_part(&input));
    if ((options & OWN_PREFIX) == 0) {
        struct buffer prefix = {0};
        put_number(&prefix, input.size, 5);
        put_frame(out, NGHTTP2_DATA, 0, 1, buffer_slice(&prefix));
        buffer_clear(&prefix);
    }
    size_t step = options & SMALL_FRAMES ? 3 : MOST_PAYLOAD;
    for (struct slice part; slice_take(&input, step, &part); step = min_u64(2 * step, MOST_PAYLOAD))
        put_frame(out, NGHTTP2_DATA, 0, 1, part);
    put_frame(out, NGHTTP2_DATA, NGHTTP2_FLAG_END_STREAM, 1, input);
}

/* A watch on health never ends, so a message of its size also counts as an answer. */
static bool has_answer(struct slice reply)
{
    enum { HEALTH_SIZE = 7 };
    for (struct slice head, payload; slice_take(&reply, FRAME_HEAD_SIZE, &head);) {
        uint8_t type = head.data[3], flags = head.data[4];
        if (!slice_take(&reply, be32toh(load_le32(head.data)) >> 8, &payload))
            break;
        if (type == NGHTTP2_RST_STREAM || type == NGHTTP2_GOAWAY ||
            (type == NGHTTP2_HEADERS && (flags & NGHTTP2_FLAG_END_STREAM) != 0) ||
            (type == NGHTTP2_DATA && payload.size == HEALTH_SIZE))
            return true;
    }
    return false;
}

void fuzz_one(struct slice input)
{
    static const uint8_t LARGE_WINDOW[] = {0, NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, 16, 0, 0, 0};
    uint64_t options = take_number(&input, 1);
    bool is_raw = options & RAW_FRAMES;
    struct buffer request = {0};
    buffer_append(&request, NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN);
    put_frame(&request, NGHTTP2_SETTINGS, 0, 0, (struct slice){LARGE_WINDOW, sizeof LARGE_WINDOW});
    if (is_raw)
        buffer_append(&request, input.data, input.size);
    else
        put_call(&request, options, input);
    struct buffer reply =
        door_exchange(DOOR_GRPC, buffer_slice(&request), is_raw ? NULL : has_answer);
    REQUIRE(is_raw || reply.size > DOOR_MOST_REPLY || has_answer(buffer_slice(&reply)));
    buffer_clear(&reply);
    buffer_clear(&request);
}
