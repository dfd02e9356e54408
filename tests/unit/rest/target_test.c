#include "rest/target.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "support/mutate.h"
#include "support/unit.h"

START_TEST(decodes_each_part_on_its_own)
{
    char text[] = "//v1/a%2Fb+c/%C3%A9/?x=1+2%263&&flag&e=a=b";
    struct target target;
    struct status status;
    ck_assert(target_parse(text, &target, &status));
    ck_assert_uint_eq(target.segment_count, 3);
    ck_assert_str_eq(target.segments[1], "a/b+c");
    ck_assert_str_eq(target.segments[2], "é");
    ck_assert_uint_eq(target.parameter_count, 3);
    ck_assert_str_eq(target.parameters[0].value, "1 2&3");
    ck_assert_str_eq(target.parameters[1].name, "flag");
    ck_assert_str_eq(target.parameters[1].value, "");
    ck_assert_str_eq(target.parameters[2].value, "a=b");
}
END_TEST

START_TEST(refuses_what_is_malformed)
{
    static const char *const texts[] = {
        "",
        "*",
        "v1/table",
        "/%",
        "/%4",
        "/%zz",
        "/a%00b",
        "/?a=%",
        "/?%00=1",
        "/1/2/3/4/5/6/7/8/9/10/11/12/13/14/15/16/17",
        "/?a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a&a"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        char *text = xstrdup(texts[i]);
        struct target target;
        struct status status;
        ck_assert_msg(!target_parse(text, &target, &status), "%s", texts[i]);
        ck_assert_int_eq(status.code, STATUS_INVALID_ARGUMENT);
        free(text);
    }
}
END_TEST

START_TEST(matches_whole_paths)
{
    char text[] = "/v1/table/t/blob";
    const char *captures[TARGET_MAX_CAPTURES] = {NULL};
    struct target target;
    struct status status;
    ck_assert(target_parse(text, &target, &status));
    static const char *const others[] = {"v1/*/*", "v1/table/*/blob/*", "v1/tab/*/blob",
                                         "v1/tables/*/blob", ""};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        ck_assert_msg(!target_matches(&target, others[i], captures), "%s", others[i]);
    ck_assert_ptr_null(captures[0]);
    ck_assert(target_matches(&target, "v1/table/*/blob", captures));
    ck_assert_str_eq(captures[0], "t");
}
END_TEST

static void check_target(char *text)
{
    const char *end = text + strlen(text);
    const char *captures[TARGET_MAX_CAPTURES];
    struct target target;
    struct status status;
    if (!target_parse(text, &target, &status))
        return;
    for (size_t i = 0; i < target.segment_count; i++)
        REQUIRE(target.segments[i] > text && target.segments[i] < end && *target.segments[i] != 0);
    REQUIRE(!target_matches(&target, "v1/table/*/blob/*/*/bytes", captures) ||
            target.segment_count == 7);
}

START_TEST(survives_mutations)
{
    each_mutation("/v1/table/a%24b/blob/m%2Ew/12/bytes?version=3&branch=a%2Fb+c", check_target);
}
END_TEST

UNIT_MAIN("rest/target", decodes_each_part_on_its_own, refuses_what_is_malformed,
          matches_whole_paths, survives_mutations)
