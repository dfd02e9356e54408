/* Making and removing objects. Locations are judged as for reading. Everything here blocks, and
 * whatever is reported as written survives a power cut, the directories above it included. */
#pragma once

#include "base/bytes.h"
#include "store/storage.h"

enum put_outcome {
    PUT_DONE,
    PUT_EXISTS,  /* The name is taken, perhaps by this very call, if a reply was lost. */
    PUT_FAILED,  /* The object was not made, and will not be. */
    PUT_UNKNOWN, /* It may have been, or may yet be. */
};

/* Makes the whole object appear at once, unless one of that name exists. Sets `status` with the last
 * two outcomes. */
enum put_outcome storage_put_new(struct storage *storage, const char *location,
                                 struct slice content, struct status *status);
/* Makes the whole object appear at once, in place of any other. */
bool storage_put(struct storage *storage, const char *location, struct slice content,
                 struct status *status);

/* What is not there counts as removed. Neither follows a link. */
bool storage_remove(struct storage *storage, const char *location, struct status *status);
bool storage_remove_tree(struct storage *storage, const char *directory, struct status *status);
