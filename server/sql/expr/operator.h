/* Operators, on operands that are already bound. Given a NULL operand, each returns NULL. */
#pragma once

#include "sql/expr/literal.h"

/* `symbol` is one of + - * / % & | ^, or < and > for the shifts. */
const struct expr *expr_arithmetic(struct binder *binder, char symbol, const struct expr *left,
                                   const struct expr *right, int32_t location);
const struct expr *expr_negate(struct binder *binder, const struct expr *operand, int32_t location);
/* The part of expr_arithmetic() for + and - where not both operands are numbers. */
const struct expr *expr_time_arithmetic(struct binder *binder, char symbol, const struct expr *left,
                                        const struct expr *right, int32_t location);

/* A boolean, or the error that `subject`, such as "WHERE", needs one. */
const struct expr *expr_as_boolean(struct binder *binder, const struct expr *operand,
                                   const char *subject);
const struct expr *expr_not(struct binder *binder, const struct expr *operand, int32_t location);
const struct expr *expr_is_null_test(struct binder *binder, const struct expr *operand,
                                     bool negated, int32_t location);
/* IS DISTINCT FROM, or IS NOT DISTINCT FROM if `negated`. */
const struct expr *expr_distinct(struct binder *binder, const struct expr *left,
                                 const struct expr *right, bool negated, int32_t location);
/* `operands` are the subject, the low end and the high end, none NULL. They are overwritten. */
const struct expr *expr_between(struct binder *binder, const struct expr *operands[3],
                                int32_t location);
/* `operands` are the subject and then the members, none NULL. They are overwritten. */
const struct expr *expr_in_list(struct binder *binder, const struct expr **operands, size_t count,
                                int32_t location);
/* True if DataFusion turns IN with `count` members into `=`, for which -0 equals 0. */
bool expr_in_is_equality(const struct expr *subject, size_t count);
/* expr_in_list() for a list that the token pass left in the text at `offset`. With `adapt`, each
 * member goes through literal_adapt(). */
const struct expr *expr_in_text(struct binder *binder, const struct expr *subject, int32_t offset,
                                bool adapt, int32_t location);

/* `operands` are `count` tests, `count` results, the ELSE result and, if `simple`, the value that
 * the tests are compared with. None is NULL. They are overwritten. */
const struct expr *expr_case(struct binder *binder, const struct expr **operands, size_t count,
                             bool simple, int32_t location);
