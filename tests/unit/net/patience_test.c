#include "net/patience.h"

#include "base/clock.h"
#include "support/unit.h"

/* Looks as a loop does, and returns how long the wait lasted. */
static uint64_t time_to_run_out(struct wait wait, const struct connection_limits *limits,
                                enum urgency urgency, uint64_t first_look)
{
    struct patience patience = {0};
    uint64_t now = first_look;
    while (!patience_has_run_out(&patience, wait, limits, urgency, now))
        now += patience_period(limits, urgency);
    return now;
}

START_TEST(a_timeout_is_never_early_and_only_a_little_late)
{
    uint64_t seed = 1;
    for (int round = 0; round < 500; round++) {
        struct connection_limits limits = DEFAULT_CONNECTION_LIMITS;
        uint64_t *timeouts[] = {
            [AWAITS_REQUEST] = &limits.idle_timeout_ms,
            [AWAITS_HEAD] = &limits.header_timeout_ms,
            [AWAITS_BODY] = &limits.body_timeout_ms,
            [AWAITS_READER] = &limits.send_timeout_ms,
        };
        enum awaited what = AWAITS_REQUEST + (unsigned)random_below(&seed, 4);
        *timeouts[what] = 10 + random_below(&seed, round % 2 ? 100 : 100000);
        uint64_t timeout = *timeouts[what] * MILLISECOND;
        uint64_t first_look = random_below(&seed, patience_period(&limits, URGENCY_NONE));
        uint64_t took = time_to_run_out((struct wait){what, 0}, &limits, URGENCY_NONE, first_look);
        REQUIRE(took >= timeout && took <= timeout + min_u64(timeout / 2, 2 * SECOND));
    }
}
END_TEST

START_TEST(progress_and_our_own_slowness_never_run_out)
{
    struct patience moving = {0};
    struct patience working = {0};
    const struct connection_limits *limits = &DEFAULT_CONNECTION_LIMITS;
    for (uint64_t day = 0; day < 10; day++) {
        uint64_t now = day * 86400 * SECOND;
        struct wait body = {AWAITS_BODY, day};
        ck_assert(!patience_has_run_out(&moving, body, limits, URGENCY_NONE, now));
        ck_assert(!patience_has_run_out(&working, (struct wait){0}, limits, URGENCY_DRAINING, now));
    }
}
END_TEST

START_TEST(a_crowd_hurries_only_connections_that_are_not_in_use)
{
    const struct connection_limits *limits = &DEFAULT_CONNECTION_LIMITS;
    const struct wait idle = {AWAITS_REQUEST, 0};
    const struct wait body = {AWAITS_BODY, 0};
    ck_assert_uint_gt(time_to_run_out(idle, limits, URGENCY_NONE, 0), 300 * SECOND);
    ck_assert_uint_eq(time_to_run_out(idle, limits, URGENCY_CROWDED, 0), SECOND);
    ck_assert_uint_eq(time_to_run_out(body, limits, URGENCY_CROWDED, 0), 300 * SECOND);
}
END_TEST

UNIT_MAIN("net/patience", a_timeout_is_never_early_and_only_a_little_late,
          progress_and_our_own_slowness_never_run_out,
          a_crowd_hurries_only_connections_that_are_not_in_use)
