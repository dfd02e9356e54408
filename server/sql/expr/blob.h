/* Blobs as the values of a statement, which are handles (table/blob_handle.h). */
#pragma once

#include "sql/expr/value.h"
#include "table/blob_handle.h"

enum { REMEMBERED_SIZES = 256 };

/* How the blob functions of one statement reach storage. Set the public fields, as in struct
 * query_options, and leave the rest zeros. */
struct blob_access {
    struct catalog *catalog;
    bool (*may_ingest)(void *context, const char *location, struct status *status);
    void *context;

    struct blob_locator _locator;
    /* Of whole objects, since the rows of a join or an UNNEST ask about the same ones again. */
    struct remembered_size {
        char *location;
        uint64_t size;
    } _sizes[REMEMBERED_SIZES];
};

void blob_access_clear(struct blob_access *access);

/* Makes `*out` a blob that borrows from `arena`, and from what the handle's tail does. */
bool blob_value(const struct blob_handle *handle, struct sql_arena *arena, struct value *out,
                struct status *status);
