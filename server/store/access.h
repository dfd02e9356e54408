/* Which locations blobd may read and write. Never changes once built, so any thread may ask. */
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
/* The same, and on success says where the links led. The caller frees that. */
int access_open_followed(const struct access *access, const char *path, int flags, char **followed,
                         struct status *status);

/* Judges the text of a location that is to be made or removed. A root itself is neither. */
bool access_check_write(const struct access *access, const char *location, struct status *status);

/* Opens a local directory to change its entry `name`, after making sure that its
 * links lead nowhere else. With `create`, makes it and those above it. Returns a descriptor, or -1.
 * Blocks. */
int access_open_to_write(const struct access *access, const char *directory, const char *name,
                         bool create, struct status *status);

/* Makes the entries of `directory`, and the way to it from its root, durable. Blocks. */
bool access_sync(const struct access *access, const char *directory, struct status *status);
