#include "store/s3/throttle.h"

#include <math.h>

#include "base/clock.h"
#include "base/util.h"

static const uint64_t WINDOW = 250 * MILLISECOND;
/* A window with refusals stays open until it has enough answers to judge them by. */
static const uint64_t LONGEST_WINDOW = SECOND;
static const uint64_t ENOUGH_ANSWERS = 32;
/* Turns that went unused may be made up for this long, as timers are not exact. */
static const uint64_t SLACK = 20 * MILLISECOND;
static const uint64_t LIFT_AFTER_CALM = 5 * SECOND;
static const double LIFT_AFTER_GROWTH = 16;
static const double MIN_RATE = 20;

/* More than one in eight, by a margin that chance hardly ever reaches. */
static bool is_flood(const struct throttle_window *window)
{
    double answered = (double)window->answered;
    return (double)window->refused > answered / 8 + 1.5 * sqrt(answered) + 1;
}

/* To a little under the part of `rate` that was accepted. */
static void lower(struct throttle *throttle, double rate, uint64_t now)
{
    const struct throttle_window *window = &throttle->window;
    double accepted = 1 - (double)window->refused / (double)window->answered;
    throttle->rate = fmax(MIN_RATE, 0.95 * rate * accepted);
    throttle->last_lowered = now;
}

static void judge_window(struct throttle *throttle, uint64_t now)
{
    const struct throttle_window *window = &throttle->window;
    throttle->clean_windows = window->refused == 0 ? throttle->clean_windows + 1 : 0;
    if (is_flood(window)) {
        /* A window is closed late only if nothing was sent in the meantime. */
        uint64_t length = min_u64(now - window->start, LONGEST_WINDOW);
        double sent = (double)window->sent * (double)SECOND / (double)length;
        lower(throttle, throttle->rate > 0 ? fmin(throttle->rate, sent) : sent, now);
        throttle->rate_at_cut = throttle->rate;
        throttle->trimmed = false;
    } else if (window->refused == 0) {
        throttle->rate *= 1 + fmin(0.02 * throttle->clean_windows, 0.25);
        throttle->trimmed = false;
    } else if (throttle->trimmed) {
        throttle->rate *= 1.1;
    } else if (throttle->rate > 0) {
        lower(throttle, throttle->rate, now);
        throttle->trimmed = true;
    }
}

void throttle_advance(struct throttle *throttle, uint64_t now)
{
    const struct throttle_window *window = &throttle->window;
    bool undecided = window->refused > 0 && window->answered < ENOUGH_ANSWERS;
    if (now < window->start + (undecided ? LONGEST_WINDOW : WINDOW))
        return;
    if (window->answered > 0)
        judge_window(throttle, now);
    if (now >= throttle->last_refusal + LIFT_AFTER_CALM ||
        throttle->rate >= LIFT_AFTER_GROWTH * throttle->rate_at_cut)
        throttle->rate = 0;
    throttle->window = (struct throttle_window){.start = now};
}

uint64_t throttle_admit(struct throttle *throttle, uint64_t now)
{
    throttle_advance(throttle, now);
    if (throttle->rate > 0) {
        if (throttle->next_turn > now + SLACK)
            return throttle->next_turn - now - SLACK;
        throttle->next_turn =
            max_u64(throttle->next_turn, now) + (uint64_t)((double)SECOND / throttle->rate);
    }
    throttle->window.sent++;
    return 0;
}

void throttle_answer(struct throttle *throttle, uint64_t sent, bool refused, uint64_t now)
{
    throttle_advance(throttle, now);
    if (refused)
        throttle->last_refusal = now;
    if (sent < throttle->last_lowered)
        return; /* it speaks of a rate that has been corrected already */
    throttle->window.answered++;
    throttle->window.refused += refused;
}
