/* Views of bytes, little-endian numbers, and a buffer that grows. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Borrowed bytes. */
struct slice {
    const uint8_t *data;
    size_t size;
};

/* Without the terminator. */
static inline struct slice text_slice(const char *text)
{
    return (struct slice){(const uint8_t *)text, strlen(text)};
}

static inline bool slice_equals(struct slice a, struct slice b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline uint16_t load_le16(const uint8_t *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return le16toh(value);
}

static inline uint32_t load_le32(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return le32toh(value);
}

static inline uint64_t load_le64(const uint8_t *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return le64toh(value);
}

/* Owns `data`. All zeros is an empty buffer. Growth cannot fail, so callers bound what they add. */
struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
};

/* Holds until the buffer next grows. */
static inline struct slice buffer_slice(const struct buffer *buffer)
{
    return (struct slice){buffer->data, buffer->size};
}

/* Makes room for `size` more bytes, or fails: for a size that nothing has bounded. */
bool buffer_reserve(struct buffer *buffer, size_t size);
/* Adds `size` bytes for the caller to fill. The pointer holds until the buffer next grows. */
uint8_t *buffer_extend(struct buffer *buffer, size_t size);
void buffer_append(struct buffer *buffer, const void *data, size_t size);
/* Frees the bytes and leaves an empty buffer. */
void buffer_clear(struct buffer *buffer);
