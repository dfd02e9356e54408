/* Runs a target under libFuzzer, whose own limit is in wall time. This ends a run after
 * FUZZ_CPU_SECONDS of CPU time, so that a busy machine fuzzes as much as an idle one. */
#include <sanitizer/lsan_interface.h>
#include <signal.h>
#include <time.h>

#include "input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_time_up(void)
{
    const char *limit = getenv("FUZZ_CPU_SECONDS");
    return limit != NULL && clock() / CLOCKS_PER_SEC >= strtol(limit, NULL, 10);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint64_t runs;
    fuzz_one((struct slice){data, size});
    if (++runs % 256 == 0 && is_time_up()) {
        if (fuzz_end_threads != NULL)
            fuzz_end_threads();
        __lsan_do_leak_check();
        raise(SIGUSR1); /* libFuzzer prints its figures and exits */
    }
    return 0;
}
