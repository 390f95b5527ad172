// Finds the rows of results in what the tools print.
#include <csv.h>
#include <ctype.h>
#include <stdlib.h>

#include "common/files.h"
#include "results/import/import.h"

enum { MAX_VALUES = 1000000 }; // a row of llama-bench has about 50

// clang-format off
SCHEMA(bench_row,
    FIELD(bench_row, model_filename, OPTIONAL), FIELD(bench_row, model_type, OPTIONAL),
    FIELD(bench_row, build_commit, OPTIONAL), FIELD(bench_row, cpu_info, OPTIONAL),
    FIELD(bench_row, gpu_info, OPTIONAL), FIELD(bench_row, backends, OPTIONAL),
    FIELD(bench_row, type_k, OPTIONAL), FIELD(bench_row, type_v, OPTIONAL), FIELD(bench_row, test, OPTIONAL),
    FIELD(bench_row, n_threads, OPTIONAL), FIELD(bench_row, n_prompt, OPTIONAL), FIELD(bench_row, n_gen, OPTIONAL),
    FIELD(bench_row, n_depth, OPTIONAL), FIELD(bench_row, avg_ts, OPTIONAL), FIELD(bench_row, stddev_ts, OPTIONAL),
    FIELD_VALUES(bench_row, samples_ts, OPTIONAL),
    FIELD(bench_row, pp, OPTIONAL), FIELD(bench_row, tg, OPTIONAL), FIELD(bench_row, pl, OPTIONAL),
    FIELD(bench_row, n_kv, OPTIONAL), FIELD(bench_row, speed_pp, OPTIONAL), FIELD(bench_row, speed_tg, OPTIONAL));

// A table's headings, and the names that they have in JSON.
static const char *const headings[][2] = {
    {"t/s", "avg_ts"}, {"threads", "n_threads"}, {"model", "model_type"}, {"backend", "backends"},
    {"s_pp t/s", "speed_pp"}, {"s_tg t/s", "speed_tg"}, {"b", "pl"}, {"ngl", "n_gpu_layers"}};

static const char *const numeric_columns[] = {
    "avg_ts", "stddev_ts", "n_prompt", "n_gen", "n_depth", "n_threads", "n_gpu_layers", "pp", "tg", "pl", "n_kv",
    "speed_pp", "speed_tg"};

// These place a cell or hold its result. All others are settings, which tell contenders apart.
static const char *const cell_columns[] = {
    "test", "test_time", "n_prompt", "n_gen", "n_depth", "n_threads", "n_threads_batch", "type_k", "type_v",
    "avg_ns", "stddev_ns", "avg_ts", "stddev_ts", "samples_ns", "samples_ts", "pp", "tg", "pl", "n_kv", "t_pp",
    "t_tg", "t", "speed_pp", "speed_tg", "speed", "t_pp s", "t_tg s", "t s", "s t/s", "rss hwm", "vram delta",
    "rss_hwm_mib", "vram_delta_mib"};
// clang-format on

// A table gives a number as text, and a speed with its deviation.
static bool convert_number(json_t *columns, const char *name, struct error *error) {
    const char *text = json_string_value(json_object_get(columns, name));
    if (!text) return true;
    const char *sign = strstr(text, "\u00b1") ? "\u00b1" : "+/-", *spread = strstr(text, sign);
    double value = 0, deviation = 0;
    if (!number_parse(spread ? kept_text("%.*s", (int)(spread - text), text) : text, UNIT_NONE,
                      MARK_LIKELY_POINT, &value, error) ||
        (spread && !number_parse(spread + strlen(sign), UNIT_NONE, MARK_LIKELY_POINT, &deviation, error))) {
        error_prefix(error, name);
        return false;
    }
    if (spread) json_object_set_new(columns, "stddev_ts", json_real(deviation));
    json_object_set_new(columns, name, json_real(value));
    return true;
}

static struct literal literal_of(const json_t *value) {
    if (json_is_string(value)) return (struct literal){without_paths(json_string_value(value)), false};
    struct text_stream text;
    json_dumpf(value, text_stream_open(&text), JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    return (struct literal){text_stream_finish(&text), true};
}

static bool add_row(json_t *columns, int line, struct bench_rows *rows, struct error *error) {
    struct bench_row row;
    bool is_read = true;
    for (int index = 0; index < COUNT_OF(numeric_columns); index++)
        is_read = is_read && convert_number(columns, numeric_columns[index], error);
    if (!is_read || !schema_read(&bench_row_schema, columns, &row, error)) {
        error_prefix(error, kept_text("line %d", line));
        return false;
    }
    row.line = line;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach (columns, name, value)
        if (name_index(name, cell_columns, COUNT_OF(cell_columns)) < 0)
            LIST_ADD(row.settings, {kept_text("%s", name), literal_of(value)});
    LIST_ADD(*rows, row);
    return true;
}

static bool is_result(const json_t *columns) {
    return json_object_get(columns, "avg_ts") || json_object_get(columns, "speed_pp");
}

// Takes every object that stands in the text, so an array, JSON lines and a log that holds them read alike.
static bool parse_objects(const char *text, struct bench_rows *rows, struct error *error) {
    int line = 1;
    const char *end = text + strlen(text), *counted = text;
    for (const char *at = strchr(text, '{'); at; at = strchr(at, '{')) {
        if (at[1 + strspn(at + 1, " \t\r\n")] != '"') {
            at++;
            continue;
        }
        for (; counted < at; counted++) line += *counted == '\n';
        json_error_t cause;
        json_t *columns = json_loadb(at, end - at, JSON_DISABLE_EOF_CHECK, &cause);
        if (!columns) return FAIL(error, STATUS_BAD_INPUT, "line %d: %s", line + cause.line - 1, cause.text);
        bool is_read = !is_result(columns) || add_row(columns, line, rows, error);
        json_decref(columns);
        if (!is_read) return false;
        at += cause.position;
    }
    return true;
}

// Blanks, and the marks of bold text and code that people add to a pasted table, are not part of an entry.
static void add_entry(void *bytes, size_t length, void *entries) {
    char *copy = kept_text("%.*s", (int)length, bytes ? (char *)bytes : "");
    for (char *space = strstr(copy, "\u00a0"); space; space = strstr(space, "\u00a0")) memset(space, ' ', 2);
    char *start = copy + strspn(copy, " *`");
    for (length = strlen(start); length && strchr(" *`", start[length - 1]);) start[--length] = '\0';
    LIST_ADD(*(struct text_list *)entries, start);
}

static struct text_list split(const char *line, char delimiter) {
    struct text_list entries = {0};
    struct csv_parser parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, delimiter);
    csv_parse(&parser, line, strlen(line), add_entry, NULL, &entries);
    csv_fini(&parser, add_entry, NULL, &entries);
    csv_free(&parser);
    return entries;
}

struct table_reader {
    struct text_list names; // of the columns of the table being read
    char delimiter;
    int threads; // from the line above a sweep's table
};

static const char *column_name(const char *heading) {
    char *name = kept_text("%s", heading);
    for (char *at = name; *at; at++) *at = (char)tolower((unsigned char)*at);
    for (int index = 0; index < COUNT_OF(headings); index++)
        if (!strcmp(name, headings[index][0])) return headings[index][1];
    return name;
}

static bool read_header(struct table_reader *reader, const char *line) {
    if (!strcasestr(line, "t/s") && !strcasestr(line, "avg_ts")) return false;
    for (const char *delimiter = "|\t;,"; *delimiter; delimiter++) {
        struct text_list names = split(line, *delimiter);
        int named = 0;
        FOR_EACH (name, names) named += *(*name = column_name(*name)) != '\0';
        if (named < 2 || (text_list_find(names, "avg_ts") < 0 && text_list_find(names, "speed_pp") < 0))
            continue;
        reader->names = names;
        reader->delimiter = *delimiter;
        return true;
    }
    return false;
}

static bool is_total(struct text_list entries) {
    static const char *const words[] = {"total", "totals", "sum", "average", "mean"};
    FOR_EACH (entry, entries)
        if (**entry) return name_index(*entry, words, COUNT_OF(words)) >= 0;
    return false;
}

// A line with under half the columns is prose or a log. One with more, but not all, is a damaged row.
static bool read_row(const struct table_reader *reader, const char *line, int number, struct bench_rows *rows,
                     struct error *error) {
    if (!reader->names.count || !line[strspn(line, "|:;,-\t\" ")]) return true;
    struct text_list entries = split(line, reader->delimiter);
    if (2 * entries.count <= reader->names.count || is_total(entries)) return true;
    json_t *columns = json_object();
    for (int index = 0; index < MIN(reader->names.count, entries.count); index++)
        if (*reader->names.values[index] && *entries.values[index])
            json_object_set_new(columns, reader->names.values[index], json_string(entries.values[index]));
    bool is_row = json_object_size(columns) > 1;
    bool has_model =
        json_object_get(columns, "model_type") || text_list_find(reader->names, "model_type") < 0;
    if (reader->threads && !json_object_get(columns, "n_threads"))
        json_object_set_new(columns, "n_threads", json_integer(reader->threads));
    bool is_read =
        !is_row || ((entries.count == reader->names.count ||
                     FAIL(error, STATUS_BAD_INPUT, "line %d: %d columns, where the header has %d", number,
                          entries.count, reader->names.count)) &&
                    ((is_result(columns) && has_model) ||
                     FAIL(error, STATUS_BAD_INPUT, "line %d: the speed or the model is missing", number)) &&
                    add_row(columns, number, rows, error));
    json_decref(columns);
    return is_read;
}

static bool parse_tables(const char *text, struct bench_rows *rows, struct error *error) {
    struct table_reader reader = {0};
    for (int number = 1; *text; number++) {
        int length = (int)strcspn(text, "\r\n");
        const char *line = kept_text("%.*s", length, text), *threads = strstr(line, ", n_threads = ");
        text += length + (text[length] == '\r');
        text += *text == '\n';
        if (threads)
            reader.threads = (int)strtol(strchr(threads, '=') + 1, NULL, 10);
        else if (!read_header(&reader, line) && !read_row(&reader, line, number, rows, error))
            return false;
    }
    return true;
}

bool bench_output_parse(const char *text, struct bench_rows *rows, struct error *error) {
    *rows = (struct bench_rows){0};
    bool is_json = strstr(text, "\"avg_ts\":") || strstr(text, "\"speed_pp\":");
    return text_check_count(text, ",;|\t\r\n[{", MAX_VALUES, "values", error) &&
           (is_json ? parse_objects : parse_tables)(text, rows, error) &&
           (rows->count || FAIL(error, STATUS_BAD_INPUT,
                                "no results of llama-bench, llama-sweep-bench or llama-batched-bench in it"));
}
