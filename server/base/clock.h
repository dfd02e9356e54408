/* Time, in microseconds. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MILLISECOND UINT64_C(1000)
#define SECOND (1000 * MILLISECOND)

static inline uint64_t clock_read(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000;
}

/* Since an arbitrary moment. Never goes back. */
static inline uint64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* Since 1970 UTC. */
static inline uint64_t clock_of_day(void)
{
    return clock_read(CLOCK_REALTIME);
}

/* How long this thread has run. */
static inline uint64_t clock_of_thread(void)
{
    return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static inline struct timespec clock_timespec(uint64_t time)
{
    return (struct timespec){(time_t)(time / SECOND), (long)(time % SECOND * 1000)};
}
