#include "common/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base.h"
#include "common/error.h"

void *or_exit(void *memory) {
    if (memory) return memory;
    fputs("moebench: out of memory\n", stderr);
    exit(STATUS_UNABLE);
}

void *allocate(size_t count, size_t size) { return or_exit(calloc(MAX(count, 1), size)); }

void *reallocate(void *memory, size_t count, size_t size) {
    return or_exit(reallocarray(memory, MAX(count, 1), size));
}

char *format_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_exit(length < 0 ? NULL : text);
}

static struct kept_block {
    struct kept_block *earlier;
    max_align_t bytes[];
} * newest_kept;

void *keep(size_t count, size_t size) {
    size_t bytes = 0;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) or_exit(NULL);
    struct kept_block *block = allocate(1, sizeof *block + bytes);
    block->earlier = newest_kept;
    newest_kept = block;
    return block->bytes;
}

void *keep_copy(const void *value, size_t size) { return memcpy(keep(1, size), value, size); }

const void *kept_mark(void) { return newest_kept; }

void kept_release(const void *mark) {
    for (struct kept_block *earlier = NULL; newest_kept != mark; newest_kept = earlier) {
        earlier = newest_kept->earlier;
        free(newest_kept);
    }
}

struct __attribute__((may_alias)) any_list {
    LIST_OF(char);
};

void *list_add(void *list, const void *value, size_t size) {
    struct any_list *any = list;
    if (any->count >= any->capacity) {
        any->capacity = MAX(2 * any->count, 2);
        char *larger = keep(any->capacity, size);
        any->values = any->count ? memcpy(larger, any->values, any->count * size) : larger;
    }
    return memcpy(any->values + any->count++ * size, value, size);
}

struct sorting {
    const char *values;
    size_t size;
    int (*compare)(const void *, const void *);
};

static int compare_at(const void *left, const void *right, void *context) {
    const struct sorting *sorting = context;
    int one = *(const int *)left, other = *(const int *)right;
    int order =
        sorting->compare(sorting->values + one * sorting->size, sorting->values + other * sorting->size);
    return order ? order : one - other;
}

// The sorted values are a new array, so a copy of the list keeps its order.
void list_sort(void *list, size_t size, int (*compare)(const void *, const void *)) {
    struct any_list *any = list, sorted = {0};
    int *order = allocate(any->count, sizeof *order);
    for (int index = 0; index < any->count; index++) order[index] = index;
    qsort_r(order, any->count, sizeof *order, compare_at, &(struct sorting){any->values, size, compare});
    for (int index = 0; index < any->count; index++)
        list_add(&sorted, any->values + order[index] * size, size);
    free(order);
    *any = sorted;
}

bool int_list_has(struct int_list list, int value) {
    FOR_EACH (known, list)
        if (*known == value) return true;
    return false;
}

int int_list_max(struct int_list list) {
    int most = 0;
    FOR_EACH (value, list) most = MAX(most, *value);
    return most;
}
