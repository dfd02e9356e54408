/* The tree that a conformer is. For conform.c and conform_growth.c only. */
#pragma once

#include "sql/conform_scalar.h"

enum step_kind {
    STEP_NULLS,  /* the source has no such field, or its type is null */
    STEP_VALUES, /* one at a time, unless the types are equal */
    STEP_JSON,   /* from Lance's binary form to text */
    STEP_BLOB,   /* from binary values */
    STEP_STRUCT,
    STEP_LIST,
};

#define NO_SOURCE SIZE_MAX

struct step {
    enum step_kind kind;
    const struct arrow_field *to; /* in the conformer's schema */
    const struct step *parent;
    size_t source; /* among the children of the parent's source */
    scalar_conversion *convert;
    struct step *children; /* one for each child of a struct or a list */
};

struct conformer {
    struct arrow_field schema;
    struct step root;
};
