/* The fields of the message that describes a full-zip page. */
#pragma once

enum {
    ZIP_REPETITION_BITS = 1,
    ZIP_DEFINITION_BITS = 2,
    ZIP_VALUE_BITS = 3,
    ZIP_LENGTH_BITS = 4,
    ZIP_ENTRY_COUNT = 5,
    ZIP_VALUE_COUNT = 6,
    ZIP_VALUES = 7,
    ZIP_LAYERS = 8,
    ZIP_END,
};
