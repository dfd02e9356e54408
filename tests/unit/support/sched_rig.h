/* The whole scheduler on one loop, over a store whose reads end when the test says so. */
#pragma once

#include "sched/reader.h"
#include "sched/sched.h"
#include "store/backend.h"

#define OBJECT_SIZE (64 * MIB)
enum { MAX_PENDING = 256, SLOTS = 64, MAX_RANGES = 24 };

struct fake_store {
    struct store store;
    struct object_read *pending[MAX_PENDING]; /* one that was cancelled has a `backend_state` */
    size_t pending_count;
    uint64_t reads;
    uint64_t bytes;
    uint64_t cancels;
};

/* From set_up() to tear_down(). */
extern struct fake_store fake;
extern struct sched *sched;
extern struct object *objects[3]; /* the last is in a bucket of its own */

/* Reads its ranges, and checks every byte. */
struct consumer {
    struct reader *reader; /* NULL once it is done */
    struct byte_range ranges[MAX_RANGES];
    size_t count;
    size_t range; /* where it has got to */
    uint64_t offset;
    size_t failures;
    bool stalled;
};

#define CONSUMER(...)                                                                              \
    {                                                                                              \
        .ranges = {__VA_ARGS__},                                                                   \
        .count = sizeof((struct byte_range[]){__VA_ARGS__}) / sizeof(struct byte_range)            \
    }

void set_up(struct sched_options options);
/* Ends the reads that are left, and checks that the budgets held and nothing leaked. */
void tear_down(void);

/* With a new client, with one that it adopts, and with one that stays the caller's. */
void start(struct consumer *consumer, enum sched_priority priority);
void start_as(struct consumer *consumer, struct sched_client *client);
void start_borrowing(struct consumer *consumer, struct sched_client *client);

/* Ends pending read number `choice`, modulo their count, if there is any. */
void finish_read(uint64_t choice, enum status_code code);
void finish_all_newest_first(void);

/* Runs a step on the loop. What it sets off has happened once settle() returns. */
void on_loop(void (*step)(void *), void *context);
void settle(void);

/* On the loop. The first two are steps, whose context is a consumer. */
void consume(void *context);
void leave_on_loop(void *context);
void complete(size_t index, enum status_code code);

uint64_t end_of(const struct object_read *read);
