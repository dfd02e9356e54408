/* Single values between types, exactly or not at all. For conform.c. The types are not
 * dictionaries. */
#pragma once

#include "arrow/builder.h"

/* Appends element `index`, which is not null, to a builder of `to` or of a dictionary of it. False
 * if that would change the value. */
typedef bool scalar_conversion(const struct arrow_array *from, size_t index,
                               const struct arrow_type *to, struct arrow_builder *builder);

/* NULL if values of the one type are not of the other's sort. */
scalar_conversion *scalar_conversion_for(const struct arrow_type *from,
                                         const struct arrow_type *to);

/* For messages: "the value 300". */
struct scalar_text {
    char text[128];
};
struct scalar_text scalar_text(const struct arrow_array *array, size_t index);
