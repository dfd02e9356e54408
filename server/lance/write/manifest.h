/* Makes the next manifest from the last one and a transaction. Whatever the transaction does not
 * touch is copied byte for byte, so fields that blobd does not know are kept. */
#pragma once

#include "lance/write/transaction.h"

/* Fails with the name of a feature that a commit of this operation would not uphold. */
bool lance_manifest_check_writable(const struct lance_manifest *manifest,
                                   enum lance_operation operation, struct status *status);

/* Borrows everything. */
struct lance_commit {
    /* The version to build on, as a file and parsed. All zeros for a new table. */
    struct slice previous_file;
    const struct lance_manifest *previous;
    const struct lance_transaction *transaction; /* an append, an overwrite or a delete */
    const char *transaction_file;
    const char *file_version; /* for an overwrite */
    uint64_t time_micros;     /* since 1970 */
};

/* Fills the empty buffer `out`, which the caller clears in any case. */
bool lance_put_manifest(struct buffer *out, const struct lance_commit *commit,
                        struct status *status);
