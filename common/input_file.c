#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "common/files.h"
#include "common/text.h"

enum { MAX_FILE_BYTES = 64 << 20, READ_STEP = 1 << 16 };

// NUL-terminated. Stops once `size` is past the limit, which for a regular file is before any is read.
static char *read_bytes(FILE *file, size_t *size) {
    struct stat status;
    if (fstat(fileno(file), &status) == 0 && status.st_size > MAX_FILE_BYTES) *size = status.st_size;
    char *bytes = NULL;
    size_t capacity = 0;
    for (size_t step = READ_STEP; step == READ_STEP && *size <= MAX_FILE_BYTES; *size += step) {
        if (*size + READ_STEP >= capacity) bytes = reallocate(bytes, capacity = 2 * *size + READ_STEP + 1, 1);
        step = fread(bytes + *size, 1, READ_STEP, file);
        bytes[*size + step] = '\0';
    }
    return bytes;
}

// Writes the bytes as UTF-8 to `out`, or with NULL only checks that they are text in the encoding.
static bool convert(const char *encoding, char *bytes, size_t size, FILE *out) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    bool is_text = true;
    while (is_text && size) {
        char piece[4096], *end = piece;
        size_t room = sizeof piece;
        is_text = (iconv(converter, &bytes, &size, &end, &room) != (size_t)-1 || errno == E2BIG) &&
                  !memchr(piece, 0, end - piece);
        if (out) fwrite(piece, 1, end - piece, out);
    }
    iconv_close(converter);
    return is_text;
}

// PowerShell's `>` and spreadsheets write UTF-16 with a byte-order mark.
static bool decode(char **bytes, size_t size) {
    char *raw = *bytes;
    if (strncmp(raw, "\xff\xfe", 2) != 0 && strncmp(raw, "\xfe\xff", 2) != 0) {
        size_t mark = strncmp(raw, "\xef\xbb\xbf", 3) ? 0 : 3;
        if (mark) memmove(raw, raw + mark, size - mark + 1);
        return convert("UTF-8", raw, size - mark, NULL);
    }
    size_t length = 0;
    FILE *out = or_exit(open_memstream(bytes, &length));
    bool is_text = convert("UTF-16", raw, size, out);
    fclose(out);
    free(raw);
    return is_text;
}

char *file_read_text(const char *path, struct error *error) {
    FILE *file = strcmp(path, "-") != 0 ? fopen(path, "rbe") : stdin;
    size_t size = 0;
    char *text = file ? read_bytes(file, &size) : NULL;
    bool is_read =
        ((file && !ferror(file)) || FAIL(error, STATUS_BAD_INPUT, "%s: %s", path, strerror(errno))) &&
        (size <= MAX_FILE_BYTES ||
         FAIL(error, STATUS_BAD_INPUT, "%s: larger than the limit of %d MiB", path, MAX_FILE_BYTES >> 20)) &&
        (decode(&text, size) ||
         FAIL(error, STATUS_BAD_INPUT, "%s: not text in UTF-8; save it in that encoding", path));
    if (file && file != stdin) fclose(file);
    if (is_read) return text;
    free(text);
    return NULL;
}

bool text_check_count(const char *text, const char *separators, int most, const char *things,
                      struct error *error) {
    int count = 0;
    for (const char *at = strpbrk(text, separators); at; at = strpbrk(at + 1, separators))
        if (++count > most)
            return FAIL(error, STATUS_BAD_INPUT, "more than the limit of %d %s", most, things);
    return true;
}

enum { MAX_JSON_VALUES = 4000000 }; // a cell of a record has about 200

json_t *json_text_parse(const char *text, const char *path, struct error *error) {
    if (!text_check_count(text, ",[{", MAX_JSON_VALUES, "values", error)) {
        error_prefix(error, path);
        return NULL;
    }
    json_error_t cause;
    json_t *value = json_loads(text, JSON_REJECT_DUPLICATES, &cause);
    if (!value) error_set(error, STATUS_BAD_INPUT, "%s:%d: not valid JSON: %s", path, cause.line, cause.text);
    return value;
}

json_t *json_file_parse(const char *path, struct error *error) {
    char *text = file_read_text(path, error);
    json_t *value = text ? json_text_parse(text, path, error) : NULL;
    free(text);
    return value;
}
