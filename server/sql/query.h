/* A query, from SQL text or from the parts of a LanceDB request to record batches.
 *
 * Preparing and pulling block, so they are for workers: any worker, but one at a time. Nothing runs
 * between two calls, so a slow reader holds memory but no thread. After a failure a query can only
 * be freed. */
#pragma once

#include "arrow/array.h"
#include "base/status.h"
#include "table/catalog.h"

/* 0 stands for the default in each. The last two cannot be raised above theirs. */
struct query_limits {
    uint64_t time;     /* microseconds spent inside this header's calls; the default is no limit */
    uint64_t memory;   /* bytes, for the parse tree, the plan and every operator; 1 GiB */
    uint64_t spill;    /* bytes on disk at one time; the default is no limit */
    uint64_t sql_size; /* bytes in a statement, a filter or an expression; 16 MiB */
    uint32_t depth;    /* of nested expressions and subqueries; 200 */
};

struct query_options {
    struct query_limits limits;
    /* Must exist. Files in it have no name, so they end with the process. */
    const char *spill_directory;
    /* The most in one batch; 0 is a default. The bytes are a target, as for a scan. */
    size_t batch_rows;
    size_t batch_bytes;
    /* The only way from SQL text to a table, so the place to decide who may read what. Called
     * inside query_prepare_sql(), once for each distinct name. `ref->database` is "" unless the
     * text names one; branch and token are empty. Returns a reference, which the query adopts. */
    struct snapshot *(*open_table)(void *context, const struct table_ref *ref,
                                   struct status *status);
    void *context;
};

struct query;

/* Copies the options; the directory's name is borrowed until query_free(). Does not block. */
struct query *query_new(const struct query_options *options);
/* Once no other call is running. NULL is allowed. Closes spill files, so it may block briefly. */
void query_free(struct query *query);

/* Any thread, at any time before query_free(). The call that is running, or else the next one, soon
 * fails with STATUS_CANCELLED. */
void query_cancel(struct query *query);

/* A query is prepared once, by one of the next two calls. Neither reads a row, and neither keeps a
 * pointer to its arguments. A mistake in the text is STATUS_INVALID_ARGUMENT, and a form that blobd
 * lacks is STATUS_UNIMPLEMENTED. */

/* One SELECT, VALUES or WITH statement, in DataFusion's dialect. `sql` need not be terminated. */
bool query_prepare_sql(struct query *query, const char *sql, size_t size, struct status *status);

struct query_column {
    const char *name;
    /* NULL if `name` is itself a column, a dotted path, `_rowid`, `_rowaddr` or `_rowoffset`. */
    const char *expression;
};

struct query_order {
    const char *column; /* a name or a dotted path in the table */
    bool descending;
    bool nulls_first;
};

#define QUERY_NO_LIMIT UINT64_MAX

/* Expressions and the filter are in Lance's dialect. */
struct table_query {
    bool all_columns; /* in place of `columns`, which may be empty */
    const struct query_column *columns;
    size_t column_count;
    bool with_row_id;   /* appends `_rowid`, unless it is among the columns */
    const char *filter; /* NULL for every row */
    const struct query_order *order;
    size_t order_count;
    uint64_t offset;
    uint64_t limit;
};

/* References the snapshot. */
bool query_prepare_table(struct query *query, struct snapshot *snapshot,
                         const struct table_query *request, struct status *status);

/* The rest is for a prepared query. */

/* Borrowed until query_free(). A blob column holds descriptors, as in a scan. */
const struct arrow_field *query_schema(const struct query *query);

/* Sets `*batch` to a reference to the next rows, at least one, or to NULL at the end. A batch may
 * outlive its query. */
bool query_next(struct query *query, struct arrow_array **batch, struct status *status);

/* In place of query_next(): how many rows there are. To count under a filter, prepare a table query
 * without columns. Without a filter either, no data file is read. */
bool query_count(struct query *query, uint64_t *rows, struct status *status);
