/* One column of a data file: its pages, found through the file's footer. */
#pragma once

#include "lance/page.h"

/* Owns `pages`, none of which is empty. Once open, any thread may use it. */
struct lance_column {
    struct lance_page *pages;
    size_t page_count;
    uint64_t rows;
};

/* Refuses a data file's version, as a manifest gives it, unless it is 2.0, 2.1 or 2.2. */
bool lance_check_file_version(uint32_t major, uint32_t minor, struct status *status);

/* Reads only near the end of the file. On failure there is nothing to clear. */
bool lance_column_open(struct lance_source *source, uint32_t number, struct lance_column *column,
                       struct status *status);
void lance_column_clear(struct lance_column *column);

/* Some rows of one page. */
struct lance_rows {
    const struct lance_page *page;
    uint32_t first; /* within the page */
    uint32_t count;
};

/* The rows from `first` on that one page holds, at most `count`. `first` is below column->rows. */
struct lance_rows lance_column_rows(const struct lance_column *column, uint64_t first,
                                    uint64_t count);
