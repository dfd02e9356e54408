/* Reads an Arrow IPC stream that nobody has vouched for, in bounded memory.
 *
 * A record batch has its columns one after the other, so none of its rows is whole before all of it
 * has arrived. Each is therefore decompressed as it comes, into memory while that lasts and into a
 * spool after that, and is then handed out in slices. Views come out as their plain forms.
 *
 * One thread at a time. Calls block as the source and the spool do. After a failure a reader can
 * only be freed. */
#pragma once

#include "arrow/array.h"
#include "base/spool.h"

struct ipc_reader;

struct ipc_source {
    /* Sets `*bytes` to the stream's next bytes, which hold until the next call; to none at its end.
     */
    bool (*next)(void *context, struct slice *bytes, struct status *status);
    void *context;
    /* May be NULL. Asked during the work that a few bytes can cause, and ends it by failing. */
    bool (*may_continue)(void *context, struct status *status);
};

/* In bytes, and each at most 1 GiB. */
struct ipc_limits {
    uint64_t memory; /* of one batch that stays out of the spool */
    uint64_t slice;  /* that a slice of more than one row has */
    /* The most that has to be in memory in one piece: a row, the schema, or all dictionaries. */
    uint64_t piece;
    const char *piece_setting; /* that limit's name, for messages */
};

/* Reads the schema. Copies the source and the limits, and borrows the space. */
struct ipc_reader *ipc_reader_open(const struct ipc_source *source, const struct ipc_limits *limits,
                                   struct spool_space *space, struct status *status);
/* NULL is allowed. */
void ipc_reader_free(struct ipc_reader *reader);

/* Borrowed from the reader. */
const struct arrow_field *ipc_reader_schema(const struct ipc_reader *reader);

/* The children of the struct that stands for a located value, and is null where that is. */
enum {
    LOCATED_DATA,     /* large binary; null if the bytes are in the spool */
    LOCATED_POSITION, /* uint64: where in the spool, and null if they are not */
    LOCATED_SIZE,     /* uint64, likewise */
};

/* Before the first slice. Has the values of binary fields located rather than loaded, which lifts
 * the limit on their size. `fields` point into the reader's schema, in depth-first order. */
void ipc_reader_locate(struct ipc_reader *reader, const struct arrow_field *const *fields,
                       size_t count);

/* Sets `*slice` to a reference to a batch of one row or more, or to NULL once both the end marker
 * and the end of the source have been read. */
bool ipc_reader_next(struct ipc_reader *reader, struct arrow_array **slice, struct status *status);
/* The file that the last slice's located values are in, until the next call; or -1. */
int ipc_reader_spool(const struct ipc_reader *reader);
