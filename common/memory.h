// Heap allocation for bookkeeping. It never returns NULL: the process exits with STATUS_UNABLE instead.
// Weights and caches are planned first and live in arenas.
#pragma once

#include "common/base.h"

// Passes on what a library allocated, unless that is NULL.
void *or_exit(void *memory) __attribute__((returns_nonnull));

// The caller frees these.
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull)); // zeroed
void *reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

// Kept memory lives until the process ends. Options, records and what is made of them are kept, so they share
// texts and lists freely, and nobody owns them. It is for the main thread, and not for hot loops.
void *keep(size_t count, size_t size) __attribute__((returns_nonnull)); // zeroed
void *keep_copy(const void *value, size_t size) __attribute__((returns_nonnull));
#define KEEP(value) ((__typeof__(value) *)keep_copy(&(value), sizeof(value)))

// Frees all that was kept after the mark was taken, for a process that reads input after input.
const void *kept_mark(void);
void kept_release(const void *mark);

// A growing array in kept memory, which starts as {0}. Copies share their values, so add to only one of them.
#define LIST_OF(type)                                                                                        \
    int count, capacity;                                                                                     \
    type *values /* NOLINT(bugprone-macro-parentheses) */
#define LIST(type)                                                                                           \
    struct {                                                                                                 \
        LIST_OF(type);                                                                                       \
    }
#define ITEM_OF(list) __typeof__(*(list).values)

// Takes a value or an initialiser, and returns its place in the list, which holds until the next addition.
#define LIST_ADD(list, ...) list_add(&(list), (ITEM_OF(list)[]){__VA_ARGS__}, sizeof(ITEM_OF(list)[1]))
void *list_add(void *list, const void *value, size_t size) __attribute__((returns_nonnull));

// The sort is stable.
#define LIST_SORT(list, compare) list_sort(&(list), sizeof(ITEM_OF(list)[1]), compare)
void list_sort(void *list, size_t size, int (*compare)(const void *, const void *));

// `item` points to each value in turn.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH(item, list)                                                                                 \
    for (ITEM_OF(list) *item = (list).values, *item##_end = (item) ? (item) + (list).count : NULL;           \
         (item) != item##_end; (item)++)
// NOLINTEND(bugprone-macro-parentheses)

struct int_list {
    LIST_OF(int);
};

bool int_list_has(struct int_list list, int value);
int int_list_max(struct int_list list); // 0 for an empty one
