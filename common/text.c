#include "common/text.h"

#include <ctype.h>
#include <regex.h>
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
    return FAIL(error, STATUS_BAD_INPUT, "'%.60s' is not one of %s%s", text, text_list_join(known, ", "),
                name_suggestion(text, known));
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

enum { LONGEST_COMPARED = 64 };

static char *letters_and_digits(const char *text) {
    char *plain = text_lower(text), *to = plain;
    for (const char *at = plain; *at && to < plain + LONGEST_COMPARED; at++)
        if (isalnum((unsigned char)*at)) *to++ = *at;
    *to = '\0';
    return plain;
}

// The fewest letters to add, drop, change or swap with their neighbour.
static int edit_distance(const char *one, const char *other) {
    int rows = (int)strlen(one), columns = (int)strlen(other),
        edits[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {0};
    for (int row = 0; row <= rows; row++)
        for (int column = 0; column <= columns; column++) {
            int *least = &edits[row][column];
            *least = row + column;
            if (!row || !column) continue;
            *least = MIN(edits[row - 1][column], edits[row][column - 1]) + 1;
            *least = MIN(*least, edits[row - 1][column - 1] + (one[row - 1] != other[column - 1]));
            if (row > 1 && column > 1 && one[row - 1] == other[column - 2] &&
                one[row - 2] == other[column - 1])
                *least = MIN(*least, edits[row - 2][column - 2] + 1);
        }
    return edits[rows][columns];
}

const char *name_suggestion(const char *text, struct text_list names) {
    const char *plain = letters_and_digits(text), *nearest = NULL;
    int length = (int)strlen(plain);
    double least = MIN(3, (length + 1) / 3) + 1;
    FOR_EACH (name, names) {
        const char *other = letters_and_digits(*name);
        double distance = edit_distance(plain, other);
        if (length > 2 && !strncmp(plain, other, (size_t)length)) distance = MIN(distance, 1.5);
        if (distance >= least) continue;
        least = distance;
        nearest = *name;
    }
    return nearest ? kept_text(" (did you mean %s?)", nearest) : "";
}

char *text_lower(const char *text) {
    char *lower = kept_text("%s", text);
    for (char *at = lower; *at; at++) *at = (char)tolower((unsigned char)*at);
    return lower;
}

// Compiling takes far longer than matching, so each pattern is compiled once.
static const regex_t *compiled(const char *pattern) {
    static struct known_pattern {
        struct known_pattern *next;
        char *text;
        regex_t regex;
    } * first;
    for (struct known_pattern *known = first; known; known = known->next)
        if (!strcmp(known->text, pattern)) return &known->regex;
    struct known_pattern *added = allocate(1, sizeof *added);
    *added = (struct known_pattern){first, .text = format_text("%s", pattern)};
    if (regcomp(&added->regex, pattern, REG_EXTENDED | REG_ICASE) != 0) abort();
    first = added;
    return &added->regex;
}

const char *text_match(const char *text, const char *pattern) {
    regmatch_t matches[2];
    if (regexec(compiled(pattern), text, COUNT_OF(matches), matches, 0) != 0) return NULL;
    regmatch_t match = matches[matches[1].rm_so >= 0];
    return kept_text("%.*s", (int)(match.rm_eo - match.rm_so), text + match.rm_so);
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
