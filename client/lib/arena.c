#include "arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "common.h"

/* Holds all that a batch of 64 requests needs. */
enum { BLOCK_SIZE = 8192 };

struct arena_block {
    struct arena_block *next;
    size_t used;
    size_t capacity;
    alignas(max_align_t) uint8_t bytes[];
};

static struct arena_block *add_block(struct arena *arena, size_t size)
{
    size_t capacity = size > BLOCK_SIZE ? size : BLOCK_SIZE;
    struct arena_block *block = malloc(sizeof *block + capacity);
    if (block != NULL) {
        *block = (struct arena_block){.next = arena->blocks, .capacity = capacity};
        arena->blocks = block;
    }
    return block;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    struct arena_block *block = NULL;
    size_t bytes = 0;
    if (!__builtin_mul_overflow(count, size, &bytes) && bytes < SIZE_MAX / 2) {
        bytes = (bytes + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
        block = arena->blocks;
        if (block == NULL || bytes > block->capacity - block->used)
            block = add_block(arena, bytes);
    }
    if (block == NULL) {
        arena->failed = true;
        return NULL;
    }
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

void *arena_copy(struct arena *arena, const void *data, size_t count, size_t size)
{
    void *copy = data == NULL ? NULL : arena_alloc(arena, count, size);
    return copy == NULL ? NULL : memcpy(copy, data, count * size);
}

char *arena_copy_string(struct arena *arena, const char *text)
{
    return text == NULL ? NULL : arena_copy(arena, text, strlen(text) + 1, 1);
}

static void *allocate_part(void *arena, size_t size)
{
    return arena_alloc(arena, 1, size);
}

static void keep_part(void *arena, void *part)
{
    (void)arena, (void)part;
}

void *arena_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                   size_t size, blobd_error *error)
{
    ProtobufCAllocator allocator = {allocate_part, keep_part, arena};
    void *message = protobuf_c_message_unpack(type, &allocator, size, data);
    if (message == NULL && arena->failed)
        (void)NO_MEMORY(error);
    else if (message == NULL)
        (void)BAD_REPLY(error, "not a %s", type->short_name);
    return message;
}

void arena_clear(struct arena *arena)
{
    while (arena->blocks != NULL) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->failed = false;
}
