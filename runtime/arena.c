#include "runtime/runtime.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

bool arena_open(struct arena *arena, const struct topology *topology, int node, size_t bytes,
                struct error *error) {
    size_t capacity = round_up((int64_t)MAX(bytes, 1), HUGE_PAGE_BYTES);
    uint8_t *mapping =
        mmap(NULL, capacity + HUGE_PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return FAIL(error, STATUS_UNABLE, "cannot map %.2f GB: %s", (double)bytes / 1e9, strerror(errno));

    // Only an aligned range gets huge pages, so map one too many and trim both ends.
    size_t lead = -(uintptr_t)mapping % HUGE_PAGE_BYTES;
    if (lead) munmap(mapping, lead);
    munmap(mapping + lead + capacity, HUGE_PAGE_BYTES - lead);
    *arena = (struct arena){.base = mapping + lead, .capacity = capacity};
    madvise(arena->base, capacity, MADV_HUGEPAGE);
    if (node >= 0) topology_bind_memory(topology, arena->base, capacity, 1U << node);
    return true;
}

void arena_close(struct arena *arena) {
    if (arena->base) munmap(arena->base, arena->capacity);
    *arena = (struct arena){0};
}

void *arena_take(struct arena *arena, size_t bytes) {
    size_t offset = arena->used;
    arena->used += round_up((int64_t)bytes, CACHE_LINE);
    if (!arena->base) return NULL;
    assert(arena->used <= arena->capacity);
    return arena->base + offset;
}

void arena_touch(const struct arena *arena, int part, int parts) {
    struct range pages = even_part((int)(arena->capacity / HUGE_PAGE_BYTES), part, parts);
    for (size_t at = (size_t)pages.first * HUGE_PAGE_BYTES; at < (size_t)pages.end * HUGE_PAGE_BYTES;
         at += SMALLEST_PAGE_BYTES)
        ((volatile uint8_t *)arena->base)[at] = 0;
}
