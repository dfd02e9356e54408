/* Evaluation. An error names its cause and its position in the user's text. */
#pragma once

#include "sql/expr/expr.h"

/* Slot `s` is values[s] or, if `values` is NULL, element `row` of columns[s]. Only the slots that
 * the expression mentions are looked at. */
struct expr_input {
    const struct value *values;
    const struct arrow_array *const *columns;
    size_t row;
};

/* `*out` borrows from the input, the expression and `scratch`, which the caller resets. */
bool expr_eval(const struct expr *expr, const struct expr_input *input, struct sql_arena *scratch,
               struct value *out, struct status *status);

/* Keeps, in order, those of the `*count` rows for which a boolean is true. Much quicker than
 * expr_eval() on each. Resets `scratch`. */
bool expr_select(const struct expr *expr, const struct arrow_array *const *columns, uint32_t *rows,
                 size_t *count, struct sql_arena *scratch, struct status *status);
