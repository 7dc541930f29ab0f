#pragma once

#include <stdalign.h>
#include <stddef.h>

// Memory for one answer, without malloc, so that a signal handler may use it. It lives on the stack, and is
// small enough for an alternate signal stack. A rare large answer, such as a list of a thousand cores, goes
// on in pages of its own. Zero is an empty arena.
struct Arena {
  alignas(max_align_t) char stack[3072];
  size_t used;
  struct Mapping* mappings;
};

// Null if there is no memory.
void* arena_take(struct Arena* arena, size_t size);
// Gives everything back.
void arena_clear(struct Arena* arena);
