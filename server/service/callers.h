/* The daemon's callers, and the places that their rights are about. */
#pragma once

#include "service/caller.h"

struct callers_options {
    const struct database *databases;
    size_t database_count;
    const char *const *allowed_prefixes;
    size_t allowed_prefix_count;
};

struct callers *callers_new(const struct callers_options *options);
/* Once every caller has been released. */
void callers_free(struct callers *callers);
