#include "arrow/builder.h"

#include <math.h>

#include "support/arrays.h"
#include "support/unit.h"

static struct arrow_array *finish(struct arrow_builder *builder)
{
    struct status status;
    struct arrow_array *array = arrow_builder_finish(builder, &status);
    ck_assert_msg(array != NULL, "%s", status.message);
    require_valid(array);
    return array;
}

/* NOLINTBEGIN(misc-no-recursion): the types here are at most four deep */

static const struct arrow_type *random_type(uint64_t *seed, size_t depth)
{
    uint64_t choice = random_below(seed, depth < 3 ? 9 : 5);
    if (choice < 3)
        return arrow_simple((enum arrow_kind)random_below(seed, ARROW_LARGE_BINARY + 1));
    if (choice == 3)
        return arrow_fixed_binary(3);
    if (choice == 4)
        return arrow_dictionary(ARROW_INT8, arrow_simple(*seed % 2 ? ARROW_UTF8 : ARROW_INT64));
    struct arrow_field fields[] = {{.name = "a", .type = random_type(seed, depth + 1)},
                                   {.name = "b", .type = random_type(seed, depth + 1)}};
    const struct arrow_type *type = choice == 5   ? arrow_struct(fields, 2)
                                    : choice == 6 ? arrow_fixed_list(fields, 3)
                                    : choice == 7 ? arrow_list(ARROW_LIST, fields)
                                                  : arrow_list(ARROW_LARGE_LIST, fields);
    arrow_type_unref(fields[0].type);
    arrow_type_unref(fields[1].type);
    return type;
}

static void append_random(struct arrow_builder *builder, const struct arrow_type *type,
                          uint64_t *seed)
{
    uint64_t number = random_below(seed, 20);
    const uint8_t *letters = (const uint8_t *)"abcdefghijklmnopqrstuvwxyz012" + number;
    if (type->kind == ARROW_DICTIONARY)
        type = type->children[0].type;
    if (type->kind == ARROW_NULL || random_below(seed, 6) == 0) {
        arrow_append_null(builder);
    } else if (type->kind == ARROW_BOOL) {
        arrow_append_bool(builder, number % 2);
    } else if (type->child_count == 0) {
        bool is_fixed = type->layout == ARROW_LAYOUT_FIXED;
        arrow_append_bytes(builder, (struct slice){letters, is_fixed ? type->width : number % 4});
    } else {
        bool is_struct = type->kind == ARROW_STRUCT;
        size_t parts = is_struct ? 2 : type->kind == ARROW_FIXED_LIST ? 3 : number % 4;
        for (size_t i = 0; i < parts; i++)
            append_random(arrow_builder_child(builder, is_struct ? i : 0),
                          type->children[is_struct ? i : 0].type, seed);
        arrow_append_nested(builder);
    }
}

/* NOLINTEND(misc-no-recursion) */

enum { LENGTH = 90, PIECES = 6 };

static void mix(struct arrow_builder *builder, struct arrow_array *const *from, uint64_t *seed)
{
    const struct arrow_array *origins[PIECES * LENGTH];
    uint32_t rows[PIECES * LENGTH];
    size_t length = 0;
    for (size_t piece = 0; piece < PIECES; piece++) {
        const struct arrow_array *array = from[random_below(seed, 2)];
        size_t first = random_below(seed, LENGTH), count = random_below(seed, LENGTH - first + 1);
        bool is_range = random_below(seed, 2);
        for (size_t i = 0; i < count; i++) {
            origins[length + i] = array;
            rows[length + i] = (uint32_t)(is_range ? first + i : random_below(seed, LENGTH));
        }
        if (is_range)
            arrow_append_range(builder, array, first, count);
        else
            arrow_append_rows(builder, array, rows + length, count);
        length += count;
    }
    struct arrow_array *mixed = finish(builder);
    REQUIRE(mixed->length == length);
    for (size_t i = 0; i < length; i++)
        REQUIRE(same_element(mixed, i, origins[i], rows[i]));
    arrow_array_unref(mixed);
}

START_TEST(copies_any_elements_of_any_type)
{
    for (uint64_t round = 0, seed = 1; round < 500; round++) {
        const struct arrow_type *type = random_type(&seed, 0);
        struct arrow_builder *builder = arrow_builder_new(type);
        struct arrow_array *from[2];
        for (size_t which = 0; which < COUNT_OF(from); which++) {
            for (size_t i = 0; i < LENGTH; i++)
                append_random(builder, type, &seed);
            from[which] = finish(builder);
        }
        mix(builder, from, &seed);
        arrow_array_unref(from[0]);
        arrow_array_unref(from[1]);
        arrow_builder_free(builder);
        arrow_type_unref(type);
    }
}
END_TEST

START_TEST(reports_an_overflow_and_starts_afresh)
{
    const struct arrow_type *type = arrow_dictionary(ARROW_INT8, arrow_simple(ARROW_INT32));
    struct arrow_builder *builder = arrow_builder_new(type);
    struct status status;
    for (int64_t i = 0; i <= 128; i++)
        arrow_append_int(builder, i);
    ck_assert_ptr_null(arrow_builder_finish(builder, &status));
    ck_assert_str_eq(status.message,
                     "cannot build an array of dictionary<values=int32, indices=int8>: "
                     "it has more distinct values than its indices can count");
    for (int64_t i = 0; i < 1000; i++)
        arrow_append_int(builder, -(i % 128));
    struct arrow_array *array = finish(builder);
    ck_assert_uint_eq(array->children[0]->length, 128);
    ck_assert_int_eq(arrow_int(array->children[0], arrow_uint(array, 255)), -127);
    arrow_array_unref(array);
    arrow_builder_free(builder);
    arrow_type_unref(type);

    type = arrow_list(ARROW_LIST, &(struct arrow_field){.type = arrow_simple(ARROW_NULL)});
    builder = arrow_builder_new(type);
    arrow_append_nulls(arrow_builder_child(builder, 0), (size_t)INT32_MAX + 1);
    arrow_append_nested(builder);
    ck_assert_ptr_null(arrow_builder_finish(builder, &status));
    ck_assert_ptr_nonnull(strstr(status.message, "offsets overflow"));
    arrow_builder_free(builder);
    arrow_type_unref(type);
    ck_assert_ptr_null(arrow_nulls(arrow_simple(ARROW_INT64), SIZE_MAX / 4, &status));
}
END_TEST

START_TEST(converts_halves_exactly_and_rounds_to_even)
{
    ck_assert(arrow_half_to_double(0x3c00) == 1 && arrow_half_to_double(0xfbff) == -65504);
    ck_assert(arrow_half_to_double(1) == 0x1p-24 && isnan(arrow_half_to_double(0x7c01)));
    for (uint16_t bits = 0; bits < 0x7bff; bits++) {
        double low = arrow_half_to_double(bits), high = arrow_half_to_double(bits + 1);
        REQUIRE(arrow_double_to_half(-low) == (bits | 0x8000));
        REQUIRE(arrow_double_to_half((low + high) / 2) == bits + bits % 2);
    }
    ck_assert(arrow_double_to_half(65519) == 0x7bff && arrow_double_to_half(65520) == 0x7c00);
}
END_TEST

UNIT_MAIN("arrow/builder", copies_any_elements_of_any_type, reports_an_overflow_and_starts_afresh,
          converts_halves_exactly_and_rounds_to_even)
