/* Every join is a nested loop. What keeps it from being quadratic is that its inner side is a
 * lookup by key, which is also what a correlated subquery runs on. */
#include "sql/rel/row_store.h"

enum lookup_state { LOOKUP_STARTED, LOOKUP_MATCHING, LOOKUP_UNMATCHED };

struct lookup_op {
    struct op op;
    struct op *input;
    struct lookup plan;
    struct row_store store;
    bool is_loaded;
    uint8_t *matched; /* a bit for each row, if they are tracked */
    enum lookup_state state;
};

static bool store_row(struct lookup_op *lookup)
{
    struct op *op = &lookup->op;
    struct key_bytes key;
    struct slice row;
    if (!run_key(op->run, lookup->plan.stored, 0, &op->scratch, &key))
        return false;
    if (key.has_null && !lookup->plan.tracks_matches)
        return true;
    return run_pack(op->run, lookup->plan.carried, &op->scratch, &row) &&
           row_store_add(&lookup->store, key_slice(&key), row);
}

static bool load(struct lookup_op *lookup)
{
    if (lookup->is_loaded)
        return true;
    lookup->is_loaded = true;
    op_start(lookup->input);
    for (enum step step; (step = op_next(lookup->input)) != STEP_END;) {
        if (step == STEP_FAILED || !store_row(lookup))
            return false;
        sql_arena_reset(&lookup->op.scratch);
    }
    if (lookup->plan.tracks_matches)
        lookup->matched =
            sql_arena_zeroed(&lookup->op.run->arena, bitmap_size(lookup->store.count));
    return true;
}

static enum step next_stored(struct lookup_op *lookup)
{
    struct op *op = &lookup->op;
    for (;; sql_arena_reset(&op->scratch)) {
        const uint8_t *row;
        uint64_t number;
        enum step step =
            run_tick(op->run) ? row_store_next(&lookup->store, &row, &number) : STEP_FAILED;
        if (step != STEP_ROW)
            return step;
        if (lookup->state == LOOKUP_UNMATCHED && bit_get(lookup->matched, number))
            continue;
        bool holds = true;
        if (!run_unpack(op->run, lookup->plan.carried, row, &op->scratch) ||
            (lookup->state == LOOKUP_MATCHING &&
             !run_test(op->run, lookup->plan.rest, &op->scratch, &holds)))
            return STEP_FAILED;
        if (holds && lookup->matched != NULL)
            bit_set(lookup->matched, number);
        if (holds)
            return STEP_ROW;
    }
}

static void lookup_start(struct op *op)
{
    ((struct lookup_op *)op)->state = LOOKUP_STARTED;
}

static enum step lookup_next(struct op *op)
{
    struct lookup_op *lookup = (struct lookup_op *)op;
    if (lookup->state == LOOKUP_STARTED) {
        struct key_bytes key;
        if (!load(lookup) || !run_key(op->run, lookup->plan.probe, 0, &op->scratch, &key))
            return STEP_FAILED;
        if (key.has_null)
            return STEP_END;
        if (!row_store_seek(&lookup->store, key_slice(&key)))
            return STEP_FAILED;
        lookup->state = LOOKUP_MATCHING;
    }
    return next_stored(lookup);
}

static bool lookup_start_unmatched(struct lookup_op *lookup)
{
    if (!load(lookup))
        return false;
    row_store_seek_all(&lookup->store);
    lookup->state = LOOKUP_UNMATCHED;
    return true;
}

static void lookup_release(struct op *op)
{
    row_store_clear(&((struct lookup_op *)op)->store);
}

struct op *lookup_op_new(struct op *input, const struct lookup *plan)
{
    static const struct op_class class = {lookup_start, lookup_next, lookup_release};
    struct lookup_op *lookup = OP_NEW(input->run, struct lookup_op, &class);
    lookup->input = input;
    lookup->plan = *plan;
    row_store_init(&lookup->store, input->run);
    return &lookup->op;
}

enum join_state {
    JOIN_NEEDS_LEFT,
    JOIN_NO_MATCH_YET,
    JOIN_MATCHED,
    JOIN_LEFTOVERS, /* the left has ended: the right's rows that matched nothing */
};

struct join_op {
    struct op op;
    enum rel_kind kind;
    struct op *left, *right;
    struct slots left_slots, right_slots;
    enum join_state state;
};

static void join_start(struct op *op)
{
    struct join_op *join = (struct join_op *)op;
    join->state = JOIN_NEEDS_LEFT;
    op_start(join->left);
}

static enum step advance_left(struct join_op *join)
{
    enum step step = op_next(join->left);
    if (step == STEP_END && join->kind == REL_FULL_JOIN) {
        join->state = JOIN_LEFTOVERS;
        run_set_null(join->op.run, join->left_slots);
        return row_if(lookup_start_unmatched((struct lookup_op *)join->right));
    }
    join->state = JOIN_NO_MATCH_YET;
    op_start(join->right);
    return step;
}

static enum step join_next(struct op *op)
{
    struct join_op *join = (struct join_op *)op;
    for (;;) {
        enum step step = join->state == JOIN_NEEDS_LEFT ? advance_left(join) : STEP_ROW;
        if (step != STEP_ROW)
            return step;
        step = op_next(join->right);
        if (join->state == JOIN_LEFTOVERS)
            return step;
        if (step != STEP_END) {
            join->state = JOIN_MATCHED;
            return step;
        }
        bool pads = join->state == JOIN_NO_MATCH_YET && join->kind != REL_PRODUCT;
        join->state = JOIN_NEEDS_LEFT;
        if (pads) {
            run_set_null(op->run, join->right_slots);
            return STEP_ROW;
        }
    }
}

struct op *join_op_new(enum rel_kind kind, struct op *left, struct slots left_slots,
                       struct op *right, struct slots right_slots)
{
    static const struct op_class class = {.start = join_start, .next = join_next};
    struct join_op *join = OP_NEW(left->run, struct join_op, &class);
    join->kind = kind;
    join->left = left;
    join->left_slots = left_slots;
    join->right = right;
    join->right_slots = right_slots;
    return &join->op;
}
