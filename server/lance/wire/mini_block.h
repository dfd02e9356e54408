/* The fields of the message that describes a mini-block page. */
#pragma once

enum {
    MINI_REPETITION = 1,
    MINI_DEFINITION = 2,
    MINI_VALUES = 3,
    MINI_DICTIONARY = 4,
    MINI_DICTIONARY_SIZE = 5,
    MINI_LAYERS = 6,
    MINI_BUFFER_COUNT = 7,
    MINI_INDEX_DEPTH = 8,
    MINI_VALUE_COUNT = 9,
    MINI_LARGE_CHUNKS = 10,
    MINI_END,
};
