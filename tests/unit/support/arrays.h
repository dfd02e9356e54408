/* Checks of Arrow arrays that share no code with the builders. */
#pragma once

#include "arrow/array.h"

/* Fails the test unless the array keeps every promise of arrow/array.h. Touches all its bytes. */
void require_valid(const struct arrow_array *array);

bool same_element(const struct arrow_array *a, size_t i, const struct arrow_array *b, size_t j);
