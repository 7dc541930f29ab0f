#include "arena.h"

#include <sys/mman.h>

struct Mapping {
  struct Mapping* next;
  size_t size;
  alignas(max_align_t) char bytes[];
};

void* arena_take(struct Arena* arena, size_t size) {
  if (size <= sizeof(arena->stack) - arena->used) {
    char* taken = arena->stack + arena->used;
    arena->used += (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    return taken;
  }
  size += sizeof(struct Mapping);
  struct Mapping* mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    return NULL;
  }
  mapping->next = arena->mappings;
  mapping->size = size;
  arena->mappings = mapping;
  return mapping->bytes;
}

void arena_clear(struct Arena* arena) {
  while (arena->mappings != NULL) {
    struct Mapping* mapping = arena->mappings;
    arena->mappings = mapping->next;
    munmap(mapping, mapping->size);
  }
  arena->used = 0;
}
