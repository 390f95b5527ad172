// Tables in Markdown, CSV or tabs: the tools' own, and those that people cut down or put side by side.
#include <csv.h>
#include <ctype.h>

#include "results/import/internal.h"

enum { MAX_COLUMNS = 200 };

// ---- Entries

// Blanks, and the marks of bold text and code that people add to a pasted table, are not part of an entry.
static void add_entry(void *bytes, size_t length, void *entries) {
    char *copy = kept_text("%.*s", (int)length, bytes ? (char *)bytes : "");
    char *start = copy + strspn(copy, " \t*`");
    for (length = strlen(start); length && strchr(" \t*`", start[length - 1]);) start[--length] = '\0';
    LIST_ADD(*(struct text_list *)entries, start);
}

static bool ends_in_bar(const char *line) { return *line && line[strlen(line) - 1] == '|'; }

// A Markdown row may lack either outer bar.
static struct text_list split(const char *line, char delimiter) {
    struct text_list entries = {0};
    struct csv_parser parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, delimiter);
    if (delimiter == '|') {
        csv_set_quote(&parser, '\0');
        line += strspn(line, "`\t");
        line += *line == '|';
    }
    csv_parse(&parser, line, strlen(line) - (delimiter == '|' && ends_in_bar(line)), add_entry, NULL,
              &entries);
    csv_fini(&parser, add_entry, NULL, &entries);
    csv_free(&parser);
    return entries;
}

static bool is_rule(const char *line) { return strchr(line, '-') && !line[strspn(line, "|:+- \t")]; }

// ---- The header

// Headings, and the names that they have in JSON.
// clang-format off
static const char *const headings[][2] = {
    {"threads", "n_threads"}, {"thread count", "n_threads"}, {"th", "n_threads"}, {"model", "model_type"},
    {"backend", "backends"}, {"b", "pl"}, {"ngl", "n_gpu_layers"}, {"n kv", "n_kv"}, {"task", "test"},
    {"depth", "n_depth"}, {"framework", "engine"}, {"ctk", "type_k"}, {"ctv", "type_v"},
    {"stddev t/s", "stddev_ts"}, {"s t/s", "speed"}};
// clang-format on

static bool is_speed(const struct pasted_column *column) { return column->tag; }

// The heading without `part`, and without the brackets around what is left.
static const char *without(const char *heading, const char *part) {
    const char *at = strstr(heading, part);
    const char *rest = text_match(kept_text("%.*s%s", (int)(at - heading), heading, at + strlen(part)),
                                  "[^ (),].*[^ (),]|[^ (),]");
    return rest && !text_match(rest, "^(avg|average|mean|speed)$") ? rest : "";
}

static struct pasted_column column_of(const char *heading) {
    char *name = kept_text("%s", heading);
    for (char *at = name; *at; at++) *at = (char)tolower((unsigned char)*at);
    for (int index = 0; index < COUNT_OF(headings); index++)
        if (!strcmp(name, headings[index][0])) return (struct pasted_column){.name = headings[index][1]};
    // Times and ratios follow from the speeds.
    if (text_match(name, "speed.?up|ratio\\b|^t[_ ](pp|tg) s|^t s$|%|^(diff|delta|change|gain)\\b"))
        return (struct pasted_column){.name = ""};

    const char *unit = text_match(
        heading, "(\\b(s[_ ](pp|tg) t/s|speed_(pp|tg)|avg_ts|ts|(t|tok|tokens?)/s(ec|econd)?))\\b");
    if (unit && text_match(unit, "pp|tg"))
        return (struct pasted_column){text_match(unit, "pp") ? "speed_pp" : "speed_tg",
                                      without(heading, unit), NULL};
    if (text_equals(name, "ts")) unit = NULL; // llama-bench's tensor split
    const char *tag = unit ? without(heading, unit) : heading;
    const char *test = text_match(tag, "(\\b(pp|tg)[- ]?[0-9]+( ?@ ?(d|pp)[0-9]+)?)\\b");
    if (!unit && !test) return (struct pasted_column){.name = name};
    return (struct pasted_column){"avg_ts", test ? without(tag, test) : tag, test};
}

static bool has_column(const struct pasted_table *table, const char *name) {
    return LIST_NAMED(table->columns, name);
}

// Each tag is one run. Two columns with the same heading are told apart by their places.
static void list_tags(struct pasted_table *table) {
    FOR_EACH (column, table->columns) {
        if (!is_speed(column)) continue;
        for (const struct pasted_column *earlier = table->columns.values; earlier < column; earlier++)
            if (is_speed(earlier) && text_equals(earlier->name, column->name) &&
                text_equals(earlier->tag, column->tag) && text_equals(earlier->test, column->test))
                column->tag = kept_text("%s%scolumn %d", column->tag, *column->tag ? ", " : "",
                                        (int)(column - table->columns.values) + 1);
        if (text_list_find(table->tags, column->tag) < 0) LIST_ADD(table->tags, column->tag);
    }
}

// What a table needs to say which test a speed is of; NULL where it has that.
static const char *missing_column(const struct pasted_table *table) {
    if (table->form == ROW_PHASES)
        return has_column(table, "speed_pp") && !has_column(table, "pp")   ? "PP"
               : has_column(table, "speed_tg") && !has_column(table, "tg") ? "TG"
               : !has_column(table, "n_kv") && !has_column(table, "pl")    ? "N_KV"
                                                                           : NULL;
    if (has_column(table, "test") || has_column(table, "n_prompt") || has_column(table, "n_gen")) return NULL;
    FOR_EACH (column, table->columns)
        if (is_speed(column) && !column->test) return "test";
    return NULL;
}

static bool parse_header(const char *line, bool is_ruled, struct pasted_table *table) {
    if (!text_match(line, "(t|tok|tokens?)/s|avg_ts|speed_pp") &&
        !(is_ruled && text_match(line, "(pp|tg)[- ]?[0-9]")))
        return false;
    for (const char *delimiter = "|\t;,"; *delimiter; delimiter++) {
        struct text_list entries = split(line, *delimiter);
        if (entries.count < 2 || entries.count > MAX_COLUMNS) continue;
        *table = (struct pasted_table){.delimiter = *delimiter, .has_closing_bar = ends_in_bar(line)};
        bool has_figure = false;
        FOR_EACH (entry, entries) {
            LIST_ADD(table->columns, column_of(*entry));
            has_figure |= text_match(*entry, "^[0-9.,]+( |$)|[0-9] t/s") != NULL;
        }
        list_tags(table);
        table->form = has_column(table, "speed_pp") || has_column(table, "speed_tg") ? ROW_PHASES : ROW_TEST;
        // Prose and logs have commas and bars too, so a table with no rule must show more.
        bool is_table =
            is_ruled || (!has_figure && (!missing_column(table) || *line == '|' || *delimiter == '\t'));
        if (table->tags.count && is_table) return true;
    }
    return false;
}

static void begin_run(struct paste *paste) {
    struct pasted_table *table = &paste->table;
    json_decref(table->inherited);
    table->inherited = launch_columns(paste, table->form == ROW_TEST ? BY_LLAMA_BENCH : BY_SWEEP);
    // llama-bench shows each setting that is not its default, so its uncut table needs no context.
    if (has_column(table, "backends") && has_column(table, "size") && has_column(table, "params")) {
        static const char *const shown[] = {"type_k", "type_v", "ser", "follows_kv_talk"};
        for (int index = 0; index < COUNT_OF(shown); index++) json_object_del(table->inherited, shown[index]);
    }
    if (has_column(table, "model_type") && !has_column(table, "model_filename"))
        json_object_del(table->inherited, "model_filename");
    launch_forget(paste);
    paste->launch.log_tool = BY_ANY_TOOL;
    table->first_row = paste->rows.count;
}

static void open_table(struct paste *paste, struct pasted_table table) {
    table.inherited = paste->table.inherited;
    table.header_line = table.last_line = paste->line;
    FOR_EACH (column, table.columns)
        if (!has_column(&table, "model_type") && text_match(column->name, "^(type|quants?|quanti[sz]ation)$"))
            column->name = "model_type";
    paste->table = table;
    begin_run(paste);
    const char *missing = missing_column(&table);
    if (!missing) return;
    text_list_add(
        &paste->unread,
        "line %d: the table has no '%s' column, so it does not say what its speeds are of. Add one%s",
        paste->line, missing, table.form == ROW_TEST ? ", with entries like pp512 or tg128" : "");
    paste->table.columns.count = 0;
}

// ---- Rows

static bool is_total(struct text_list entries) {
    FOR_EACH (entry, entries)
        if (**entry) return text_match(*entry, "^(totals?|sum|average|mean)$");
    return false;
}

// Logs and prose come between rows, and may hold bars. A row has figures, and the test if its table names
// one.
static bool is_like_row(const struct paste *paste, const char *line, struct text_list entries) {
    const struct pasted_table *table = &paste->table;
    int figures = 0, tests = 0;
    FOR_EACH (entry, entries) {
        figures += text_match(*entry, "^-?[0-9][0-9.,]*( ?(\u00b1|\\+).*)?$") != NULL;
        tests += text_match(*entry, "^(pp|tg)[- ]?[0-9]") != NULL;
    }
    bool is_adjacent = table->last_line == paste->line - 1, is_barred = table->delimiter == '|';
    if (2 * entries.count <= table->columns.count || !figures || is_total(entries)) return false;
    if (is_adjacent && (is_barred ? *line == '|' : entries.count >= table->columns.count)) return true;
    if (has_column(table, "test") && table->form == ROW_TEST && is_barred) return tests;
    if (table->form == ROW_PHASES)
        return 2 * figures > table->columns.count && text_match(line, "[0-9][.,][0-9]{2}");
    return tests || (entries.count == table->columns.count && figures >= 2);
}

static const char *entry_under(const struct pasted_table *table, struct text_list entries, const char *name) {
    const struct pasted_column *column = LIST_NAMED(table->columns, name);
    return column ? entries.values[column - table->columns.values] : NULL;
}

// The tools print two decimals, so a last figure with fewer and no bar after it was cut off.
static bool is_cut_off(const struct pasted_table *table, const char *line, struct text_list entries) {
    const char *last = entries.values[entries.count - 1];
    return table->has_closing_bar && !ends_in_bar(line) &&
           is_speed(&table->columns.values[entries.count - 1]) &&
           !text_match(last, "[.,][0-9]{2}|\u00b1|\\+");
}

static bool has_no_figure(const char *entry) {
    return text_match(entry, "^(-*|\u2014|n/?a|oom|x|fail.*|crash.*)$");
}

// `only` is the one speed to take, or NULL for all with that tag.
static bool add_speeds(struct paste *paste, struct text_list entries, const char *tag,
                       const struct pasted_column *only) {
    const struct pasted_table *table = &paste->table;
    json_t *columns = json_object();
    bool has_speed = false;
    for (int index = 0; index < table->columns.count; index++) {
        const struct pasted_column *column = &table->columns.values[index];
        const char *entry = entries.values[index];
        if (is_speed(column)
                ? (only ? column != only : !text_equals(column->tag, tag)) || has_no_figure(entry)
                : !*column->name || !*entry || text_equals(entry, "-"))
            continue;
        has_speed |= is_speed(column);
        json_object_set_new(columns, column->name, json_string(entry));
    }
    if (only && only->test) json_object_set_new(columns, "test", json_string(only->test));
    if (*tag) json_object_set_new(columns, "column", json_string(tag));
    if (has_speed) return paste_add_row(paste, table->form, columns, table->inherited);
    json_decref(columns);
    text_list_add(&paste->unread, "line %d: a speed is missing", paste->line);
    return true;
}

static bool read_row(struct paste *paste, const char *line, struct text_list entries) {
    struct pasted_table *table = &paste->table;
    // A remark or a log may follow the closing bar.
    if (table->delimiter == '|' && *line == '|' && !ends_in_bar(line) &&
        entries.count == table->columns.count + 1)
        entries.count--, line = "|";
    while (entries.count > table->columns.count && !*entries.values[entries.count - 1]) entries.count--;
    if (entries.count != table->columns.count)
        return FAIL(paste->error, STATUS_BAD_INPUT, "line %d: %d columns, where the header on line %d has %d",
                    paste->line, entries.count, table->header_line, table->columns.count);
    int quotes = 0;
    for (const char *at = line; table->delimiter != '|' && *at; at++) quotes += *at == '"';
    if (quotes % 2)
        return FAIL(paste->error, STATUS_BAD_INPUT, "line %d: an entry in quotes has a line break",
                    paste->line);
    if (is_cut_off(table, line, entries))
        return FAIL(paste->error, STATUS_BAD_INPUT, "line %d: the row is cut off in its last figure",
                    paste->line);
    // In a table made by hand, a blank setting repeats the one above it. A tool leaves only a list blank.
    for (int index = 0; index < table->above.count; index++) {
        const struct pasted_column *column = &table->columns.values[index];
        if (!*entries.values[index] && !is_speed(column) && !has_column(table, "avg_ns") &&
            !text_match(column->name, "^(ot|ts|rpc|notes?|stddev_ts)$"))
            entries.values[index] = table->above.values[index];
    }
    table->above = entries;
    if (text_equals(entry_under(table, entries, "model_type"), "") && has_column(table, "model_type"))
        return FAIL(paste->error, STATUS_BAD_INPUT, "line %d: the model is missing", paste->line);

    if (launch_is_new(paste)) begin_run(paste);
    if (table->form == ROW_PHASES) {
        FOR_EACH (tag, table->tags)
            if (!add_speeds(paste, entries, *tag, NULL)) return false;
    } else {
        FOR_EACH (column, table->columns)
            if (is_speed(column) && !add_speeds(paste, entries, column->tag, column)) return false;
    }
    return true;
}

// llama-bench names its build under its table.
static void read_build(struct paste *paste, const char *line) {
    const char *commit = text_match(line, "^build: ([0-9a-f]{7,40}) \\([0-9]+\\)$");
    for (; commit && paste->table.first_row < paste->rows.count; paste->table.first_row++) {
        struct bench_row *row = &paste->rows.values[paste->table.first_row];
        if (row->form != ROW_TEST || *row->build_commit) continue;
        row->build_commit = commit;
        LIST_ADD(row->settings, {"build_commit", {commit, false}});
    }
    if (commit && paste->table.columns.count) begin_run(paste); // any further rows are another's
}

bool table_read_line(struct paste *paste, const char *line, const char *next_line, bool *is_taken) {
    struct pasted_table *table = &paste->table, found;
    *is_taken = true;
    if (is_rule(line)) {
        table->last_line += table->last_line == paste->line - 1;
        return true;
    }
    struct text_list entries = table->columns.count ? split(line, table->delimiter) : (struct text_list){0};
    bool is_ruled = strchr(line, '|') && strchr(next_line, '|') && is_rule(next_line);
    bool is_row = entries.count && is_like_row(paste, line, entries);
    if (!(is_row && entries.count == table->columns.count) && parse_header(line, is_ruled, &found)) {
        open_table(paste, found);
        return true;
    }
    if (is_row && (!is_ruled || entries.count == table->columns.count)) {
        table->last_line = paste->line;
        return read_row(paste, line, entries);
    }
    if (is_ruled) table->columns.count = 0; // a table of something else
    if (!strncmp(line, "build: ", strlen("build: "))) read_build(paste, line);
    *is_taken = false;
    return true;
}
