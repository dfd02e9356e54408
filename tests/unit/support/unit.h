/* What every unit test program shares. Each *_test.c is a program of its own. */
#pragma once

#include <check.h>
#include <stddef.h>
#include <stdint.h>

#include "base/util.h"

/* Runs the tests, each in a process of its own, and returns the exit status. */
int unit_run(const char *name, const TTest *const *tests, size_t count);

#define UNIT_MAIN(name, ...)                                                                       \
    int main(void)                                                                                 \
    {                                                                                              \
        const TTest *const tests[] = {__VA_ARGS__};                                                \
        return unit_run(name, tests, COUNT_OF(tests));                                             \
    }

/* Like ck_assert(), which makes a system call each time: use this one inside long loops. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("%s", #condition);                                                        \
    } while (0)

/* Seeded random numbers for property tests. `*state` starts as the seed. */
uint64_t random_next(uint64_t *state);
/* In [0, bound). */
uint64_t random_below(uint64_t *state, uint64_t bound);

/* A new, empty directory, removed when the test program ends. The caller frees the name. */
char *unit_directory(void);
