/* What the binder and the namer both read from a parse tree. */
#pragma once

#include "sql/expr/bind.h"

/* The name of the function as DataFusion knows it, whatever PostgreSQL's grammar made of it. NULL
 * if the user qualified it. */
const char *syntax_function_name(const struct sql_source *source, const PgQuery__FuncCall *call);

/* A function for which PostgreSQL has a node of its own, such as COALESCE or ARRAY[...]. */
struct keyword_call {
    const char *name;
    PgQuery__Node *const *args;
    size_t count;
};

/* False if `node` is not one of those. */
bool syntax_keyword_call(const PgQuery__Node *node, struct keyword_call *out);

/* The symbol of an A_Expr, or "" if the user qualified it. */
const char *syntax_operator(const PgQuery__AExpr *operation);
/* True for `x IN (...)`, `LIKE` and the others when NOT precedes them. */
bool syntax_is_negated(const PgQuery__AExpr *operation);

/* Has the scope resolve a ColumnRef. */
bool syntax_resolve(struct binder *binder, struct expr_scope *scope, const PgQuery__ColumnRef *ref,
                    struct resolved_column *out);
