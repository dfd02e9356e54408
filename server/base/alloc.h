/* Allocation that cannot fail, for sizes that our own code chose or has already bounded.
 * A size that a client or a file chose goes to malloc(), and its failure is an error. */
#pragma once

#include <stddef.h>

__attribute__((malloc, returns_nonnull)) void *xmalloc(size_t size);
__attribute__((malloc, returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *array, size_t count, size_t size);
__attribute__((malloc, returns_nonnull)) char *xstrdup(const char *text);
__attribute__((malloc, returns_nonnull)) char *xstrndup(const char *text, size_t length);
__attribute__((malloc, returns_nonnull, format(printf, 1, 2))) char *xasprintf(const char *format,
                                                                               ...);

/* Returns `array`, or a larger one in its place, with room for element number `count`. */
__attribute__((returns_nonnull)) void *xgrow(void *array, size_t count, size_t *capacity,
                                             size_t size);

/* Returns what a library has just allocated, unless that is NULL. */
__attribute__((returns_nonnull)) void *or_abort(void *memory);

/* A zeroed object of `type`. */
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
