// Goes through a paste line by line, and makes rows of what its readers find.
#include <stdlib.h>

#include "common/files.h"
#include "results/import/internal.h"

enum {
    MAX_VALUES = 1000000, // a row of llama-bench has about 50
    MAX_ROWS = 20000,
    LONGEST_LINE = 8000, // the rest of a longer one is read only as JSON
};

// clang-format off
#define COLUMN(name) FIELD(bench_row, name, OPTIONAL)
SCHEMA(bench_row,
    COLUMN(model_filename), COLUMN(model_type), COLUMN(build_commit), COLUMN(cpu_info), COLUMN(gpu_info),
    COLUMN(backends), COLUMN(type_k), COLUMN(type_v), COLUMN(n_threads), COLUMN(n_threads_batch),
    COLUMN(n_gpu_layers), COLUMN(ser), COLUMN(expert_override),
    COLUMN(test), COLUMN(n_prompt), COLUMN(n_gen), COLUMN(n_depth), COLUMN(avg_ts), COLUMN(stddev_ts),
    FIELD_VALUES(bench_row, samples_ts, OPTIONAL),
    COLUMN(pp), COLUMN(tg), COLUMN(pl), COLUMN(n_kv), COLUMN(speed_pp), COLUMN(speed_tg),
    COLUMN(tok_s_per_sequence), COLUMN(unusable), COLUMN(is_speculative),
    COLUMN(engine), COLUMN(likely_engine), COLUMN(column), COLUMN(offloaded_layers), COLUMN(has_gpu_device),
    COLUMN(has_gpu_buffer), COLUMN(has_cpu_buffer), COLUMN(has_no_gpu), COLUMN(follows_gpu_talk),
    COLUMN(follows_kv_talk));

static const char *const numeric_columns[] = {
    "avg_ts", "stddev_ts", "n_prompt", "n_gen", "n_depth", "n_threads", "n_threads_batch", "n_gpu_layers", "pp", "tg",
    "pl", "n_kv", "speed_pp", "speed_tg", "offloaded_layers"};

// These place a cell, hold its result or are our own. All others are settings, which tell contenders apart.
static const char *const cell_columns[] = {
    "test", "test_time", "n_prompt", "n_gen", "n_depth", "n_threads", "n_threads_batch", "type_k", "type_v",
    "avg_ns", "stddev_ns", "avg_ts", "stddev_ts", "samples_ns", "samples_ts", "pp", "tg", "pl", "n_kv", "t_pp",
    "t_tg", "t", "speed_pp", "speed_tg", "speed", "rss hwm", "vram delta", "rss_hwm_mib", "vram_delta_mib",
    "tok_s_per_sequence", "unusable", "is_speculative", "likely_engine", "has_gpu_device", "has_gpu_buffer",
    "has_cpu_buffer", "has_no_gpu", "follows_gpu_talk", "follows_kv_talk"};
// clang-format on

double number_in(const char *text) {
    double value = NAN;
    return text && number_parse(text, UNIT_NONE, MARK_LIKELY_POINT, &value, &(struct error){0}) ? value : NAN;
}

// ---- Rows

// A table gives a number as text, and a speed with its deviation.
static bool convert_number(json_t *columns, const char *name, struct error *error) {
    const char *text = json_string_value(json_object_get(columns, name));
    if (!text) return true;
    const char *sign = strstr(text, "\u00b1") ? "\u00b1" : strstr(text, "+/-") ? "+/-" : "+-";
    const char *spread = strstr(text, sign);
    double value = 0;
    if (!number_parse(spread ? kept_text("%.*s", (int)(spread - text), text) : text, UNIT_NONE,
                      MARK_LIKELY_POINT, &value, error)) {
        error_prefix(error, name);
        return false;
    }
    double deviation = spread ? number_in(spread + strlen(sign)) : NAN;
    if (isfinite(deviation)) json_object_set_new(columns, "stddev_ts", json_real(deviation));
    json_object_set_new(columns, name, json_real(value));
    return true;
}

static struct literal literal_of(const json_t *value) {
    if (json_is_string(value)) return (struct literal){without_paths(json_string_value(value)), false};
    struct text_stream text;
    json_dumpf(value, text_stream_open(&text), JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    return (struct literal){text_stream_finish(&text), true};
}

// A table's "17.28 GiB" or "30.53 B", or else the plain count that JSON and CSV give.
static double amount_of(const struct bench_row *row, const char *with_unit, const char *plain) {
    static const char *const units[] = {"MiB", "GiB", "TiB", "MB", "GB", "G", "M", "B", "T"};
    static const double sizes[] = {0x1p20, 0x1p30, 0x1p40, 1e6, 1e9, 0x1p30, 1e6, 1e9, 1e12};
    const struct engine_setting *setting = LIST_NAMED(row->settings, plain);
    if (setting) return number_in(setting->value.text);
    setting = LIST_NAMED(row->settings, with_unit);
    const char *unit = setting ? text_match(setting->value.text, "^[0-9.,]+ *([a-z]+)$") : NULL;
    int index = unit ? name_index(unit, units, COUNT_OF(units)) : -1;
    return index < 0 ? NAN : sizes[index] * number_in(text_match(setting->value.text, "^[0-9.,]+"));
}

bool paste_add_row(struct paste *paste, enum row_form form, json_t *columns, json_t *inherited) {
    // A row's own thread count is that of both phases.
    if (json_object_get(columns, "n_threads") && !json_object_get(columns, "n_threads_batch"))
        json_object_set_new(columns, "n_threads_batch", json_integer(0));
    if (inherited) json_object_update_missing(columns, inherited);
    struct bench_row row;
    bool is_read = paste->rows.count < MAX_ROWS ||
                   FAIL(paste->error, STATUS_BAD_INPUT, "over the limit of %d rows", MAX_ROWS);
    for (int index = 0; index < COUNT_OF(numeric_columns); index++)
        is_read = is_read && convert_number(columns, numeric_columns[index], paste->error);
    if (is_read && schema_read(&bench_row_schema, columns, &row, paste->error)) {
        row.line = paste->line;
        row.run = paste->run;
        row.form = form;
        const char *name = NULL;
        json_t *value = NULL;
        json_object_foreach (columns, name, value)
            if (name_index(name, cell_columns, COUNT_OF(cell_columns)) < 0)
                LIST_ADD(row.settings, {kept_text("%s", name), literal_of(value)});
        row.weight_bytes = amount_of(&row, "size", "model_size");
        row.parameters = amount_of(&row, "params", "model_n_params");
        LIST_ADD(paste->rows, row);
    } else {
        is_read = false;
        error_prefix(paste->error, kept_text("line %d", paste->line));
    }
    json_decref(columns);
    return is_read;
}

// ---- JSON

static bool has_result_key(const char *text) {
    static const char *const keys[] = {"\"avg_ts\"", "\"speed_pp\"", "\"output_throughput\"",
                                       "\"eval_duration\"", "\"predicted_ms\""};
    for (int index = 0; index < COUNT_OF(keys); index++)
        if (strstr(text, keys[index])) return true;
    return false;
}

static bool read_object(struct paste *paste, json_t *object) {
    bool is_test = json_object_get(object, "avg_ts");
    if (!is_test && !json_object_get(object, "speed_pp")) return timings_read_object(paste, object);
    json_t *inherited = is_test ? NULL : launch_columns(paste, BY_SWEEP);
    bool is_read = paste_add_row(paste, is_test ? ROW_TEST : ROW_PHASES, json_incref(object), inherited);
    json_decref(inherited);
    return is_read;
}

// Takes the objects that start on this line, so an array, JSON lines and a log that holds them read alike.
// `*rest` moves to where they end. Broken JSON is an error only where it is like a result.
static bool read_objects(struct paste *paste, const char **rest, const char *end, const char **last_result) {
    for (const char *at = *rest; *(at += strcspn(at, "{\n")) == '{';) {
        const char *key = at + 1 + strspn(at + 1, " \t\n");
        if (*key != '"') {
            at++;
            continue;
        }
        json_error_t cause;
        json_t *object = json_loadb(at, end - at, JSON_DISABLE_EOF_CHECK, &cause);
        if (!object) {
            int length = (int)MIN(cause.position, end - at);
            bool is_result =
                has_result_key(kept_text("%.*s", length + (int)strcspn(at + length, "{}"), at)) ||
                (*last_result && !strncmp(key, *last_result, strcspn(key, ":\n")));
            *rest = at + MAX(cause.position - 1, 0);
            while (*rest > at && **rest != '\n') --*rest;
            return !is_result || FAIL(paste->error, STATUS_BAD_INPUT, "line %d: %s",
                                      paste->line + cause.line - 1, cause.text);
        }
        int rows = paste->rows.count;
        bool is_read = read_object(paste, object);
        json_decref(object);
        if (!is_read) return false;
        if (paste->rows.count > rows) *last_result = key;
        *rest = at += cause.position;
    }
    return true;
}

// ---- Lines

// The text with plain line ends and blanks, and without the marks of quoted replies or a terminal's colours.
// Python's Infinity and NaN, which JSON lacks, become null.
static char *plain_text(const char *text, struct int_list *quoting) {
    static const char *const changes[][2] = {
        {"\r\n", "\n"},  {"\r", "\n"},    {"\u00a0", " "},         {"\\_", "_"},
        {"\u2502", "|"}, {"&nbsp;", " "}, {"\": NaN", "\": null"}, {"\": Infinity", "\": null"}};
    struct text_stream plain;
    FILE *file = text_stream_open(&plain);
    for (bool starts_line = true; *text;) {
        if (starts_line)
            for (int *depth = LIST_ADD(*quoting, 0); text[strspn(text, " ")] == '>'; ++*depth)
                text += strspn(text, " ") + 1;
        starts_line = *text == '\n' || *text == '\r';
        if (text[0] == '\033' && text[1] == '[') {
            text += 2 + strspn(text + 2, "0123456789;?");
            text += *text != '\0';
            continue;
        }
        int index = 0;
        while (
            index < COUNT_OF(changes) &&
            (*text != *changes[index][0] || strncmp(text, changes[index][0], strlen(changes[index][0])) != 0))
            index++;
        if (index < COUNT_OF(changes)) {
            fputs(changes[index][1], file);
            text += strlen(changes[index][0]);
        } else if (*text) {
            fputc(*text++, file);
        }
    }
    return text_stream_finish(&plain);
}

static const char *line_at(const char *text) {
    int length = (int)MIN(strcspn(text, "\n"), LONGEST_LINE);
    while (length && (text[length] & 0xc0) == 0x80) length--;
    while (length && text[length - 1] == ' ') length--;
    int indent = MIN((int)strspn(text, " "), length);
    return kept_text("%.*s", length - indent, text + indent);
}

static bool read_lines(struct paste *paste, const char *text, bool reads_timings) {
    const char *end = text + strlen(text), *last_result = NULL;
    bool has_json = has_result_key(text);
    for (paste->line = 1; *text; paste->line++) {
        const char *rest = text;
        if (has_json && !read_objects(paste, &rest, end, &last_result)) return false;
        const char *next = strchrnul(rest, '\n');
        next += *next == '\n';
        if (rest == text) {
            const char *line = line_at(text);
            bool is_taken = false;
            if (!table_read_line(paste, line, line_at(next), &is_taken)) return false;
            if (!is_taken) launch_read_line(paste, line);
            if (!is_taken && reads_timings && !timings_read_line(paste, line)) return false;
        }
        for (; text < rest; text++) paste->line += *text == '\n' && text + 1 < next;
        text = next;
    }
    return timings_finish(paste);
}

static bool read_paste(const char *text, bool reads_timings, struct paste *paste, struct error *error) {
    *paste = (struct paste){.error = error,
                            .launch = {.command = json_object(), .log = json_object()},
                            .summary = json_object(),
                            .reports_cached_tokens = strstr(text, "prompt eval cached") != NULL};
    bool is_read = text_check_count(text, ",;|\t\r\n[{", MAX_VALUES, "values", error) &&
                   read_lines(paste, plain_text(text, &paste->quoting), reads_timings);
    json_t *held[] = {paste->launch.command, paste->launch.log, paste->summary, paste->table.inherited};
    for (int index = 0; index < COUNT_OF(held); index++) json_decref(held[index]);
    return is_read &&
           (paste->rows.count ||
            FAIL(error, STATUS_BAD_INPUT, "%s",
                 paste->unread.count
                     ? *paste->unread.values
                     : "no results of llama-bench, llama-sweep-bench or llama-batched-bench in it, "
                       "and no timings of llama.cpp, Ollama, vLLM or SGLang. A table needs its header"));
}

bool paste_read(const char *text, struct paste *paste, struct error *error) {
    return read_paste(text, true, paste, error);
}

bool bench_output_parse(const char *text, struct bench_rows *rows, struct error *error) {
    struct paste paste;
    bool is_read = read_paste(text, false, &paste, error);
    *rows = paste.rows;
    return is_read;
}
