#include "common.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

/* No struct will grow this large: such a size was never set. */
enum { MAX_STRUCT_SIZE = 4096 };

const char *blobd_version(void)
{
    return BLOBD_VERSION;
}

const char *blobd_code_name(blobd_code code)
{
    static const char *const names[] = {
        "OK",
        "CANCELLED",
        "UNKNOWN",
        "INVALID_ARGUMENT",
        "DEADLINE_EXCEEDED",
        "NOT_FOUND",
        "ALREADY_EXISTS",
        "PERMISSION_DENIED",
        "RESOURCE_EXHAUSTED",
        "FAILED_PRECONDITION",
        "ABORTED",
        "OUT_OF_RANGE",
        "UNIMPLEMENTED",
        "INTERNAL",
        "UNAVAILABLE",
        "DATA_LOSS",
        "UNAUTHENTICATED",
    };
    return names[(unsigned)code <= BLOBD_UNAUTHENTICATED ? code : BLOBD_UNKNOWN];
}

uint64_t time_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 * ONE_MS + (uint64_t)now.tv_nsec / 1000;
}

uint64_t time_after(uint64_t time, uint64_t milliseconds)
{
    return milliseconds > (NEVER - time) / ONE_MS ? NEVER : time + milliseconds * ONE_MS;
}

void error_set(blobd_error *error, blobd_code code, const char *format, ...)
{
    if (error == NULL)
        return;
    error->code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

blobd_code error_code_of(uint64_t number)
{
    return number == BLOBD_OK || number > BLOBD_UNAUTHENTICATED ? BLOBD_UNKNOWN
                                                                : (blobd_code)number;
}

bool struct_import(void *ours, size_t our_size, const void *theirs, const char *name,
                   blobd_error *error)
{
    if (theirs == NULL)
        return BAD_ARGUMENT(error, "the %s is NULL", name);
    size_t their_size = *(const size_t *)theirs;
    if (their_size <= sizeof their_size || their_size > MAX_STRUCT_SIZE)
        return BAD_ARGUMENT(error, "set struct_size to sizeof(%s)", name);
    for (size_t i = our_size; i < their_size; i++) {
        if (((const uint8_t *)theirs)[i] != 0)
            return REFUSE(error, BLOBD_UNIMPLEMENTED,
                          "the %s sets a field that libblobd " BLOBD_VERSION " does not have",
                          name);
    }
    memset(ours, 0, our_size);
    memcpy(ours, theirs, smaller(our_size, their_size));
    return true;
}
