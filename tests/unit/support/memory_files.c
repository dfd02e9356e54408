#include "support/memory_files.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "support/unit.h"

struct open_column {
    struct lance_open_column open;
    struct lance_column column;
};

static struct lance_open_column *open_column(const struct lance_files *files, int32_t field,
                                             struct status *status)
{
    struct memory_source *memory = &CONTAINER_OF(files, struct memory_files, files)->memory;
    struct open_column *column = NEW(struct open_column);
    uint32_t number;
    REQUIRE(lance_fragment_find(files->fragment, field, &number) != NULL);
    column->open = (struct lance_open_column){&memory->source, &column->column};
    if (lance_column_open(&memory->source, number, &column->column, status))
        return &column->open;
    free(column);
    return NULL;
}

static void close_column(struct lance_open_column *open)
{
    struct open_column *column = CONTAINER_OF(open, struct open_column, open);
    lance_column_clear(&column->column);
    free(column);
}

static void blame(const struct lance_open_column *column, struct status *status)
{
    (void)column;
    status_prefix(status, "the file");
}

struct memory_files memory_files(const struct lance_fragment *fragment, struct slice file)
{
    return (struct memory_files){{fragment, open_column, close_column, blame}, memory_source(file)};
}
