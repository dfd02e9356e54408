/* The store for local disk. For store/ only. */
#pragma once

#include "store/access.h"
#include "store/backend.h"

/* `access` and `workers` are borrowed. */
struct store *local_store_new(const struct access *access, struct workers *workers,
                              size_t max_open_files);
/* Once every object has been released. Drains the workers. */
void local_store_free(struct store *store);
void local_store_tidy(struct store *store);
