#include "base/pool.h"

#include <malloc.h>

#include "base/clock.h"
#include "support/unit.h"

START_TEST(every_size_gets_a_buffer_that_holds_it_and_wastes_little)
{
    struct pool *pool = pool_new(GIB);
    for (size_t size = 1; size <= POOL_MAX_BUFFER; size += 1 + size / 500) {
        size_t footprint = pool_footprint(size);
        REQUIRE(footprint >= size && footprint <= size + size / 8 + 16);
        uint8_t *buffer = pool_take(pool, size);
        REQUIRE(malloc_usable_size(buffer) >= footprint);
        pool_give(pool, buffer, size);
    }
    pool_give(pool, pool_take(pool, POOL_MAX_BUFFER), POOL_MAX_BUFFER);
    ck_assert_uint_eq(pool_footprint(64 * KIB), 64 * KIB);
    pool_free(pool);
}
END_TEST

static size_t trims;

/* In place of the C library's, whose heap the sanitizers do not use. */
int malloc_trim(size_t pad)
{
    (void)pad;
    trims++;
    for (uint64_t end = clock_of_thread() + 100 * MILLISECOND; clock_of_thread() < end;) {
    }
    return 1;
}

START_TEST(the_heap_is_trimmed_under_load_too_but_seldom_if_that_is_slow)
{
    struct pool *pool = pool_new(GIB);
    for (int i = 0; i < 3; i++) {
        pool_give(pool, pool_take(pool, KIB), KIB);
        pool_tidy(pool);
        ck_assert_uint_eq(trims, 1);
    }
    pool_tidy(pool);
    ck_assert_uint_eq(trims, 2);
    pool_free(pool);
}
END_TEST

UNIT_MAIN("base/pool", every_size_gets_a_buffer_that_holds_it_and_wastes_little,
          the_heap_is_trimmed_under_load_too_but_seldom_if_that_is_slow)
