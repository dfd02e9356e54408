#include "input.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "lance/checked.h"

void (*fuzz_end_threads)(void);

uint64_t take_number(struct slice *input, size_t width)
{
    uint64_t value = 0;
    slice_take_le(input, width, &value);
    return value;
}

struct slice take_part(struct slice *input)
{
    struct slice part = {0};
    uint64_t size = take_number(input, 2);
    slice_take(input, min_u64(size, input->size), &part);
    return part;
}

char *take_line(struct slice *input)
{
    const uint8_t *end = memchr(input->data, '\n', input->size);
    struct slice line = {0};
    slice_take(input, end != NULL ? (size_t)(end - input->data) : input->size, &line);
    take_number(input, 1);
    return copy_text(line);
}

uint8_t *copy_bytes(struct slice bytes)
{
    return memcpy(xmalloc(bytes.size), bytes.data, bytes.size);
}

char *copy_text(struct slice bytes)
{
    char *text = xcalloc(bytes.size + 1, 1);
    if (bytes.size > 0)
        memcpy(text, bytes.data, bytes.size);
    return text;
}

static char *scratch;

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

static void remove_scratch(void)
{
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_directory(void)
{
    if (scratch == NULL) {
        const char *parent = getenv("TMPDIR");
        scratch = xasprintf("%s/blobd-fuzz-XXXXXX", parent != NULL ? parent : "/tmp");
        REQUIRE(mkdtemp(scratch) != NULL && atexit(remove_scratch) == 0);
    }
    return scratch;
}

char *scratch_file(const char *name, struct slice content)
{
    char *path = xasprintf("%s/%s", scratch_directory(), name);
    /* O_TRUNC would make ext4 write the file out on each close. */
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0 && write(fd, content.data, content.size) == (ssize_t)content.size);
    REQUIRE(ftruncate(fd, (off_t)content.size) == 0);
    close(fd);
    return path;
}

void require_explained(const struct status *status)
{
    if (status->code == STATUS_OK || status->code == STATUS_INTERNAL || status->message[0] == '\0')
        ck_abort_msg("status %d: %s", status->code, status->message);
}
