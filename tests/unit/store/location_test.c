#include "store/location.h"

#include <stdlib.h>

#include "support/unit.h"

static void expect(char *location, const char *expected)
{
    ck_assert_pstr_eq(location, expected);
    free(location);
}

START_TEST(parses_paths_and_uris)
{
    struct status status;
    expect(location_parse("/a//b/./c/", NULL, &status), "/a/b/c");
    expect(location_parse("/a/b/../c", NULL, &status), "/a/c");
    expect(location_parse("/", NULL, &status), "/");
    expect(location_parse("/100%20", NULL, &status), "/100%20");
    expect(location_parse("file:///a%20b/%C3%A9", NULL, &status), "/a b/é");
    expect(location_parse("s3://bucket/", NULL, &status), "s3://bucket");
    expect(location_parse("s3://bucket/a%2Bb//c", NULL, &status), "s3://bucket/a+b/c");
    expect(location_parse("./t.lance", "s3://bucket/db", &status), "s3://bucket/db/t.lance");
}
END_TEST

START_TEST(refuses_what_is_no_location)
{
    static const char *const texts[] = {
        "",          "relative", "/..",         "s3://",       "s3://b/../c",   "s3://a@b/c",
        "s3://../c", "gs://b/c", "file:///%00", "file:///%zz", "file://host/a", "file:///%2e%2e",
    };
    struct status status;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        expect(location_parse(texts[i], NULL, &status), NULL);
}
END_TEST

START_TEST(joins_only_downwards)
{
    struct status status;
    expect(location_join("/t", "data/./x..y", &status), "/t/data/x..y");
    expect(location_join("/", "a", &status), "/a");
    static const char *const escapes[] = {"", ".", "..", "../x", "a/../b", "a/..", "/etc"};
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        expect(location_join("/t", escapes[i], &status), NULL);
        ck_assert_int_eq(status.code, STATUS_PERMISSION_DENIED);
    }
}
END_TEST

START_TEST(containment_follows_whole_parts)
{
    ck_assert(location_is_within("/a/b", "/a"));
    ck_assert(location_is_within("/a", "/a"));
    ck_assert(location_is_within("/a", "/"));
    ck_assert(!location_is_within("/ab", "/a"));
    ck_assert(!location_is_within("s3://bucket2/a", "s3://bucket"));
    ck_assert(!location_is_within("s3://bucket/a", "/"));
}
END_TEST

UNIT_MAIN("store/location", parses_paths_and_uris, refuses_what_is_no_location,
          joins_only_downwards, containment_follows_whole_parts)
