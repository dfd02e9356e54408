/* nghttp2's allocator.
 *
 * A session gets a buffer as large as its largest frame, though payload never passes through it.
 * From malloc() that buffer comes to lie on pages that were in use before, and so in time each
 * connection keeps a megabyte resident. Here a large block is a fresh mapping, which costs what is
 * touched. */
#pragma once

#include <nghttp2/nghttp2.h>

nghttp2_mem http2_memory(void);
