/* A private mapping of a file shows the file's later changes, but only in pages that this process
 * has not written to. Locking a page, as mlockall() does, counts as a write. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Undoes every write to the pages from `mapping` on, or is false. It is quick if there were none.
 * `*faults` is for this function to keep between its calls, and starts as 0. */
bool private_pages_revert(void *mapping, size_t size, uint64_t *faults);
