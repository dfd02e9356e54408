#include "read/sequence.h"

#include "support/unit.h"

static struct sequences sequences;
static uint64_t batches;
static uint64_t ahead_start;
static uint64_t ahead_end;

static bool observe(uint64_t start, uint64_t length, bool in_company)
{
    const struct blob_access access = {1, 2 * MIB, start, start + length, batches, in_company};
    return sequences_observe(&sequences, &access, &ahead_start, &ahead_end);
}

START_TEST(read_ahead_starts_small_doubles_and_stops_at_the_end_of_the_blob)
{
    static const uint64_t expected_kib[] = {128, 256, 512, 1024, 112};
    size_t count = 0;
    uint64_t fetched = 16 * KIB;
    for (uint64_t at = 0; at < 2 * MIB; at += 8 * KIB, batches++) {
        if (!observe(at, 8 * KIB, false))
            continue;
        ck_assert_uint_lt(count, COUNT_OF(expected_kib));
        ck_assert_uint_eq(ahead_start, fetched);
        ck_assert_uint_eq(ahead_end - ahead_start, expected_kib[count++] * KIB);
        fetched = ahead_end;
    }
    ck_assert_uint_eq(fetched, 2 * MIB);
}
END_TEST

START_TEST(a_seek_starts_afresh)
{
    for (; batches < 40; batches++)
        observe(batches * 8 * KIB, 8 * KIB, false);
    ck_assert(!observe(0, 64, false));
    batches++;
    ck_assert(observe(64, 64, false));
    ck_assert_uint_eq(ahead_end - ahead_start, 128 * KIB);
}
END_TEST

START_TEST(one_batch_and_one_chance_step_are_no_sequence)
{
    for (uint64_t i = 0; i < 64; i++)
        ck_assert(!observe(i * KIB, KIB, true));
    batches++;
    ck_assert(!observe(64 * KIB, KIB, true));
    batches++;
    ck_assert(observe(65 * KIB, KIB, true));
}
END_TEST

UNIT_MAIN("read/sequence", read_ahead_starts_small_doubles_and_stops_at_the_end_of_the_blob,
          a_seek_starts_afresh, one_batch_and_one_chance_step_are_no_sequence)
