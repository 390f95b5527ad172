#include "runtime/runtime.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct system_text read_path(const char *path_format, va_list arguments) {
    char path[PATH_MAX];
    vsnprintf(path, sizeof path, path_format, arguments);
    struct system_text result = {0};
    FILE *file = fopen(path, "re");
    if (!file) return result;
    size_t length = fread(result.text, 1, sizeof result.text - 1, file);
    result.found = !ferror(file);
    fclose(file);
    if (length && result.text[length - 1] == '\n') result.text[length - 1] = 0;
    return result;
}

static double leading_number(const char *text) {
    if (!text) return NAN;
    char *end;
    double number = strtod(text, &end);
    return end == text ? NAN : number;
}

struct system_text system_read(const char *path_format, ...) {
    va_list arguments;
    va_start(arguments, path_format);
    struct system_text result = read_path(path_format, arguments);
    va_end(arguments);
    return result;
}

double system_number(const char *path_format, ...) {
    va_list arguments;
    va_start(arguments, path_format);
    struct system_text result = read_path(path_format, arguments);
    va_end(arguments);
    return leading_number(result.text);
}

glob_t system_glob(const char *pattern_format, ...) {
    char pattern[PATH_MAX];
    va_list arguments;
    va_start(arguments, pattern_format);
    vsnprintf(pattern, sizeof pattern, pattern_format, arguments);
    va_end(arguments);
    glob_t paths = {0};
    glob(pattern, 0, NULL, &paths);
    return paths;
}

const char *system_field(const char *text, const char *key) {
    size_t length = strlen(key);
    for (const char *line = text; *line; line += *line == '\n') {
        size_t gap = strncmp(line, key, length) ? 0 : strspn(line + length, " \t:");
        if (gap) return line + length + gap;
        line = strchrnul(line, '\n');
    }
    return NULL;
}

double system_field_number(const char *text, const char *key) {
    return leading_number(system_field(text, key));
}
