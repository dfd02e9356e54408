/* Fits rows to a table's schema, without loss or not at all. Any thread; does not block. */
#pragma once

#include "arrow/array.h"
#include "base/status.h"

struct conformer;

/* Both schemas are in the input shape (table/blob_reference.h), and binary values fit a blob too.
 * Column i of `from` goes to the column of `to` called names[i], or to column i if `names` is NULL.
 * Columns that get nothing are null. A type that cannot fit, or a missing column that may not be
 * null, is refused by name. Keeps no pointer to its arguments. */
struct conformer *conformer_new(const struct arrow_field *from, const char *const *names,
                                const struct arrow_field *to, struct status *status);
/* NULL is allowed. */
void conformer_free(struct conformer *conformer);

/* Returns a reference to a batch of the target's type. A value that would change, or a null where
 * none may be, fails with the column's name. */
struct arrow_array *conformer_apply(const struct conformer *conformer,
                                    const struct arrow_array *batch, struct status *status);
