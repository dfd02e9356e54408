/* Which locations blobd may read. Never changes once built, so any thread may ask. */
#pragma once

#include "store/storage.h"

struct access;

struct access *access_new(const struct storage_options *options, struct status *status);
void access_free(struct access *access);

/* Judges the text of a location. Does no I/O. */
bool access_check(const struct access *access, const char *location, struct status *status);

/* Opens a local path that passed access_check(), after making sure that its links do not lead
 * anywhere else. Returns a descriptor, or -1. Blocks. */
int access_open(const struct access *access, const char *path, int flags, struct status *status);
