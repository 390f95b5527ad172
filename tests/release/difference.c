#include "tests/release/difference.h"

#include <csv.h>
#include <ctype.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/support/support.h"

static bool is_among(const char *word, const char *const *words) {
    while (*words && strcmp(word, *words) != 0) words++;
    return *words;
}

static bool numbers_agree(double stored, double now) { return fabs(now - stored) <= 1e-6 * fabs(stored); }

// A string with a space in it is prose, unless its field names something.
static bool is_prose(const char *field, const char *text) {
    static const char *const names[] = {"name",   "cpu",  "label", "id", "model",
                                        "engine", "host", "unit",  NULL};
    return strchr(text, ' ') && !is_among(field, names);
}

static bool is_list_of_prose(const char *field, const json_t *list) {
    const char *first = json_string_value(json_array_get(list, 0));
    return first && is_prose(field, first);
}

static const char *shown(const json_t *value) {
    if (!value) return "nothing";
    if (json_is_array(value)) return kept_text("a list of %zu", json_array_size(value));
    char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(9));
    const char *kept = kept_text("%.200s", text);
    free(text);
    return kept;
}

static bool values_agree(const char *field, const json_t *stored, const json_t *now) {
    if (json_is_number(stored))
        return json_is_number(now) && numbers_agree(json_number_value(stored), json_number_value(now));
    if (json_is_string(stored) && is_prose(field, json_string_value(stored)))
        return json_string_length(now) > 0;
    if (is_list_of_prose(field, stored)) return json_array_size(now) > 0;
    return json_equal(stored, now);
}

static void compare_values(const char *path, const char *field, json_t *stored, const json_t *now,
                           difference_handler *differs) {
    static const char *const of_the_moment[] = {"started", "build", NULL};
    const char *key = NULL;
    size_t index = 0;
    json_t *value = NULL;
    char inner[256];
    if (json_is_object(stored) && json_is_object(now)) {
        json_object_foreach (stored, key, value) {
            if (is_among(key, of_the_moment) && json_object_get(now, key)) continue;
            snprintf(inner, sizeof inner, "%s%s%s", path, *path ? "." : "", key);
            compare_values(inner, key, value, json_object_get(now, key), differs);
        }
    } else if (json_array_size(stored) > 0 && json_array_size(stored) == json_array_size(now)) {
        json_array_foreach (stored, index, value) {
            snprintf(inner, sizeof inner, "%s.%zu", path, index);
            compare_values(inner, field, value, json_array_get(now, index), differs);
        }
    } else if (!values_agree(field, stored, now)) {
        differs(path, shown(stored), shown(now));
    }
}

void compare_json(const char *stored, const char *now, difference_handler *differs) {
    json_t *stored_document = json_loads(stored, 0, NULL), *document = json_loads(now, 0, NULL);
    assert_non_null(stored_document);
    compare_values("", "", stored_document, document, differs);
    json_decref(stored_document);
    json_decref(document);
}

struct csv_rows {
    json_t *header, *row, *rows; // each row is an object, keyed by the header
    size_t column;
};

static void add_cell(void *bytes, size_t size, void *context) {
    struct csv_rows *table = context;
    const char *text = kept_text("%.*s", (int)size, size ? (const char *)bytes : "");
    const char *name = json_string_value(json_array_get(table->header, table->column++));
    char *end = NULL;
    double number = strtod(text, &end);
    if (!table->row)
        json_array_append_new(table->header, json_string(text));
    else if (name && *text)
        json_object_set_new(table->row, name,
                            !*end && isfinite(number) ? json_real(number) : json_string(text));
}

static void end_row(int terminator, void *context) {
    (void)terminator;
    struct csv_rows *table = context;
    if (table->row) json_array_append_new(table->rows, table->row);
    table->row = json_object();
    table->column = 0;
}

static json_t *csv_as_json(const char *text) {
    struct csv_rows table = {.header = json_array(), .rows = json_array()};
    struct csv_parser parser;
    assert_int_equal(csv_init(&parser, 0), 0);
    csv_parse(&parser, text, strlen(text), add_cell, end_row, &table);
    csv_fini(&parser, add_cell, end_row, &table);
    csv_free(&parser);
    json_decref(table.header);
    json_decref(table.row);
    return table.rows;
}

void compare_csv(const char *stored, const char *now, difference_handler *differs) {
    json_t *stored_rows = csv_as_json(stored), *rows = csv_as_json(now);
    compare_values("row", "", stored_rows, rows, differs);
    json_decref(stored_rows);
    json_decref(rows);
}

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *past(const char *text, const char *end) {
    const char *found = strstr(text, end);
    return found ? found + strlen(end) : text + strlen(text);
}

// What a reader sees of a page, with a line for each table row. A plot inside a page is left out.
static char *without_markup(const char *page) {
    char *text = calloc(strlen(page) + 1, 1), *end = text;
    assert_non_null(text);
    bool is_html = strcasestr(page, "<!doctype html"), in_row = false;
    for (const char *at = page; *at;) {
        if (is_html && starts_with(at, "<svg")) {
            at = past(at, "</svg>");
        } else if (starts_with(at, "<style")) {
            at = past(at, "</style>");
        } else if (*at == '<') {
            bool is_row_edge = starts_with(at, "<tr") || starts_with(at, "</tr");
            if (is_row_edge) in_row = at[1] != '/';
            *end++ = is_row_edge ? '\n' : starts_with(at, "<td") || starts_with(at, "<th") ? '|' : ' ';
            at = past(at, ">");
        } else if (starts_with(at, "&#")) {
            at = past(at, ";");
        } else {
            *end++ = (char)(in_row && *at == '\n' ? ' ' : *at);
            at++;
        }
    }
    return text;
}

// A digit, a decimal point, or a comma before a group of three digits.
static bool continues_number(const char *at) {
    size_t digits_after = *at ? strspn(at + 1, "0123456789") : 0;
    return isdigit((unsigned char)*at) || (*at == '.' && digits_after > 0) ||
           (*at == ',' && digits_after == 3);
}

// The numbers of a line, as the keys of an object. Dates, versions and digits inside a word are not numbers.
static json_t *figures_of(const char *line) {
    json_t *figures = json_object();
    for (const char *at = line; *at;) {
        size_t length = 1;
        if (isalpha((unsigned char)*at) || *at == '_') {
            while (isalnum((unsigned char)at[length]) || at[length] == '_') length++;
        } else if (fnmatch("20[0-9][0-9]-[01][0-9]-[0-3][0-9]*", at, 0) == 0) {
            length = 10 + (at[10] && isdigit((unsigned char)at[11]) ? 1 + strspn(at + 11, "0123456789:") : 0);
        } else if (isdigit((unsigned char)*at)) {
            int points = 0;
            while (continues_number(at + length)) points += at[length++] == '.';
            if (points < 2) json_object_setn_new(figures, at, length, json_true());
        }
        at += length;
    }
    return figures;
}

static bool holds_all(const json_t *figures, json_t *wanted) {
    const char *figure = NULL;
    json_t *unused = NULL;
    json_object_foreach (wanted, figure, unused)
        if (!json_object_get(figures, figure)) return false;
    return true;
}

static bool any_holds_all(const json_t *lines, json_t *wanted) {
    for (size_t index = 0; index < json_array_size(lines); index++)
        if (holds_all(json_array_get(lines, index), wanted)) return true;
    return false;
}

// Cells stand between bars, or in plain text at least three of them between runs of spaces.
static bool is_table_row(const char *line, bool is_markup) {
    line += strspn(line, " ");
    if (*line == '|' || is_markup) return *line == '|';
    const char *gap = strstr(line, "  ");
    return gap && strstr(gap + strspn(gap, " "), "  ");
}

static size_t count_of(const char *text, const char *part) {
    size_t count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

void compare_text(const char *stored, const char *now, difference_handler *differs) {
    size_t stored_plots = count_of(stored, "<svg"), plots = count_of(now, "<svg");
    if (plots < stored_plots) differs("plots", kept_text("%zu", stored_plots), kept_text("%zu", plots));

    bool is_markup = *stored == '<';
    char *stored_text = is_markup ? without_markup(stored) : strdup(stored);
    char *text = is_markup ? without_markup(now) : strdup(now), *rest = NULL;
    json_t *lines = json_array(), *anywhere = json_object();
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        json_t *figures = figures_of(line);
        json_object_update(anywhere, figures);
        json_array_append_new(lines, figures);
    }
    for (char *line = strtok_r(stored_text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        json_t *figures = figures_of(line), *unused = NULL;
        const char *figure = NULL;
        json_object_foreach (figures, figure, unused) {
            if (!json_object_get(anywhere, figure)) differs(kept_text("figure.%s", figure), line, "nowhere");
        }
        if (is_table_row(line, is_markup) && holds_all(anywhere, figures) && !any_holds_all(lines, figures))
            differs("table-row", line, "no row with these figures");
        json_decref(figures);
    }
    json_decref(lines);
    json_decref(anywhere);
    free(stored_text);
    free(text);
}
