/* What the fuzz targets share. Each file in targets/ is a program of its own, linked with either
 * libfuzzer.c or replay.c. A target fails by crashing, by leaking, or through REQUIRE(). */
#pragma once

#include <stdlib.h>

#include "base/alloc.h"
#include "base/bytes.h"
#include "base/status.h"
#include "support/unit.h"

/* Each target defines it. `input` is an allocation of exactly its size. */
void fuzz_one(struct slice input);

/* Consumes a little-endian number of 1 to 8 bytes. It is 0 if the input is too short. */
uint64_t take_number(struct slice *input, size_t width);
/* Consumes a 16-bit length and as many bytes as there are of it. */
struct slice take_part(struct slice *input);
/* Consumes a line. The caller frees it. */
char *take_line(struct slice *input);

/* Copies, which the caller frees, so that ASan sees a read past the end of a part. */
uint8_t *copy_bytes(struct slice bytes);
char *copy_text(struct slice bytes);

/* A directory that goes when the program ends. */
const char *scratch_directory(void);
/* Replaces a file in it. The caller frees the path. */
char *scratch_file(const char *name, struct slice content);

/* A failure has to blame the input, and in words. `status` was all zeros before the call. */
void require_explained(const struct status *status);

/* A target with threads sets this. Once thread ids have wrapped, LeakSanitizer takes a live thread
 * for an ended one with the same id, and its data for leaks. */
extern void (*fuzz_end_threads)(void);
