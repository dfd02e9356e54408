/* The files of one writer: a data file at a time, and its sidecars. For the writer's thread, which
 * these calls block. After a failure it can only be freed. */
#pragma once

#include "table/write/layout.h"
#include "table/write/seen.h"
#include "table/write/sources.h"

struct new_files;

/* Borrows all that it is given. The names of the files start with the id and the part. Of the
 * options' memory, a quarter is for repeats and a quarter for the pages that are being filled. */
struct new_files *new_files_new(const struct table_target *target,
                                const struct table_writer_options *options, struct sources *sources,
                                struct transfer *transfer);
/* NULL is allowed. */
void new_files_free(struct new_files *files);

/* These two begin a fragment if none is open. A blob is not empty, and `*is_shared` says whether an
 * earlier copy serves. */
bool new_files_add_blob(struct new_files *files, const struct blob_layout *layout,
                        const struct input_blob *blob, int spool, struct stored_blob *stored,
                        bool *is_shared, struct status *status);
bool new_files_add_rows(struct new_files *files, const struct arrow_array *descriptors,
                        struct status *status);

/* Of the open fragment's data file, with the values that wait for a page; 0 if there is none. */
uint64_t new_files_data_size(const struct new_files *files);

/* False if the open fragment has to end before these rows, whose blobs may be in any form. */
bool new_files_has_room(const struct new_files *files, const struct arrow_array *batch);

/* Makes the open fragment, if there is one, durable. */
bool new_files_end_fragment(struct new_files *files, struct status *status);
/* Those that have ended. Borrowed. */
const struct lance_new_fragment *new_files_fragments(const struct new_files *files, size_t *count);
