#include "sql/expr/expr.h"

static bool same_set(const struct value_set *a, const struct value_set *b)
{
    if (a->count != b->count || a->exact != b->exact || !arrow_type_equals(a->type, b->type))
        return false;
    for (size_t i = 0; i < a->count; i++)
        if (!value_set_has(b, &a->values[i]))
            return false;
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): the binder has checked SQL_MAX_DEPTH. */

bool expr_equals(const struct expr *a, const struct expr *b)
{
    if (a->kind != b->kind || a->kernel != b->kernel || a->variant != b->variant ||
        a->arg_count != b->arg_count || !arrow_type_equals(a->type, b->type))
        return false;
    if (a->kind == EXPR_CONSTANT)
        return value_compare_exact(a->type, &a->constant, &b->constant) == 0;
    if (a->kind == EXPR_SLOT)
        return a->slot == b->slot;
    for (size_t i = 0; i < a->arg_count; i++)
        if (!expr_equals(a->args[i], b->args[i]))
            return false;
    return a->kind != EXPR_IN_SET || same_set(a->set, b->set);
}

void expr_each_slot(const struct expr *expr, void (*visit)(void *context, const struct expr *slot),
                    void *context)
{
    if (expr->kind == EXPR_SLOT)
        visit(context, expr);
    for (size_t i = 0; i < expr->arg_count; i++)
        expr_each_slot(expr->args[i], visit, context);
}

/* NOLINTEND(misc-no-recursion) */
