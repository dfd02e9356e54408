/* Reads the JSON of a request straight into its destination. Plain functions over bytes.
 *
 * jansson would refuse row ids from 2^63 up, and would build a tree of twenty times the body's size
 * that no quota pays for. This allocates nothing, and goes only as deep as its caller does. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

/* Every function skips white space first, and on failure fills in `status`. */
struct json_input {
    char *start;
    char *at;
    char *end;
    struct status *status;
};

/* Each of these must read exactly one value. */
typedef bool json_member_reader(struct json_input *input, const char *key, void *context);
typedef bool json_element_reader(struct json_input *input, void *context);

/* The first character of what comes next; 0 at the end. */
char json_input_peek(struct json_input *input);
/* Reads the value and returns true only if it is `null`. */
bool json_input_null(struct json_input *input);
/* The same for `null`, `false`, `[]` and `{}`, which are how clients leave an option unset. */
bool json_input_unset(struct json_input *input);

bool json_input_bool(struct json_input *input, bool *value);
bool json_input_u64(struct json_input *input, uint64_t *value);
/* Decodes in place: the result is UTF-8 without a NUL, and points into the input. */
bool json_input_text(struct json_input *input, const char **text);
bool json_input_array(struct json_input *input, json_element_reader *read, void *context);
bool json_input_object(struct json_input *input, json_member_reader *read, void *context);
/* Fails if anything is left. */
bool json_input_end(struct json_input *input);
