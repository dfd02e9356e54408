/* Making bound expressions: what the parts of the binder share. */
#pragma once

#include "sql/expr/bind.h"

/* Expressions that are NULL, after setting the binder's status. */
#define BIND_INVALID(binder, location, ...)                                                        \
    (sql_error((binder)->source, (location), (binder)->status, STATUS_INVALID_ARGUMENT,            \
               __VA_ARGS__),                                                                       \
     NULL)
#define BIND_UNSUPPORTED(binder, location, ...)                                                    \
    (sql_error((binder)->source, (location), (binder)->status, STATUS_UNIMPLEMENTED, __VA_ARGS__), \
     NULL)
/* The same as expressions that are false. */
#define REJECT(binder, location, ...)                                                              \
    SQL_INVALID((binder)->source, (location), (binder)->status, __VA_ARGS__)
#define REFUSE(binder, location, ...)                                                              \
    SQL_UNSUPPORTED((binder)->source, (location), (binder)->status, __VA_ARGS__)

/* For "%s". */
#define TYPE_NAME(type) ((type) == &INTERVAL_TYPE ? "interval" : arrow_type_name(type).text)

#define BOOL_TYPE arrow_simple(ARROW_BOOL)

/* Adds a position to the binder's failure. Always false. */
bool binder_locate(struct binder *binder, int32_t location);
/* Has binder_clear() call `release`. */
void binder_defer(struct binder *binder, void (*release)(void *object), void *object);

/* A strict EXPR_CALL with a copy of `args`, for its maker to adjust and then pass to expr_finish().
 */
struct expr *expr_start(struct binder *binder, kernel_fn *kernel, const struct arrow_type *type,
                        const struct expr *const *args, size_t count, int32_t location);
/* Folds it if it can. An error is left for evaluation, which may never reach it. */
const struct expr *expr_finish(struct binder *binder, struct expr *expr);

/* True if `expr` is a constant text that spells `word`, in any case. */
bool expr_spells(const struct expr *expr, const char *word);
