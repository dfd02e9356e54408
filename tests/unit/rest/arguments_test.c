#include "rest/arguments.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "support/mutate.h"
#include "support/unit.h"

enum {
    FETCH = OPTIONS_OF_SNAPSHOT | OPTION_COLUMN | OPTION_ROW_IDS,
    RANGES = OPTIONS_OF_SNAPSHOT | OPTION_COLUMN | OPTION_RANGES,
    QUERY = OPTIONS_OF_SNAPSHOT | OPTION_QUERY,
};

struct decoded {
    struct buffer body;
    struct arguments arguments;
    struct status status;
};

static bool decode(struct decoded *decoded, const char *text, unsigned options)
{
    struct quota quota = {.limit = MIB};
    struct quota_charge charge = {.quota = &quota};
    size_t size = strlen(text);
    /* Without a terminator, as on the wire. */
    decoded->body = (struct buffer){memcpy(xmalloc(size), text, size), size, size};
    decoded->status.code = STATUS_OK;
    arguments_init(&decoded->arguments);
    return arguments_read_body(&decoded->arguments, &decoded->body, options, &charge,
                               &decoded->status) &&
           arguments_check(&decoded->arguments, options, &decoded->status);
}

static void clear(struct decoded *decoded)
{
    arguments_clear(&decoded->arguments);
    buffer_clear(&decoded->body);
}

static const char RANGES_BODY[] =
    "{\"column\":\"\\u00e9\\ud83d\\ude00\\n\\\"\",\"version\":7,\"branch\":null,\"ranges\":[\n"
    "{\"length\":3,\"row_id\":18446744073709551615,\"offset\":0} , "
    "{\"row_id\":1,\"offset\":2,\"length\":0}]}";

static const char QUERY_BODY[] =
    "{\"version\":null,\"prefilter\":true,\"use_rte\":false,\"k\":64,\"offset\":2,\"filter\":\"a>"
    "1\","
    "\"columns\":{\"z\":\"a+1\",\"a\":\"a\"},\"with_row_id\":true,\"vector\":[ ],"
    "\"order_by\":[{\"column_name\":\"a\",\"ascending\":false,\"nulls_first\":true}]}";

START_TEST(reads_ranges)
{
    struct decoded decoded;
    const struct arguments *arguments = &decoded.arguments;
    ck_assert_msg(decode(&decoded, RANGES_BODY, RANGES), "%s", decoded.status.message);
    ck_assert_str_eq(arguments->column, "é😀\n\"");
    ck_assert(arguments->table.has_version && arguments->table.version == 7);
    ck_assert_str_eq(arguments->table.branch, "");
    const uint64_t rows[] = {UINT64_MAX, 1}, offsets[] = {0, 2}, lengths[] = {3, 0};
    ck_assert_uint_eq(arguments->rows.size, sizeof rows);
    ck_assert(memcmp(arguments->rows.data, rows, sizeof rows) == 0);
    ck_assert(memcmp(arguments->offsets.data, offsets, sizeof offsets) == 0);
    ck_assert(memcmp(arguments->lengths.data, lengths, sizeof lengths) == 0);
    clear(&decoded);
}
END_TEST

START_TEST(reads_a_query)
{
    struct decoded decoded;
    const struct table_query *query = &decoded.arguments.query;
    ck_assert_msg(decode(&decoded, QUERY_BODY, QUERY), "%s", decoded.status.message);
    ck_assert(!decoded.arguments.table.has_version && query->with_row_id && !query->all_columns);
    ck_assert(query->limit == 64 && query->offset == 2);
    ck_assert_str_eq(query->filter, "a>1");
    ck_assert(query->column_count == 2 && query->order_count == 1);
    ck_assert_str_eq(query->columns[0].name, "z");
    ck_assert_str_eq(query->columns[0].expression, "a+1");
    ck_assert(query->order[0].descending && query->order[0].nulls_first);
    clear(&decoded);

    ck_assert(decode(&decoded, "{\"columns\":[]}", QUERY));
    ck_assert(!query->all_columns && query->column_count == 0 && query->limit == QUERY_NO_LIMIT);
    clear(&decoded);
}
END_TEST

static void expect_refusal(const char *text, unsigned options, enum status_code code,
                           const char *words)
{
    struct decoded decoded;
    ck_assert_msg(!decode(&decoded, text, options), "%s", text);
    ck_assert_msg(decoded.status.code == code && strstr(decoded.status.message, words) != NULL,
                  "%s: %s", text, decoded.status.message);
    clear(&decoded);
}

START_TEST(never_guesses_at_a_number)
{
    static const char *const numbers[] = {
        "18446744073709551616", "-1", "1.0", "4.29E+09", "1e3", "01", "\"1\"", "null", "[1]"};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *text = xasprintf("{\"column\":\"c\",\"row_ids\":[0,%s]}", numbers[i]);
        expect_refusal(text, FETCH, STATUS_INVALID_ARGUMENT, "row_ids: expected a whole number");
        free(text);
    }
}
END_TEST

START_TEST(refuses_what_is_malformed)
{
    const enum status_code invalid = STATUS_INVALID_ARGUMENT;
    expect_refusal("[]", QUERY, invalid, "expected an object at byte 0");
    expect_refusal("{}{}", QUERY, invalid, "nothing more");
    expect_refusal("{\"k\":1,}", QUERY, invalid, "expected a string");
    expect_refusal("{\"k\":1,\"k\":2}", QUERY, invalid, "'k' is given twice");
    expect_refusal("{\"version\":1,\"tag\":\"a\"}", QUERY, invalid, "not both");
    expect_refusal("{\"filter\":\"a\\u0000\"}", QUERY, invalid, "other than NUL");
    expect_refusal("{\"filter\":\"\\ud83d\"}", QUERY, invalid, "escape");
    expect_refusal("{\"filter\":\"\xff\"}", QUERY, invalid, "UTF-8");
    expect_refusal("{\"order_by\":[{}]}", QUERY, invalid, "column_name");
    expect_refusal("{\"column\":\"c\"}", FETCH, invalid, "needs 'row_ids'");
    expect_refusal("{\"ranges\":[{\"row_id\":1,\"offset\":2}]}", RANGES, invalid,
                   "request 0: needs one 'length'");
}
END_TEST

START_TEST(never_ignores_an_option)
{
    const enum status_code lacking = STATUS_UNIMPLEMENTED;
    expect_refusal("{\"sample\":0}", QUERY, lacking, "'sample'");
    expect_refusal("{\"use_rte\":true}", QUERY, lacking, "'use_rte'");
    expect_refusal("{\"filter\":\"a\"}", FETCH, lacking, "'filter'");
    expect_refusal("{\"vector\":[1.5]}", QUERY, lacking, "vector search");
    expect_refusal("{\"full_text_query\":{\"q\":1}}", QUERY, lacking, "full-text search");
}
END_TEST

/* Whatever we accept is JSON, and says the same, as far as jansson can tell. */
static void check_body(const char *text, unsigned options, const char *key)
{
    struct decoded decoded;
    if (decode(&decoded, text, options) && text[0] != '\0') {
        json_t *json = json_loads(text, JSON_DECODE_INT_AS_REAL, NULL);
        const char *theirs = json_string_value(json_object_get(json, key));
        const char *ours =
            options == QUERY ? decoded.arguments.query.filter : decoded.arguments.column;
        REQUIRE(json != NULL);
        REQUIRE(ours == NULL ? theirs == NULL : theirs != NULL && strcmp(ours, theirs) == 0);
        json_decref(json);
    }
    clear(&decoded);
}

static void check_ranges(char *text)
{
    check_body(text, RANGES, "column");
}

static void check_query(char *text)
{
    check_body(text, QUERY, "filter");
}

START_TEST(agrees_with_jansson_on_mutations)
{
    each_mutation(RANGES_BODY, check_ranges);
    each_mutation(QUERY_BODY, check_query);
}
END_TEST

UNIT_MAIN("rest/arguments", reads_ranges, reads_a_query, never_guesses_at_a_number,
          refuses_what_is_malformed, never_ignores_an_option, agrees_with_jansson_on_mutations)
