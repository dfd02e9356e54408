#include "support/mutate.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "support/unit.h"

enum { VARIANTS = 20000, MAX_EDITS = 3 };

static void edit(char *text, const char *seed, uint64_t *state)
{
    size_t length = strlen(text);
    if (length == 0)
        return;
    size_t at = random_below(state, length);
    switch (random_below(state, 4)) {
    case 0:
        text[at] = '\0';
        break;
    case 1:
        text[at] = (char)random_next(state);
        break;
    case 2:
        text[at] = seed[random_below(state, strlen(seed))];
        break;
    default:
        memmove(text + at, text + at + 1, length - at);
    }
}

void each_mutation(const char *seed, void (*check)(char *text))
{
    uint64_t state = strlen(seed);
    for (int i = 0; i < VARIANTS; i++) {
        char *draft = xstrdup(seed);
        for (int edits = 0; edits <= i % MAX_EDITS; edits++)
            edit(draft, seed, &state);
        char *exact = xstrdup(draft);
        check(exact);
        free(exact);
        free(draft);
    }
}
