/* The small formats of gRPC over HTTP/2. Plain functions over bytes. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "base/bytes.h"

/* A flag for compression, and the message's length. */
enum { WIRE_PREFIX_SIZE = 5 };

uint32_t wire_message_length(const uint8_t *prefix);

/* Appends the message with its prefix. */
void wire_append_message(struct buffer *out, const ProtobufCMessage *message);
/* Appends the start of a message whose only field is `field`, of `size` bytes that the caller sends
 * next. `field` is below 16. */
void wire_append_bytes_head(struct buffer *out, uint8_t field, uint32_t size);

/* protobuf-c cuts a string short at a NUL, and would have us serve another request than was sent.
 * Returns the name of a string field that holds one, or NULL. `type` must not contain itself. */
const char *wire_field_with_nul(const ProtobufCMessageDescriptor *type, struct slice message);

/* A grpc-timeout header, in microseconds. */
bool wire_parse_timeout(const char *text, size_t length, uint64_t *timeout);

/* A grpc-message header. The caller frees it. */
char *wire_status_message(const char *message);
