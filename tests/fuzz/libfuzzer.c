/* Runs a target under libFuzzer. */
#include <sanitizer/lsan_interface.h>
#include <signal.h>

#include "input.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static volatile sig_atomic_t is_time_up;

static void finish_run(int number)
{
    (void)number;
    is_time_up = true;
}

/* libFuzzer's own limit is in wall time. This makes a soft RLIMIT_CPU end a run in good order. */
int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    (void)argc, (void)argv;
    signal(SIGXCPU, finish_run);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one((struct slice){data, size});
    if (is_time_up) {
        __lsan_do_leak_check();
        raise(SIGUSR1);
    }
    return 0;
}
