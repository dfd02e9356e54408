/* Values of a fixed width and without nulls, from any page that can hold them. Reads only the
 * chunks that the rows are in. */
#pragma once

#include "lance/column.h"

/* Writes the rows' values, little-endian, to `into`. Fails unless they are `width` bytes each. */
bool lance_read_values(struct lance_source *source, struct lance_rows rows, size_t width,
                       uint8_t *into, struct status *status);

/* Rows [first, first + count) of a column of 64-bit integers, which has to have them. */
bool lance_read_u64(struct lance_source *source, const struct lance_column *column, uint64_t first,
                    size_t count, uint64_t *into, struct status *status);
