#include "net/patience.h"

#include "base/clock.h"

/* Closing a socket that has unread input resets it, and the client may then lose our last reply. So
 * we first stop sending, and drop what arrives until the client closes or this has passed. */
#define LINGER (10 * SECOND)
#define LINGER_WHEN_URGENT (200 * MILLISECOND)
/* While others queue to connect, a connection that is not in use makes room. */
#define IDLE_WHEN_CROWDED (1 * SECOND)

static uint64_t timeout_for(enum awaited what, const struct connection_limits *limits,
                            enum urgency urgency)
{
    switch (what) {
    case AWAITS_REQUEST:
        return min_u64(limits->idle_timeout_ms * MILLISECOND,
                       urgency == URGENCY_NONE ? UINT64_MAX : IDLE_WHEN_CROWDED);
    case AWAITS_HEAD:
        return limits->header_timeout_ms * MILLISECOND;
    case AWAITS_BODY:
        return limits->body_timeout_ms * MILLISECOND;
    case AWAITS_READER:
        return limits->send_timeout_ms * MILLISECOND;
    case AWAITS_CLOSE:
        return urgency == URGENCY_NONE ? LINGER : LINGER_WHEN_URGENT;
    case AWAITS_NOTHING:
        break;
    }
    return UINT64_MAX;
}

bool patience_has_run_out(struct patience *patience, struct wait wait,
                          const struct connection_limits *limits, enum urgency urgency,
                          uint64_t now)
{
    bool is_same = wait.what == patience->wait.what && wait.progress == patience->wait.progress;
    if (is_same && now - patience->since < timeout_for(wait.what, limits, urgency))
        return false;
    *patience = (struct patience){wait, now};
    return is_same;
}

uint64_t patience_period(const struct connection_limits *limits, enum urgency urgency)
{
    uint64_t shortest = UINT64_MAX;
    for (enum awaited what = AWAITS_REQUEST; what <= AWAITS_CLOSE; what++)
        shortest = min_u64(shortest, timeout_for(what, limits, urgency));
    return min_u64(shortest / 4, SECOND);
}
