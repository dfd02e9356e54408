/* Runs a target on the files that the arguments name, with no help from the compiler. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "input.h"

static void replay(const char *path)
{
    struct stat info;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) != 0)
        ck_abort_msg("cannot open %s", path);
    uint8_t *input = xmalloc((size_t)info.st_size);
    REQUIRE(read(fd, input, (size_t)info.st_size) == info.st_size);
    close(fd);
    fuzz_one((struct slice){input, (size_t)info.st_size});
    free(input);
}

int main(int argc, char **argv)
{
    enum { SECONDS_FOR_ONE = 60 };
    for (int i = 1; i < argc; i++) {
        /* So that the line above a failure names its input. */
        puts(argv[i]);
        fflush(stdout);
        alarm(SECONDS_FOR_ONE);
        replay(argv[i]);
    }
    return argc > 1 ? EXIT_SUCCESS : EXIT_FAILURE;
}
