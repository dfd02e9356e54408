/* How long a connection waits for its peer. Plain functions of a time value.
 *
 * Nothing is timed on the path of a request. Each loop looks at its connections now and then, and
 * a wait that looks the same for too long has run out. So a timeout is never early, and is late by
 * at most two periods. */
#pragma once

#include "net/limits.h"

enum awaited {
    AWAITS_NOTHING, /* the next move is ours */
    AWAITS_REQUEST,
    AWAITS_HEAD,
    AWAITS_BODY,
    AWAITS_READER, /* the peer takes no more of what it asked for */
    AWAITS_CLOSE,  /* all is sent */
};

/* A body has progressed when this much more of it has come, so a trickle does not count. */
#define BODY_STEP (16 * KIB)

struct wait {
    enum awaited what;
    uint64_t progress; /* any number that changes when the time is to start anew */
};

/* How badly the connections' places are wanted. */
enum urgency { URGENCY_NONE, URGENCY_CROWDED, URGENCY_DRAINING };

/* All zeros awaits nothing. */
struct patience {
    struct wait wait;
    uint64_t since;
};

/* Takes note of `wait`. True if it has lasted too long, and then the time starts anew. */
bool patience_has_run_out(struct patience *patience, struct wait wait,
                          const struct connection_limits *limits, enum urgency urgency,
                          uint64_t now);

/* The time between two looks. */
uint64_t patience_period(const struct connection_limits *limits, enum urgency urgency);
