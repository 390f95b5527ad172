// Texts in kept memory, and the names and numbers that people write in them.
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/error.h"
#include "common/memory.h"

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

char *kept_text(const char *format, ...) PRINTF_LIKE(1) __attribute__((returns_nonnull));
char *kept_text_v(const char *format, va_list arguments) __attribute__((returns_nonnull));

// NULL is the empty text.
static inline bool text_is_empty(const char *text) { return !text || !*text; }
static inline bool text_equals(const char *one, const char *other) {
    return strcmp(one ? one : "", other ? other : "") == 0;
}

// Collects what is printed to `file`. It must stay where it is until it is finished.
struct text_stream {
    FILE *file;
    char *bytes;
    size_t size;
};

FILE *text_stream_open(struct text_stream *stream) __attribute__((returns_nonnull));
char *text_stream_finish(struct text_stream *stream) __attribute__((returns_nonnull));

struct text_list {
    LIST_OF(const char *);
};

int text_list_find(struct text_list list, const char *text); // -1 where it is not there
void text_list_add(struct text_list *list, const char *format, ...) PRINTF_LIKE(2);
// Passes over an empty text, and one that the list has.
void text_list_add_new(struct text_list *list, const char *format, ...) PRINTF_LIKE(2);
void text_list_extend(struct text_list *list, struct text_list more);
char *text_list_join(struct text_list list, const char *separator);

// The first item of that name in a LIST of structs that start with their names; NULL where there is none.
#define LIST_NAMED(list, name)                                                                               \
    ((ITEM_OF(list) *)list_named((list).values, (list).count, sizeof(ITEM_OF(list)), name))
void *list_named(void *values, int count, size_t size, const char *name);

// The index of `text` among `count` names, in any letter case; -1 where it is none. A name may be NULL.
int name_index(const char *text, const char *const *names, int count);
// The same, with an error that lists the names.
bool name_choose(const char *text, const char *const *names, int count, int *index, struct error *error);

// Where `name` ends in `text`, if it stands there as whole words; else NULL. Letter case, spaces, hyphens and
// underscores do not count, so it finds a catalogue's name in "Meta-Llama-3.1-8B-Instruct".
const char *name_find(const char *text, const char *name);

// " (did you mean NAME?)" for the name that `text` most likely misspells or shortens; "" where none is near.
const char *name_suggestion(const char *text, struct text_list names);

char *text_lower(const char *text) __attribute__((returns_nonnull));

// What the first group of an extended regular expression matches, in any letter case, or without a group the
// whole match; NULL where it does not match.
const char *text_match(const char *text, const char *pattern);

// The text with each path cut to a file's name. Records are made to be shared, and paths name users.
const char *without_paths(const char *text);

// What may stand beside a number.
enum unit {
    UNIT_NONE,
    UNIT_COUNT,  // a whole number: k, M, G, T and KiB to TiB are powers of 1024, and kB to TB of 1000
    UNIT_SIZE,   // the same, but it must say that it is bytes: "17.3 GiB"
    UNIT_AMOUNT, // dollars or things: "$" is passed over, k is a thousand and M a million
    UNIT_SHARE,  // "70%" is 0.7

    // These may have the words of their unit around them, as in "USD 14,500", "0.8 kW" or "DDR5-6400".
    UNIT_DOLLARS, // a price, which never has three decimals
    UNIT_HOURLY,  // dollars an hour
    UNIT_WATTS,
    UNIT_GIB, // of memory modules, whose GB and TB are binary
    UNIT_MTS,
};

static inline bool unit_has_words(enum unit unit) { return unit >= UNIT_DOLLARS; }

// Whether the text has nothing but words of that unit, as the end of a heading such as "Power (kW)" has.
bool unit_is_spelt(const char *text, enum unit unit);

// What is known of how a text marks its decimals. It settles whether 1,234 and 1.234 are a thousand or one.
enum decimal_mark {
    MARK_UNKNOWN,
    MARK_LIKELY_POINT, // 1.234 is one, but 1,234 is in doubt
    MARK_POINT,
    MARK_COMMA,
};

// Reads a number with no thousands marks at *cursor, with its unit, and steps past it. NAN where there is
// none.
double number_take(const char **cursor, enum unit unit);

// The whole text as a number. A message starts with the text in quotes.
bool number_parse(const char *text, enum unit unit, enum decimal_mark mark, double *value,
                  struct error *error);

// The mark that the text can only have, if it is a number with just one; else MARK_UNKNOWN.
enum decimal_mark number_mark(const char *text, enum unit unit);
