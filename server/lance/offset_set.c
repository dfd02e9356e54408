#include "lance/offset_set.h"

#include <stdlib.h>

struct offset_word {
    uint32_t first;
    uint32_t absent_before; /* how many offsets below `first` are not in the set */
    uint64_t bits;
};

bool offset_set_add_word(struct offset_set *set, uint32_t first, uint64_t bits,
                         struct status *status)
{
    if (bits == 0)
        return true;
    if (first + (unsigned)__builtin_ctzll(bits) < set->end)
        return DAMAGED(status, "its row offsets repeat or are out of order");
    if (first >= set->end) {
        struct offset_word *words =
            checked_grow(set->words, set->word_count + 1, &set->capacity, sizeof *words, status);
        if (words == NULL)
            return false;
        set->words = words;
        words[set->word_count++] = (struct offset_word){first, first - (uint32_t)set->count, 0};
    }
    set->words[set->word_count - 1].bits |= bits;
    set->count += (unsigned)__builtin_popcountll(bits);
    set->end = (uint64_t)first + 64 - (unsigned)__builtin_clzll(bits);
    return true;
}

bool offset_set_add(struct offset_set *set, uint32_t offset, struct status *status)
{
    return offset_set_add_word(set, offset - offset % 64, UINT64_C(1) << offset % 64, status);
}

void offset_set_clear(struct offset_set *set)
{
    free(set->words);
    *set = (struct offset_set){0};
}

size_t offset_set_footprint(const struct offset_set *set)
{
    return set->capacity * sizeof *set->words;
}

bool offset_set_contains(const struct offset_set *set, uint32_t offset)
{
    if (offset >= set->end)
        return false;
    const struct offset_word *word = set->words;
    for (size_t span = set->word_count; span > 1; span -= span / 2)
        word += word[span / 2].first <= offset ? span / 2 : 0;
    return word->first == offset - offset % 64 && (word->bits >> offset % 64 & 1) != 0;
}

uint64_t offset_set_nth_absent(const struct offset_set *set, uint32_t n)
{
    if (set->word_count == 0 || n < set->words[0].absent_before)
        return n;
    const struct offset_word *word = set->words;
    for (size_t span = set->word_count; span > 1; span -= span / 2)
        word += word[span / 2].absent_before <= n ? span / 2 : 0;

    uint64_t absent = ~word->bits;
    uint32_t skip = n - word->absent_before;
    uint32_t in_word = (uint32_t)__builtin_popcountll(absent);
    if (skip >= in_word)
        return (uint64_t)word->first + 64 + (skip - in_word);
    for (; skip > 0; skip--)
        absent &= absent - 1;
    return word->first + (unsigned)__builtin_ctzll(absent);
}
