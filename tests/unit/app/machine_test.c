#include "app/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/unit.h"

static void write_file(const char *name, const char *text)
{
    char path[128];
    for (const char *slash = name; (slash = strchr(slash + 1, '/')) != NULL;) {
        snprintf(path, sizeof path, "%.*s", (int)(slash - name), name);
        mkdir(path, 0700);
    }
    FILE *file = fopen(name, "we");
    REQUIRE(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

START_TEST(the_limit_is_the_lowest_of_the_group_and_those_above_it)
{
    char *directory = unit_directory();
    ck_assert_int_eq(chdir(directory), 0);
    write_file("pod/memory.max", "5000\n");
    write_file("pod/free/memory.max", "max\n");
    write_file("pod/small/memory.max", "4000\n");
    write_file("memory/memory.limit_in_bytes", "9000\n");
    write_file("memory/slice/unit/memory.limit_in_bytes", "3000\n");
    static const struct {
        const char *membership;
        uint64_t limit;
    } cases[] = {
        {"0::/\n", UINT64_MAX},
        {"0::/pod/free\n", 5000},
        {"0::/pod/small\n", 4000},
        {"5:cpu,cpuacct:/pod\n4:memory:/slice/unit\n0::/\n", 3000},
        {"4:memory:/docker/not-mounted-here\n", 9000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file("membership", cases[i].membership);
        ck_assert_uint_eq(machine_memory_limit_in("membership", directory), cases[i].limit);
    }
    ck_assert_uint_eq(machine_memory_limit_in("missing", directory), UINT64_MAX);
    free(directory);
}
END_TEST

UNIT_MAIN("machine", the_limit_is_the_lowest_of_the_group_and_those_above_it)
