/* What the parts of the IPC reader share. For arrow/read/ only. */
#pragma once

#include "arrow/flat_reader.h"
#include "arrow/ipc_format.h"
#include "arrow/read/reader.h"

/* An expression that is false, like FAIL(). */
#define MALFORMED(status, ...)                                                                     \
    FAIL((status), STATUS_INVALID_ARGUMENT, "malformed Arrow stream: " __VA_ARGS__)

/* A view holds a size, and then a value this short, or its first bytes and where it is. */
enum { VIEW_SIZE = 16, VIEW_INLINE_SIZE = 12 };

/* A buffer of the current message, decompressed. */
struct extent {
    uint64_t position; /* in the body's memory or in its spool */
    uint64_t size;
    bool is_spooled;
};

/* A field of the schema, and its array in the current message. Owns its type, children and
 * dictionary. Each extent is known to be large enough for `length` elements. */
struct node {
    const char *name;              /* borrowed from the schema */
    const struct arrow_type *type; /* as it comes out */
    const struct arrow_type *sent; /* the same without located values; borrowed from the schema */
    bool is_view;
    bool is_located;
    struct node *children; /* one for each of `sent`; a dictionary's is in messages of its own */
    size_t child_count;

    int64_t dictionary_id;
    struct arrow_array *dictionary; /* its values, without nulls; NULL until they are sent */
    uint8_t *dictionary_validity;   /* which were not null; NULL if all */

    uint64_t length;
    struct extent validity; /* empty without nulls */
    struct extent offsets;  /* or the views of text and binary */
    struct extent values;   /* or the sizes of list views */
    const struct extent *view_data;
    uint64_t view_data_count;
};

/* input.c */

struct input {
    struct ipc_source source;
    struct slice rest; /* of what the source last gave */
};

/* Consumes from 1 to `most` bytes, which hold until the next call. The stream's end is a failure.
 */
bool input_some(struct input *input, uint64_t most, struct slice *bytes, struct status *status);
/* `into` may be NULL. */
bool input_take(struct input *input, void *into, uint64_t size, struct status *status);
bool input_may_continue(const struct input *input, struct status *status);
/* Fails unless the source has ended. */
bool input_expect_end(struct input *input, struct status *status);

/* The buffers of the current message. */
struct body {
    uint64_t memory_limit;
    struct buffer memory;
    struct spool spool;
    struct extent *extents;
    size_t extent_count;
    struct LZ4F_dctx_s *lz4;
    struct ZSTD_DCtx_s *zstd;
    uint8_t *scratch;
};

/* Consumes a body of `size` bytes in place of the last. `buffers` are a batch's pairs for them. */
bool body_receive(struct body *body, struct input *input, uint64_t size, struct slice buffers,
                  enum ipc_codec codec, struct status *status);
/* The range must lie inside the extent. */
bool body_read(const struct body *body, const struct extent *extent, uint64_t offset, void *into,
               size_t size, struct status *status);
void body_clear(struct body *body);

/* schema.c */

/* Fills in `schema` and `root`, which the caller clears even after a failure. */
bool schema_parse(struct flat_reader *flat, uint64_t table, const struct ipc_limits *limits,
                  struct arrow_field *schema, struct node *root, struct status *status);
void node_clear(struct node *node);

/* measure.c */

/* Where the values or the items of a range of elements are. */
struct bounds {
    uint64_t start;
    uint64_t end;
};

/* For an array with offsets, and `count` above 0. Text and binary are checked against the values.
 */
bool node_bounds(const struct body *body, const struct node *node, uint64_t first, uint64_t count,
                 struct bounds *bounds, struct status *status);

/* One element of an array of views. */
struct view {
    const struct extent *extent; /* NULL for a list */
    struct bounds bounds;        /* in that, or among the child's elements; empty for a null */
    bool is_null;
};

enum { VIEWS_AT_ONCE = 64 };

/* Reads and checks at most VIEWS_AT_ONCE. */
bool node_views(const struct body *body, const struct node *node, uint64_t first, size_t count,
                struct view *views, struct status *status);

struct gauge {
    uint64_t size;
    uint64_t most;      /* at most 1 GiB; measuring may stop once `size` is over it */
    uint64_t allowance; /* of located bytes that are in memory but do not count */
};

/* Adds the memory that a range of elements needs. */
bool node_measure(const struct body *body, const struct node *node, uint64_t first, uint64_t count,
                  struct gauge *gauge, struct status *status);

/* slice.c */

/* Returns a reference to a range that node_measure() has found to be within its bound. */
struct arrow_array *node_slice(const struct body *body, const struct node *node, uint64_t first,
                               size_t count, struct status *status);
