/* The fields of the message that describes a constant page. */
#pragma once

enum {
    CONSTANT_LAYERS = 5,
    CONSTANT_VALUE = 6,
    CONSTANT_REPETITION = 7,
    CONSTANT_DEFINITION = 8,
    CONSTANT_REPETITION_COUNT = 9,
    CONSTANT_DEFINITION_COUNT = 10,
    CONSTANT_END,
};
