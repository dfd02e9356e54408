/* A page: where some rows of one column are, and how they are laid out. */
#pragma once

#include "lance/codec.h"
#include "lance/source.h"

enum lance_layout {
    LANCE_LAYOUT_ALL_NULL,
    LANCE_LAYOUT_CONSTANT,
    LANCE_LAYOUT_FLAT,        /* buffer 0: the values, back to back */
    LANCE_LAYOUT_MINI_BLOCK,  /* buffers: chunk sizes, chunks, and perhaps a dictionary */
    LANCE_LAYOUT_DESCRIPTORS, /* buffers: Blob v2 descriptors, and where each row starts */
};

enum { LANCE_MAX_PAGE_BUFFERS = 3 };

struct lance_mini_block {
    struct lance_codec values; /* with a dictionary, indices into it */
    struct lance_codec dictionary;
    uint64_t dictionary_size; /* 0 if there is none */
    uint8_t size_width;       /* of a chunk's size and of its buffers' sizes */
};

struct lance_page {
    uint64_t first_row;
    uint32_t rows;
    enum lance_layout layout;
    uint8_t width;                                       /* of a value; 0 unless that is fixed */
    struct lance_extent buffers[LANCE_MAX_PAGE_BUFFERS]; /* empty if absent */
    union {
        uint8_t constant[LANCE_MAX_WIDTH];
        struct lance_mini_block mini_block;
        uint8_t level_width; /* descriptors: of the null marker before each row; may be 0 */
    };
};

/* Reads a Page message of any file version. Leaves `first_row` 0. */
bool lance_page_parse(struct slice message, struct lance_page *page, struct status *status);
