#include "lance/meta/deletions.h"

#include "lance/write/deletions.h"
#include "support/samples.h"
#include "support/unit.h"

START_TEST(a_set_agrees_with_a_plain_array)
{
    enum { ROWS = 3000 };
    static const unsigned per_thousand[] = {0, 1, 20, 500, 990, 1000};
    uint64_t seed = 1;
    for (size_t round = 0; round < 10 * COUNT_OF(per_thousand); round++) {
        struct offset_set set = {0};
        struct status status;
        bool is_member[ROWS];
        for (uint32_t row = 0; row < ROWS; row++) {
            is_member[row] =
                random_below(&seed, 1000) < per_thousand[round % COUNT_OF(per_thousand)];
            REQUIRE(!is_member[row] || offset_set_add(&set, row, &status));
        }
        uint32_t absent = 0;
        for (uint32_t row = 0; row < ROWS; row++) {
            REQUIRE(offset_set_contains(&set, row) == is_member[row]);
            REQUIRE(is_member[row] || offset_set_nth_absent(&set, absent++) == row);
        }
        REQUIRE(set.count == ROWS - absent && offset_set_nth_absent(&set, absent) == ROWS);
        offset_set_clear(&set);
    }
}
END_TEST

START_TEST(a_set_reaches_the_last_offset_and_keeps_its_order)
{
    struct offset_set set = {0};
    struct status status;
    ck_assert(offset_set_add(&set, UINT32_MAX, &status));
    ck_assert(offset_set_contains(&set, UINT32_MAX) && !offset_set_contains(&set, 63));
    ck_assert(!offset_set_add(&set, UINT32_MAX, &status) && !offset_set_add(&set, 5, &status));
    offset_set_clear(&set);
}
END_TEST

/* Two containers: the runs 60-199 and 65535, then an array of 65536 + 3 and 65536 + 9. */
static const uint8_t WITH_RUNS[] = {
    0x3B, 0x30, 1, 0,   0x01, 0,    0,    140, 0, 1, 0, 1, 0, 2,
    0,    60,   0, 139, 0,    0xFF, 0xFF, 0,   0, 3, 0, 9, 0,
};

static bool parse_runs(const uint8_t *bytes, uint32_t rows, uint32_t deleted,
                       struct offset_set *set)
{
    struct lance_deletion_file file = {.format = LANCE_DELETIONS_ROARING};
    struct lance_fragment fragment = {.rows = rows, .deleted_rows = deleted, .deletions = &file};
    struct status status;
    return lance_deletions_parse((struct slice){bytes, sizeof WITH_RUNS}, &fragment, set, &status);
}

START_TEST(reads_run_containers)
{
    struct offset_set set = {0};
    ck_assert(parse_runs(WITH_RUNS, 70000, 143, &set));
    for (uint32_t row = 0; row < 70000; row++)
        REQUIRE(offset_set_contains(&set, row) ==
                ((row >= 60 && row < 200) || row == 65535 || row == 65539 || row == 65545));
    offset_set_clear(&set);
}
END_TEST

START_TEST(refuses_false_counts_and_disorder)
{
    struct offset_set set = {0};
    ck_assert(!parse_runs(WITH_RUNS, 65545, 143, &set));
    ck_assert(!parse_runs(WITH_RUNS, 70000, 142, &set));
    /* A container's count, the order of containers, a run's length, the order of an array. */
    static const uint8_t changes[][2] = {{7, 139}, {9, 0}, {21, 1}, {25, 3}};
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        uint8_t bytes[sizeof WITH_RUNS];
        memcpy(bytes, WITH_RUNS, sizeof bytes);
        bytes[changes[i][0]] = changes[i][1];
        ck_assert_msg(!parse_runs(bytes, 70000, 143, &set), "change %zu", i);
        ck_assert_uint_eq(set.count, 0);
    }
}
END_TEST

struct tally {
    enum lance_deletion_format format;
    size_t refused;
};

static void parse_and_count(struct slice file, void *context)
{
    struct tally *tally = context;
    struct offset_set set = {0};
    struct status status;
    if (!(tally->format == LANCE_DELETIONS_ARROW
              ? lance_arrow_offsets_parse(file, 100000, &set, &status)
              : lance_roaring_parse(file, &set, &status))) {
        expect_refusal(&status);
        tally->refused++;
    }
    offset_set_clear(&set);
}

static void damage(struct slice file, void *tally)
{
    damage_each(file, 2000, parse_and_count, tally);
}

START_TEST(accepts_every_sample_and_survives_damage)
{
    static const char *const patterns[] = {
        [LANCE_DELETIONS_ARROW] = "*.lance/_deletions/*.arrow",
        [LANCE_DELETIONS_ROARING] = "*.lance/_deletions/*.bin",
    };
    for (unsigned format = 0; format < COUNT_OF(patterns); format++) {
        struct tally tally = {.format = format};
        samples_each(patterns[format], parse_and_count, &tally);
        ck_assert_uint_eq(tally.refused, 0);
        samples_each(patterns[format], damage, &tally);
        ck_assert_uint_gt(tally.refused, 1000);
    }
    struct tally tally = {.format = LANCE_DELETIONS_ROARING};
    damage((struct slice){WITH_RUNS, sizeof WITH_RUNS}, &tally);
    ck_assert_uint_gt(tally.refused, 1000);
}
END_TEST

/* Four billion offsets are past the limit of an allocation, so trying one has a code of its own. */
START_TEST(a_count_of_offsets_that_the_file_cannot_hold_is_damage)
{
    struct buffer file = sample_read("*.lance/_deletions/*.arrow");
    size_t cut_short = 0;
    for (uint8_t *at = file.data; at + 8 <= file.data + file.size; at++) {
        uint64_t sound = load_le64(at);
        memcpy(at, &(uint64_t){htole64(UINT32_MAX)}, 8);
        struct offset_set set = {0};
        struct status status;
        if (!lance_arrow_offsets_parse(buffer_slice(&file), UINT32_MAX, &set, &status)) {
            REQUIRE(status.code != STATUS_RESOURCE_EXHAUSTED);
            cut_short += strstr(status.message, "cut short") != NULL;
        }
        offset_set_clear(&set);
        memcpy(at, &(uint64_t){htole64(sound)}, 8);
    }
    ck_assert_uint_gt(cut_short, 0);
    buffer_clear(&file);
}
END_TEST

START_TEST(a_written_bitmap_reads_back)
{
    uint64_t seed = 5;
    struct status status;
    /* Steps of 16 give the 4096 members at which a container changes its form. */
    static const uint64_t STEPS[] = {1, 15, 16, 17, 1000, 1U << 30};
    for (size_t round = 0; round < 4 * COUNT_OF(STEPS); round++) {
        uint64_t step = STEPS[round % COUNT_OF(STEPS)];
        bool is_regular = round < COUNT_OF(STEPS);
        struct offset_set set = {0}, read = {0};
        for (uint64_t at = round % 2 * (UINT32_MAX - 70000); at <= UINT32_MAX && set.count < 70000;
             at += is_regular ? step : 1 + random_below(&seed, 2 * step))
            REQUIRE(offset_set_add(&set, (uint32_t)at, &status));
        struct buffer file = {0};
        lance_put_roaring(&file, &set);
        ck_assert(lance_roaring_parse(buffer_slice(&file), &read, &status));
        ck_assert_uint_eq(read.count, set.count);
        for (uint64_t at = 0; at < set.end; at++) {
            at = offset_set_next(&set, (uint32_t)at);
            REQUIRE(offset_set_contains(&read, (uint32_t)at));
        }
        buffer_clear(&file);
        offset_set_clear(&set);
        offset_set_clear(&read);
    }
}
END_TEST

UNIT_MAIN("lance/deletions", a_written_bitmap_reads_back, a_set_agrees_with_a_plain_array,
          a_set_reaches_the_last_offset_and_keeps_its_order, reads_run_containers,
          refuses_false_counts_and_disorder, accepts_every_sample_and_survives_damage,
          a_count_of_offsets_that_the_file_cannot_hold_is_damage)
