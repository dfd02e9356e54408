/* Seeded damage to a text, for parsers. */
#pragma once

/* Calls `check` on many variants of `seed`: cut short, with characters changed, dropped or moved.
 * Each is in an allocation of exactly its size, so that a sanitizer sees any read past its end, and
 * `check` may change it. */
void each_mutation(const char *seed, void (*check)(char *text));
