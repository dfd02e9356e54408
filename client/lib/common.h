/* What the library's files share: errors, the clock, and callers' structs of any age. */
#pragma once

#include "blobd.h"

/* Times are microseconds on the monotonic clock. */
#define ONE_MS UINT64_C(1000)
#define NEVER UINT64_MAX

uint64_t time_now(void);
/* `milliseconds` after `time`, or NEVER if that overflows. */
uint64_t time_after(uint64_t time, uint64_t milliseconds);

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* `error` may be NULL. The arguments must not point into it. */
__attribute__((format(printf, 3, 4))) void error_set(blobd_error *error, blobd_code code,
                                                     const char *format, ...);

/* error_set() as expressions that are false. */
#define REFUSE(error, ...) (error_set((error), __VA_ARGS__), false)
#define BAD_ARGUMENT(error, ...) REFUSE(error, BLOBD_INVALID_ARGUMENT, __VA_ARGS__)
#define BAD_REPLY(error, ...) REFUSE(error, BLOBD_INTERNAL, "malformed reply: " __VA_ARGS__)
#define NO_MEMORY(error) REFUSE(error, BLOBD_RESOURCE_EXHAUSTED, "out of memory")

/* The code for a failure that the server reported as `number`. Never BLOBD_OK. */
blobd_code error_code_of(uint64_t number);

/* Whether the server may have carried out a request whose call failed so. */
static inline bool error_leaves_doubt(const blobd_error *error)
{
    return error->code == BLOBD_UNAVAILABLE || error->code == BLOBD_DEADLINE_EXCEEDED ||
           error->code == BLOBD_CANCELLED;
}

/* Copies a caller's struct that starts with its own size. Fields that the caller's header lacked
 * become zero. Fields that this library lacks must be zero, since it cannot honour them. */
bool struct_import(void *ours, size_t our_size, const void *theirs, const char *name,
                   blobd_error *error);
