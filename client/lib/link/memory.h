/* The buffers that a daemon on this host shares with one connection, mapped privately: a
 * program may write to a result, as to its own memory, and neither the daemon nor a child sees it.
 *
 * The daemon writes into one only for a call that names it, or that it was made for. A call names
 * only one that nothing else here refers to, and that no fork() has copied a reference to. */
#pragma once

#include <stdatomic.h>

#include "blobd.h"

struct blobd_memory {
    const uint8_t *data;
    size_t size;
    uint64_t id;

    atomic_uint _refs;
    atomic_bool _is_retired;
    bool _is_new; /* it has come for a call, whose reply has not yet named it */
    uint64_t _used_at;
    uint64_t _faults; /* see private_pages.h */
    uint64_t _forks;  /* that had ended by then */
};

enum { MAX_MEMORIES = 16 };

/* All zeros is empty. It holds a reference to each. */
struct memories {
    blobd_memory *each[MAX_MEMORIES];
    size_t count;
    unsigned misses; /* replies in a row that named a buffer which is not here */
};

/* Adopts a descriptor that the daemon has sent. Whatever is wrong with it shows as a miss. */
void memories_receive(struct memories *memories, int fd);
/* Whether a call should ask for shared memory. If so, `*spare` is a reference to a buffer that it
 * may name, or NULL. */
bool memories_offer(struct memories *memories, uint64_t now, blobd_memory **spare);
/* A reply has named `id`. Puts a reference to that buffer in place of `*held`, which is the call's
 * spare or NULL. False for a miss. */
bool memories_accept(struct memories *memories, uint64_t id, blobd_memory **held);
void memories_clear(struct memories *memories);

/* Before reading a stretch of the buffer that the daemon has just filled. The program may have
 * locked its memory since the call began, which copies the pages as they were. False for a miss. */
bool memory_show_filled(blobd_memory *memory, uint64_t offset, uint64_t size);

/* Returns `memory`. blobd_memory_free() undoes it. */
blobd_memory *memory_ref(blobd_memory *memory);
