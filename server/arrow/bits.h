/* Bitmaps, least significant bit first. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

static inline bool bit_get(const uint8_t *bits, size_t i)
{
    return (bits[i / 8] >> (i % 8)) & 1;
}

static inline void bit_set(uint8_t *bits, size_t i)
{
    bits[i / 8] |= (uint8_t)(1U << (i % 8));
}

static inline size_t bitmap_size(size_t bits)
{
    return bits / 8 + (bits % 8 != 0);
}

/* These two write to bits that are still zero. */
void bits_set(uint8_t *bits, size_t first, size_t count);
void bits_copy(uint8_t *to, size_t to_first, const uint8_t *from, size_t from_first, size_t count);

/* How many are set. */
size_t bits_count(const uint8_t *bits, size_t first, size_t count);
