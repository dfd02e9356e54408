/* The numbers of Arrow's Message.fbs and Schema.fbs. */
#pragma once

#include <stdint.h>

/* What every message starts with, before the size of its FlatBuffer. A size of 0 ends the stream.
 */
#define IPC_CONTINUATION UINT32_MAX
/* In a compressed batch a buffer starts with its plain size, or with this. */
#define IPC_NOT_COMPRESSED UINT64_MAX

enum { IPC_METADATA_V4 = 3, IPC_METADATA_V5 = 4 };
enum ipc_message_kind { IPC_SCHEMA = 1, IPC_DICTIONARY = 2, IPC_BATCH = 3 };
enum ipc_codec { IPC_UNCOMPRESSED = -1, IPC_LZ4_FRAME = 0, IPC_ZSTD = 1 };

/* An array's length and null count, or a buffer's offset and size. */
enum { IPC_PAIR_SIZE = 16 };

/* The fields of the tables. */
enum { IPC_MESSAGE_VERSION, IPC_MESSAGE_KIND, IPC_MESSAGE_HEADER, IPC_MESSAGE_BODY_SIZE };
enum {
    IPC_BATCH_ROWS,
    IPC_BATCH_NODES,
    IPC_BATCH_BUFFERS,
    IPC_BATCH_COMPRESSION,
    IPC_BATCH_COUNTS
};
enum { IPC_COMPRESSION_CODEC, IPC_COMPRESSION_METHOD };
enum { IPC_DICTIONARY_ID, IPC_DICTIONARY_BATCH, IPC_DICTIONARY_IS_DELTA };

/* The Type union. */
enum ipc_type_tag {
    IPC_NULL = 1,
    IPC_INT,
    IPC_FLOAT,
    IPC_BINARY,
    IPC_UTF8,
    IPC_BOOL,
    IPC_DECIMAL,
    IPC_DATE,
    IPC_TIME,
    IPC_TIMESTAMP,
    IPC_INTERVAL,
    IPC_LIST,
    IPC_STRUCT,
    IPC_UNION,
    IPC_FIXED_BINARY,
    IPC_FIXED_LIST,
    IPC_MAP,
    IPC_DURATION,
    IPC_LARGE_BINARY,
    IPC_LARGE_UTF8,
    IPC_LARGE_LIST,
    IPC_RUN_END_ENCODED,
    IPC_BINARY_VIEW,
    IPC_UTF8_VIEW,
    IPC_LIST_VIEW,
    IPC_LARGE_LIST_VIEW,
};
