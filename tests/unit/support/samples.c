#include "support/samples.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "support/unit.h"

static glob_t find(const char *pattern)
{
    glob_t found;
    char *path = xasprintf("tests/data/%s", pattern);
    ck_assert_msg(glob(path, 0, NULL, &found) == 0, "nothing matches %s", path);
    free(path);
    return found;
}

static struct buffer read_file(const char *path)
{
    struct buffer content = {0};
    uint8_t part[4096];
    FILE *file = fopen(path, "rb");
    ck_assert_ptr_nonnull(file);
    for (size_t size; (size = fread(part, 1, sizeof part, file)) > 0;)
        buffer_append(&content, part, size);
    fclose(file);
    return content;
}

struct buffer sample_read(const char *pattern)
{
    glob_t found = find(pattern);
    struct buffer content = read_file(found.gl_pathv[0]);
    globfree(&found);
    return content;
}

void samples_each(const char *pattern, sample_visitor *visit, void *context)
{
    glob_t found = find(pattern);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct buffer content = read_file(found.gl_pathv[i]);
        visit(slice_of_buffer(content), context);
        buffer_clear(&content);
    }
    globfree(&found);
}

void damage_each(struct slice file, size_t count, sample_visitor *visit, void *context)
{
    uint64_t seed = file.size;
    for (size_t i = 0; i < count; i++) {
        size_t size = i % 8 == 0 ? random_below(&seed, file.size) : file.size;
        uint8_t *copy = memcpy(xmalloc(size), file.data, size);
        for (size_t changes = size < file.size ? 0 : 1 + i % 3; changes > 0; changes--) {
            /* Half of the changes go to the end, where every format keeps its metadata. */
            size_t reach = random_below(&seed, 2) == 0 ? min_u64(size, 1024) : size;
            uint8_t *byte = &copy[size - 1 - random_below(&seed, reach)];
            if (random_below(&seed, 4) == 0)
                *byte = 0xFF;
            else
                *byte ^= (uint8_t)(1U << random_below(&seed, 8));
        }
        visit((struct slice){copy, size}, context);
        free(copy);
    }
}

void expect_refusal(const struct status *status)
{
    REQUIRE(status->code == STATUS_DATA_LOSS || status->code == STATUS_UNIMPLEMENTED ||
            status->code == STATUS_RESOURCE_EXHAUSTED);
    REQUIRE(status->message[0] != '\0');
}

static bool read_memory(struct lance_source *source, struct lance_extent extent, uint8_t *into,
                        struct status *status)
{
    (void)status;
    struct memory_source *memory = CONTAINER_OF(source, struct memory_source, source);
    REQUIRE(extent.size > 0 && range_fits(extent.offset, extent.size, source->size));
    memcpy(into, memory->data + extent.offset, extent.size);
    memory->reads++;
    return true;
}

struct memory_source memory_source(struct slice file)
{
    return (struct memory_source){.source = {.size = file.size, .read = read_memory},
                                  .data = file.data};
}
