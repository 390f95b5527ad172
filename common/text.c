#include "common/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/stat.h>

char *kept_text_v(const char *format, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    size_t size = (size_t)MAX(length, 0) + 1;
    va_end(again);
    char *text = keep(size, 1);
    vsnprintf(text, size, format, arguments);
    return text;
}

char *kept_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = kept_text_v(format, arguments);
    va_end(arguments);
    return text;
}

FILE *text_stream_open(struct text_stream *stream) {
    return stream->file = or_exit(open_memstream(&stream->bytes, &stream->size));
}

char *text_stream_finish(struct text_stream *stream) {
    fclose(stream->file);
    char *text = keep_copy(or_exit(stream->bytes), stream->size + 1);
    free(stream->bytes);
    return text;
}

int text_list_find(struct text_list list, const char *text) {
    for (int index = 0; index < list.count; index++)
        if (text_equals(list.values[index], text)) return index;
    return -1;
}

void text_list_add(struct text_list *list, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    LIST_ADD(*list, kept_text_v(format, arguments));
    va_end(arguments);
}

void text_list_add_new(struct text_list *list, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = kept_text_v(format, arguments);
    va_end(arguments);
    if (*text && text_list_find(*list, text) < 0) LIST_ADD(*list, text);
}

void text_list_extend(struct text_list *list, struct text_list more) {
    FOR_EACH (text, more) LIST_ADD(*list, *text);
}

char *text_list_join(struct text_list list, const char *separator) {
    struct text_stream joined;
    text_stream_open(&joined);
    FOR_EACH (text, list) fprintf(joined.file, "%s%s", text == list.values ? "" : separator, *text);
    return text_stream_finish(&joined);
}

int name_index(const char *text, const char *const *names, int count) {
    for (int index = 0; index < count; index++)
        if (names[index] && !strcasecmp(text, names[index])) return index;
    return -1;
}

bool name_choose(const char *text, const char *const *names, int count, int *index, struct error *error) {
    int found = name_index(text, names, count);
    if (found >= 0) {
        *index = found;
        return true;
    }
    struct text_list known = {0};
    for (int at = 0; at < count; at++)
        if (names[at]) LIST_ADD(known, names[at]);
    return FAIL(error, STATUS_BAD_INPUT, "'%.60s' is not one of %s", text, text_list_join(known, ", "));
}

static const char *past_separators(const char *text) {
    while (*text == ' ' || *text == '-' || *text == '_') text++;
    return text;
}

static bool continues_word(const char *text) {
    return isalnum((unsigned char)*text) || (*text == '.' && isdigit((unsigned char)text[1]));
}

static const char *end_of_match(const char *text, const char *name) {
    while (*(name = past_separators(name))) {
        text = past_separators(text);
        if (tolower((unsigned char)*text++) != tolower((unsigned char)*name++)) return NULL;
    }
    return continues_word(text) ? NULL : text;
}

const char *name_find(const char *text, const char *name) {
    for (const char *start = text; *start; start++) {
        const char *end = start == text || !continues_word(start - 1) ? end_of_match(start, name) : NULL;
        if (end) return end;
    }
    return NULL;
}

static const char SEPARATORS[] = " =:'\"", SLASHES[] = "/\\";

static bool starts_a_path(const char *text) { return *text && strchr("/\\.~", *text); }

static bool has_slash(const char *text, size_t length) {
    return memchr(text, '/', length) || memchr(text, '\\', length);
}

// A path runs on over spaces while more of it follows, as in "/home/Jo Doe/model.gguf".
static size_t word_length(const char *text) {
    size_t length = strcspn(text, SEPARATORS);
    if (!starts_a_path(text) || !has_slash(text, length)) return length;
    for (size_t end = length; text[end] == ' ' && text[end + 1] != '-' && !starts_a_path(text + end + 1);) {
        size_t start = end + 1;
        end = start + strcspn(text + start, SEPARATORS);
        if (has_slash(text + start, end - start)) length = end;
    }
    return length;
}

// One slash between two words, as in tok/s, is no path.
static const char *file_name_in(const char *word) {
    const char *first = strpbrk(word, SLASHES), *last = first;
    for (const char *next = first; next; next = strpbrk(next + 1, SLASHES)) last = next;
    if (!first || (first == last && !starts_a_path(word))) return word;
    struct stat status;
    return stat(word, &status) == 0 && S_ISDIR(status.st_mode) ? "DIR" : last + 1;
}

const char *without_paths(const char *text) {
    struct text_stream plain;
    text_stream_open(&plain);
    while (*text) {
        int length = (int)word_length(text);
        fputs(file_name_in(kept_text("%.*s", length, text)), plain.file);
        text += length;
        if (*text) fputc(*text++, plain.file);
    }
    return text_stream_finish(&plain);
}

void *list_named(void *values, int count, size_t size, const char *name) {
    for (char *item = values; count-- > 0; item += size)
        if (text_equals(*(const char **)item, name)) return item;
    return NULL;
}
