#include "arrow/bits.h"

#include <string.h>

void bits_set(uint8_t *bits, size_t first, size_t count)
{
    size_t end = first + count;
    for (; first < end && first % 8 != 0; first++)
        bit_set(bits, first);
    size_t whole = (end - first) / 8;
    memset(bits + first / 8, 0xff, whole);
    for (first += 8 * whole; first < end; first++)
        bit_set(bits, first);
}

void bits_copy(uint8_t *to, size_t to_first, const uint8_t *from, size_t from_first, size_t count)
{
    while (count > 0) {
        size_t step = 1;
        if (to_first % 8 == 0 && count >= 8) {
            const uint8_t *source = from + from_first / 8;
            unsigned shift = from_first % 8;
            unsigned spill = shift != 0 ? (unsigned)source[1] << (8 - shift) : 0;
            to[to_first / 8] = (uint8_t)((unsigned)source[0] >> shift | spill);
            step = 8;
        } else if (bit_get(from, from_first)) {
            bit_set(to, to_first);
        }
        to_first += step;
        from_first += step;
        count -= step;
    }
}

size_t bits_count(const uint8_t *bits, size_t first, size_t count)
{
    size_t end = first + count, total = 0;
    for (; first < end && first % 8 != 0; first++)
        total += bit_get(bits, first);
    for (uint64_t word; end - first >= 64; first += 64) {
        memcpy(&word, bits + first / 8, sizeof word);
        total += (size_t)__builtin_popcountll(word);
    }
    for (; first < end; first++)
        total += bit_get(bits, first);
    return total;
}
