/* What the planner relies on, and what no text may do. The answers themselves are compared with
 * DataFusion's and Lance's in the end-to-end tests. */
#include <math.h>
#include <stdio.h>

#include "sql/expr/bind.h"
#include "sql/expr/eval.h"
#include "support/unit.h"

enum { ROWS = 64 };

static const char COLUMN_NAMES[] = "iugs";
static const enum arrow_kind COLUMN_KINDS[] = {ARROW_INT32, ARROW_UINT64, ARROW_FLOAT32,
                                               ARROW_UTF8};

static struct sql_memory memory = {.limit = 64 * MIB};
static struct sql_arena arena = {.memory = &memory};
static struct sql_arena scratch = {.memory = &memory};
static struct sql_source source;
static struct status status;
static struct binder binder = {.source = &source, .arena = &arena, .status = &status};
static struct arrow_array *columns[COUNT_OF(COLUMN_KINDS)];
static uint64_t seed = 1;

#define PICK(choices) ((choices)[random_below(&seed, COUNT_OF(choices))])

static bool resolve(struct expr_scope *scope, struct binder *from, const struct column_name *name,
                    struct resolved_column *out)
{
    (void)scope;
    const char *letter = strchr(COLUMN_NAMES, name->parts[0][0]);
    if (letter == NULL)
        return FAIL(from->status, STATUS_INVALID_ARGUMENT, "no such column");
    size_t slot = (size_t)(letter - COLUMN_NAMES);
    out->expr = expr_slot(from, slot, arrow_simple(COLUMN_KINDS[slot]), name->location);
    out->parts_used = 1;
    return true;
}

static const struct expr *try_bind(const char *text)
{
    struct expr_scope scope = {.resolve = resolve};
    REQUIRE(text != NULL);
    source.text = text;
    source.size = strlen(text);
    const PgQuery__Node *node = sql_parse_expression(&source, &arena, &status);
    const struct expr *expr = node == NULL ? NULL : expr_bind(&binder, &scope, node);
    REQUIRE(expr == NULL || expr_name(&binder, &scope, node) != NULL);
    return expr;
}

static const struct expr *bound(const char *text)
{
    const struct expr *expr = try_bind(text);
    if (expr == NULL)
        ck_abort_msg("%s: %s", text, status.message);
    return expr;
}

static void forget(void)
{
    binder_clear(&binder);
    sql_arena_clear(&scratch);
    sql_arena_clear(&arena);
    REQUIRE(memory.used == 0);
}

static void make_columns(void)
{
    static const double FLOATS[] = {-1, -0.0, 0, 0.1, 2, NAN};
    static const char *const TEXTS[] = {"", "1", "2", "22", "é"};
    for (size_t column = 0; column < COUNT_OF(columns); column++) {
        const struct arrow_type *type = arrow_simple(COLUMN_KINDS[column]);
        struct arrow_builder *builder = arrow_builder_new(type);
        for (int row = 0; row < ROWS; row++) {
            const char *text = PICK(TEXTS);
            struct value value = {.i = (int64_t)random_below(&seed, 5) - 1, .null = row % 7 == 0};
            if (type->kind == ARROW_FLOAT32)
                value.f = PICK(FLOATS);
            if (type->kind == ARROW_UTF8)
                value.bytes = (struct slice){(const uint8_t *)text, strlen(text)};
            value_append(builder, type, &value);
        }
        columns[column] = arrow_builder_finish(builder, &status);
        arrow_builder_free(builder);
    }
}

static bool eval_row(const struct expr *expr, size_t row, struct value *out)
{
    struct expr_input input = {.columns = (const struct arrow_array *const *)columns, .row = row};
    return expr_eval(expr, &input, &scratch, out, &status);
}

START_TEST(a_column_is_compared_as_it_is_stored)
{
    const struct expr *comparison = bound("2 + 3 < u");
    ck_assert_int_eq(comparison->kind, EXPR_COMPARE);
    ck_assert_int_eq(comparison->variant, COMPARE_GREATER);
    ck_assert_int_eq(comparison->args[0]->kind, EXPR_SLOT);
    ck_assert_uint_eq(comparison->args[1]->constant.u, 5);

    const struct expr *membership = bound("u IN (3, -1, 3, 4)");
    ck_assert_int_eq(membership->args[0]->kind, EXPR_SLOT);
    ck_assert_int_eq(membership->set->type->kind, ARROW_UINT64);
    ck_assert_uint_eq(membership->set->count, 2);

    const struct expr *all = bound("(i = 1 AND true) AND (u BETWEEN 1 AND 2 AND s = 'a')");
    size_t count;
    expr_conjuncts(&all, &count);
    ck_assert_uint_eq(count, 4);
    forget();
}
END_TEST

START_TEST(equality_sees_through_spelling_only)
{
    ck_assert(expr_equals(bound("lower(s) || (1 + 1)"), bound("LOWER( `s` ) || '2'")));
    ck_assert(expr_equals(bound("i IN (1, 2)"), bound("i IN (2, 1, 2)")));
    static const char *const DIFFERENT[][2] = {
        {"lower(s)", "upper(s)"},      {"i + 1", "i - 1"},
        {"g * 0.0", "g * -0.0"},       {"s::int", "TRY_CAST(s AS int)"},
        {"i IN (1)", "i IN (2)"},      {"i = 1", "i IS NOT DISTINCT FROM 1"},
        {"s ~ 'a'", "s ~* 'a'"},       {"i IS NULL", "i IS NOT NULL"},
        {"i IN (1)", "i IN (1, NULL)"}};
    for (size_t i = 0; i < COUNT_OF(DIFFERENT); i++)
        ck_assert_msg(!expr_equals(bound(DIFFERENT[i][0]), bound(DIFFERENT[i][1])), "pair %zu", i);
    forget();
}
END_TEST

START_TEST(folding_leaves_errors_and_chance_for_later)
{
    ck_assert_int_eq(bound("upper('a') || 1 IN ('A1')")->kind, EXPR_CONSTANT);
    ck_assert(bound("random() + 1")->is_volatile);
    make_columns();
    struct value value;
    ck_assert(eval_row(bound("CASE WHEN i > 9 THEN 1 / 0 END"), 1, &value));
    ck_assert(!eval_row(bound("CASE WHEN i < 9 THEN 1 / 0 END"), 1, &value));
    ck_assert_str_eq(status.message, "division by zero (line 1, column 24)");
    forget();
}
END_TEST

START_TEST(selecting_a_batch_equals_evaluating_each_row)
{
    static const char *const TESTS[] = {"= '2'",  "<> '2'",  "< '2'",         ">= '0'",
                                        "> NULL", "IS NULL", "IN ('1', '2')", "NOT IN ('1')"};
    static const char *const SHAPES[] = {"%s AND %s AND %s", "%s OR %s OR %s", "%s AND (%s OR %s)",
                                         "%s OR %s AND NOT %s"};
    make_columns();
    for (int round = 0; round < 500; round++) {
        char text[200] = "";
        for (const char *at = PICK(SHAPES); *at != '\0'; at++) {
            char *end = text + strlen(text);
            if (*at == '%' && *++at == 's')
                sprintf(end, "%c %s", COLUMN_NAMES[random_below(&seed, 4)], PICK(TESTS));
            else
                *end = *at;
        }
        const struct expr *expr = bound(text);
        uint32_t rows[ROWS];
        size_t count = ROWS - 1;
        for (uint32_t i = 0; i < count; i++)
            rows[i] = i + 1;
        REQUIRE(expr_select(expr, (const struct arrow_array *const *)columns, rows, &count,
                            &scratch, &status));
        size_t next = 0;
        for (uint32_t row = 1; row < ROWS; row++) {
            struct value value;
            REQUIRE(eval_row(expr, row, &value));
            if (!value.null && value.i != 0)
                REQUIRE(next < count && rows[next++] == row);
        }
        REQUIRE(next == count);
        forget();
    }
}
END_TEST

/* Every function and operator, on arguments of the wrong type and at the ends of their ranges. */
START_TEST(no_argument_crashes_or_leaks)
{
    static const char *const CALLS[] = {"abs(?)",
                                        "round(?,?)",
                                        "trunc(?,?)",
                                        "floor(?)",
                                        "lcm(?,?)",
                                        "log(?,?)",
                                        "nvl(?,?)",
                                        "greatest(?,?)",
                                        "substr(?,?,?)",
                                        "right(?,?)",
                                        "lpad(?,?,?)",
                                        "repeat(?,?)",
                                        "chr(?)",
                                        "split_part(?,?,?)",
                                        "translate(?,?,?)",
                                        "btrim(?,?)",
                                        "concat(?,?)",
                                        "concat_ws(?,?)",
                                        "lower(?)",
                                        "md5(?)",
                                        "to_hex(?)",
                                        "regexp_replace(?,?,?,'g')",
                                        "regexp_match(?,?)",
                                        "date_part('week',?)",
                                        "date_part('epoch',?)",
                                        "date_trunc('quarter',?)",
                                        "date_bin(?,?)",
                                        "make_date(?,?,?)",
                                        "to_char(?,'%F %V')",
                                        "to_timestamp(?)",
                                        "to_unixtime(?)",
                                        "range(?,?,?)",
                                        "array_slice(?,?,?)",
                                        "array_has_all(?,?)",
                                        "array_position(?,?)",
                                        "array_sort(?)",
                                        "array_append(?,?)",
                                        "array_concat(?,?)",
                                        "array_to_string(?,?)",
                                        "string_to_array(?,?)",
                                        "named_struct(?,?)",
                                        "(?)[?]",
                                        "[?,?]",
                                        "(?+?)",
                                        "(? - ?)",
                                        "(?*?)",
                                        "(?/?)",
                                        "(?%?)",
                                        "(?>>?)",
                                        "(?||?)",
                                        "(- ?)",
                                        "(?<?)",
                                        "(? IN (?,?))",
                                        "(? BETWEEN ? AND ?)",
                                        "(? ILIKE ?)",
                                        "CASE ? WHEN ? THEN ? END",
                                        "(?)::text",
                                        "(?)::date",
                                        "(?)::timestamp(0)",
                                        "(?)::time",
                                        "(?)::decimal(38,38)",
                                        "TRY_CAST(? AS tinyint)",
                                        "(? AT TIME ZONE 'Asia/Tehran')"};
    static const char *const ARGUMENTS[] = {
        "i",
        "u",
        "g",
        "s",
        "NULL",
        "0",
        "-1",
        "3",
        "9223372036854775807",
        "-9223372036854775808",
        "1e308",
        "''",
        "'é%'",
        "X'FF'",
        "true",
        "[]",
        "[i,NULL]",
        "[[s]]",
        "(i,s)",
        "decimal(38,0) '-99999999999999999999999999999999999999'",
        "2147483647::date",
        "date '2024-02-29'",
        "(-9223372036854775808)::timestamp(0)",
        "to_timestamp_nanos(u/2)",
        "(now()-now())",
        "time '23:59:60'",
        "INTERVAL '-2147483648 months'",
        "INTERVAL '1 day'"};
    make_columns();
    size_t answered = 0;
    for (int round = 0; round < 12000; round++) {
        struct buffer text = {0};
        buffer_append(&text, "?", 2);
        for (int depth = 1 + round % 2; depth >= 0; depth--) {
            struct buffer next = {0};
            for (size_t at = 0, hole = 0; at < text.size; at++) {
                if (text.data[at] != '?') {
                    buffer_append(&next, text.data + at, 1);
                    continue;
                }
                const char *part = depth > 0 && hole++ == 0 ? PICK(CALLS) : PICK(ARGUMENTS);
                buffer_append(&next, part, strlen(part));
            }
            buffer_clear(&text);
            text = next;
        }
        source.dialect = round % 3 == 0 ? SQL_LANCE : SQL_DATAFUSION;
        status.message[0] = '\0';
        const struct expr *expr = try_bind((const char *)text.data);
        struct value value;
        bool done = expr != NULL;
        for (size_t row = 0; done && row < 5; row++)
            done = eval_row(expr, row, &value) && value_keep(expr->type, &value, &scratch, &status);
        if (!done && strstr(status.message, "(line 1, column") == NULL)
            ck_abort_msg("%s: %s", text.data, status.message);
        answered += done;
        forget();
        buffer_clear(&text);
    }
    ck_assert_uint_gt(answered, 500);
}
END_TEST

START_TEST(no_syntax_crashes_or_leaks)
{
    static const char *const PREFIXES[] = {"",
                                           "",
                                           "",
                                           "",
                                           "-",
                                           "+",
                                           "|",
                                           "NOT",
                                           "EXISTS",
                                           "interval",
                                           "interval(3)",
                                           "date",
                                           "time(1)",
                                           "a.b",
                                           "ARRAY",
                                           "trim",
                                           "substring",
                                           "extract",
                                           "ROW",
                                           "pg_catalog.timezone",
                                           "sum",
                                           "ALL",
                                           "ANY"};
    static const char *const OPERANDS[] = {"i",
                                           "s",
                                           "s.*",
                                           "'1'",
                                           "1",
                                           "0x1",
                                           "NULL",
                                           "()",
                                           "(s)",
                                           "(i, s)",
                                           "(*)",
                                           "[]",
                                           "[[i]]",
                                           "(SELECT 1)",
                                           "(s FOR 1)",
                                           "(s SIMILAR s ESCAPE s)",
                                           "(day FROM s)",
                                           "(FROM s)",
                                           "(DISTINCT i)",
                                           "current_time",
                                           "DEFAULT"};
    static const char *const SUFFIXES[] = {"",
                                           "",
                                           "",
                                           "",
                                           "",
                                           "",
                                           "[:]",
                                           "[1:]",
                                           "[s]",
                                           ".*",
                                           ".a",
                                           "::interval",
                                           "::decimal(i)",
                                           "::int[2]",
                                           "::setof int",
                                           "::a.b",
                                           "DAY",
                                           "DAY TO SECOND(1)",
                                           "OVER ()",
                                           "IS NORMALIZED",
                                           "ISNULL",
                                           "IS DOCUMENT",
                                           "COLLATE c",
                                           "ESCAPE '\\'",
                                           "AND 1"};
    static const char *const INFIXES[] = {"=",
                                          "||",
                                          "~",
                                          "!~*",
                                          "<@",
                                          "IN",
                                          "NOT IN",
                                          "LIKE",
                                          "NOT ILIKE",
                                          "SIMILAR TO",
                                          "BETWEEN",
                                          "BETWEEN SYMMETRIC",
                                          "OVERLAPS",
                                          "OPERATOR(a.+)",
                                          "OPERATOR(||)",
                                          "AT TIME ZONE",
                                          "IS DISTINCT FROM",
                                          "OR"};
    size_t answered = 0;
    for (int round = 0; round < 20000; round++) {
        char text[300];
        int size = sprintf(text, "%s %s %s", PICK(PREFIXES), PICK(OPERANDS), PICK(SUFFIXES));
        if (round % 4 != 0)
            sprintf(text + (round % 4 == 1 ? size : sprintf(text, "s")), " %s %s %s %s",
                    PICK(INFIXES), PICK(PREFIXES), PICK(OPERANDS), PICK(SUFFIXES));
        source.dialect = round % 3 == 0 ? SQL_LANCE : SQL_DATAFUSION;
        answered += try_bind(text) != NULL;
        forget();
    }
    ck_assert_uint_gt(answered, 200);
}
END_TEST

UNIT_MAIN("sql/expr", a_column_is_compared_as_it_is_stored, equality_sees_through_spelling_only,
          folding_leaves_errors_and_chance_for_later, selecting_a_batch_equals_evaluating_each_row,
          no_argument_crashes_or_leaks, no_syntax_crashes_or_leaks)
