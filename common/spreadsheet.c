// CSV files as people save them, read through a struct's field table.
#include <csv.h>
#include <ctype.h>
#include <stdlib.h>

#include "common/files.h"
#include "common/schema.h"

enum { MAX_TITLE_LINES = 100, MAX_LINES = 20000, MAX_CELLS = 1000000 };

struct sheet {
    LIST(struct field) columns; // that the schema knows
    const char *at;             // the start of the next line
    int line;                   // its number
    char delimiter;
    struct text_list headings;
    const struct field **heading_columns; // [headings.count], NULL for an unknown one
    enum decimal_mark mark;
};

struct sheet_row {
    int line;
    struct text_list cells;
    bool is_complete, is_damaged;
};

static void add_columns(struct sheet *sheet, const struct schema *schema) {
    for (const struct field *field = schema->fields; field < schema->fields + schema->count; field++) {
        if (field->type == AS_STRUCT && field->traits & FLATTEN)
            add_columns(sheet, field->schema);
        else if (field->type != AS_STRUCT && field->shape == HOLDS_ONE)
            LIST_ADD(sheet->columns, *field);
    }
}

// No-break spaces, which spreadsheets put between thousands, become plain ones.
static void add_cell(void *bytes, size_t length, void *row) {
    char *cell = kept_text("%.*s", (int)length, bytes ? (char *)bytes : ""), *to = cell;
    for (const char *at = cell; *at;) {
        int wide = !strncmp(at, "\u00a0", 2) ? 2 : !strncmp(at, "\u202f", 3) ? 3 : 0;
        char next = (char)(wide || isspace((unsigned char)*at) ? ' ' : *at);
        if (next != ' ' || (to > cell && to[-1] != ' ')) *to++ = next;
        at += wide ? wide : 1;
    }
    to -= to > cell && to[-1] == ' ';
    *to = '\0';
    LIST_ADD(((struct sheet_row *)row)->cells, cell);
}

static void end_row(int terminator, void *row) {
    (void)terminator;
    ((struct sheet_row *)row)->is_complete = true;
}

static size_t take_line(struct sheet *sheet) {
    size_t length = strcspn(sheet->at, "\r\n");
    length += sheet->at[length] == '\r';
    length += sheet->at[length] == '\n';
    sheet->at += length;
    sheet->line++;
    return length;
}

// A quoted cell may carry the row over several lines. It is damaged where its quotes do not pair.
static struct sheet_row take_row(struct sheet *sheet) {
    struct sheet_row row = {.line = sheet->line};
    struct csv_parser parser;
    csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser, sheet->delimiter);
    while (!row.is_damaged && !row.is_complete && *sheet->at) {
        const char *line = sheet->at;
        size_t length = take_line(sheet);
        row.is_damaged = csv_parse(&parser, line, length, add_cell, end_row, &row) != length;
    }
    row.is_damaged = row.is_damaged || csv_fini(&parser, add_cell, end_row, &row);
    csv_free(&parser);
    if (row.is_damaged) row.cells.count = 0;
    return row;
}

// What follows the letters and digits of `name` in `heading`, or NULL where it starts otherwise. The name
// ends at a '|' too.
__attribute__((nonnull)) static const char *past_name(const char *heading, const char *name) {
    for (;; heading++, name++) {
        while (*name && *name != '|' && !isalnum((unsigned char)*name)) name++;
        if (!*name || *name == '|') return heading;
        while (*heading && !isalnum((unsigned char)*heading)) heading++;
        if (tolower((unsigned char)*heading) != tolower((unsigned char)*name)) return NULL;
    }
}

static bool has_letters(const char *text) {
    while (*text && !isalnum((unsigned char)*text)) text++;
    return *text;
}

static bool spells(const char *heading, const char *name) {
    const char *rest = past_name(heading, name);
    return rest && !has_letters(rest);
}

// The words of the column's unit that follow its name in the heading, or ""; NULL where the heading is not
// its.
__attribute__((nonnull)) static const char *unit_in(const char *heading, const struct field *column) {
    const char *names[] = {field_key(column), column->aliases};
    for (int list = 0; list < COUNT_OF(names); list++)
        for (const char *name = names[list]; name; name = strchr(name, '|')) {
            const char *rest = past_name(heading, name += *name == '|');
            if (rest && unit_has_words(column->unit) && unit_is_spelt(rest, column->unit)) return rest;
            if (rest && !has_letters(rest)) return "";
        }
    return NULL;
}

static const struct field *find_column(const struct sheet *sheet, const char *heading) {
    FOR_EACH (column, sheet->columns)
        if (unit_in(heading, column)) return column;
    return NULL;
}

// Those of one column, or with NULL of any.
static int count_headings(const struct sheet *sheet, const struct field *column) {
    int count = 0;
    FOR_EACH (heading, sheet->headings) {
        const struct field *found = find_column(sheet, *heading);
        count += found && (!column || found == column);
    }
    return count;
}

// The header is the first of the lines that name the most columns, with whichever delimiter.
static bool find_header(struct sheet *sheet, struct error *error) {
    int most = 0, header_line = 0;
    for (struct sheet start = *sheet; *start.at && start.line <= MAX_TITLE_LINES; take_line(&start)) {
        for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
            const void *mark = kept_mark();
            struct sheet attempt = start;
            attempt.delimiter = *delimiter;
            attempt.headings = take_row(&attempt).cells;
            int count = count_headings(&attempt, NULL);
            if (count <= most) {
                kept_release(mark);
                continue;
            }
            *sheet = attempt;
            most = count;
            header_line = start.line;
        }
    }
    if (!most)
        return FAIL(error, STATUS_BAD_INPUT, "no header: no line names a column such as %s",
                    field_key(sheet->columns.values));
    FOR_EACH (column, sheet->columns) {
        int count = count_headings(sheet, column);
        if (count > 1 || (!count && column->traits & REQUIRED))
            return FAIL(error, STATUS_BAD_INPUT, "line %d: the header has %s column for %s", header_line,
                        count ? "more than one" : "no", field_key(column));
    }
    sheet->heading_columns = keep(sheet->headings.count, sizeof(void *));
    for (int index = 0; index < sheet->headings.count; index++)
        sheet->heading_columns[index] = find_column(sheet, sheet->headings.values[index]);
    return true;
}

static bool is_number(const struct field *column) {
    return column && (column->type == AS_INT || column->type == AS_INT64 || column->type == AS_REAL);
}

static enum unit unit_of(const struct field *column) {
    if (unit_has_words(column->unit)) return column->unit;
    return column->type != AS_REAL ? UNIT_COUNT : column->unit ? column->unit : UNIT_AMOUNT;
}

// An empty row, the header again, or a last row that says "Total" and holds nothing else but sums.
static bool is_filler(const struct sheet *sheet, struct text_list cells) {
    bool is_empty = true, is_header = cells.count == sheet->headings.count, has_text = false;
    for (int index = 0; index < cells.count; index++) {
        const struct field *column = index < sheet->headings.count ? sheet->heading_columns[index] : NULL;
        is_empty &= !*cells.values[index];
        is_header = is_header && text_equals(cells.values[index], sheet->headings.values[index]);
        has_text |= index && column && column->type == AS_TEXT && *cells.values[index];
    }
    if (is_empty || is_header) return true;
    return !has_text && (spells(*cells.values, "total") || spells(*cells.values, "sum") ||
                         spells(*cells.values, "average"));
}

// Among commas, even an empty cell too many may mean that a decimal comma has shifted the rest.
static bool check_width(const struct sheet *sheet, struct sheet_row *row, struct error *error) {
    int count = row->cells.count, width = sheet->headings.count;
    while (row->cells.count && !*row->cells.values[row->cells.count - 1]) row->cells.count--;
    return (sheet->delimiter == ',' ? count : row->cells.count) <= width ||
           FAIL(error, STATUS_BAD_INPUT,
                "line %d: %d cells, where the header has %d; put quotes around a cell that holds '%c'",
                row->line, count, width, sheet->delimiter);
}

struct sheet_rows {
    LIST_OF(struct sheet_row);
};

static bool take_rows(struct sheet *sheet, struct sheet_rows *rows, struct error *error) {
    while (*sheet->at) {
        if (!strncmp(sheet->at, "# ", 2) || !strncmp(sheet->at, "```", 3)) {
            take_line(sheet);
            continue;
        }
        struct sheet_row row = take_row(sheet);
        if (row.is_damaged)
            return FAIL(error, STATUS_BAD_INPUT,
                        "line %d: a quotation mark is not closed, or stands inside a cell", row.line);
        if (is_filler(sheet, row.cells)) continue;
        if (!check_width(sheet, &row, error)) return false;
        LIST_ADD(*rows, row);
    }
    return rows->count || FAIL(error, STATUS_BAD_INPUT, "no rows below the header");
}

// Numbers that read in one way alone settle the others. In a file of commas, a point is a decimal point.
static enum decimal_mark find_mark(const struct sheet *sheet, struct sheet_rows rows) {
    bool is_seen[MARK_COMMA + 1] = {0};
    FOR_EACH (row, rows)
        for (int index = 0; index < row->cells.count; index++)
            if (is_number(sheet->heading_columns[index]))
                is_seen[number_mark(row->cells.values[index], unit_of(sheet->heading_columns[index]))] = true;
    if (is_seen[MARK_POINT] != is_seen[MARK_COMMA]) return is_seen[MARK_POINT] ? MARK_POINT : MARK_COMMA;
    return !is_seen[MARK_COMMA] && sheet->delimiter == ',' ? MARK_LIKELY_POINT : MARK_UNKNOWN;
}

static json_t *cell_value(const struct field *column, const char *text, enum decimal_mark mark,
                          struct error *error) {
    static const char *const answers[] = {"no", "yes", "n", "y", "false", "true", "off", "on", "0", "1"};
    if (column->type == AS_BOOL || column->type == AS_MAYBE) {
        int answer = name_index(text, answers, COUNT_OF(answers));
        if (answer < 0) error_set(error, STATUS_BAD_INPUT, "'%.60s' is not yes or no", text);
        return answer < 0 ? NULL : json_boolean(answer % 2);
    }
    if (!is_number(column)) return json_string_nocheck(text);
    double value = 0;
    bool is_valid = number_parse(text, unit_of(column), mark, &value, error) &&
                    (value >= 0 || FAIL(error, STATUS_BAD_INPUT, "'%.60s' is negative", text));
    return is_valid ? json_real(value) : NULL;
}

static bool read_row(const struct sheet *sheet, const struct sheet_row *row, const struct schema *schema,
                     struct row_origin *value, struct error *error) {
    static const char *const blanks[] = {"", "-", "\u2013", "\u2014", "?", "n/a", "#n/a", "na", "null"};
    struct row_origin origin = {.line = row->line, .mark = sheet->mark};
    json_t *object = json_object();
    bool is_read = true;
    for (int index = 0; is_read && index < row->cells.count; index++) {
        const struct field *column = sheet->heading_columns[index];
        const char *text = row->cells.values[index];
        if (!column && *text) LIST_ADD(origin.unknown, {.name = sheet->headings.values[index], .text = text});
        if (!column || name_index(text, blanks, COUNT_OF(blanks)) >= 0) continue;
        const char *unit = unit_in(sheet->headings.values[index], column);
        if (*unit && (is_number(column) || !text[strspn(text, "0123456789.,' ")]))
            text = kept_text("%s %s", text, unit);
        is_read =
            !json_object_set_new(object, field_key(column), cell_value(column, text, sheet->mark, error));
        if (!is_read) error_prefix(error, field_key(column));
    }
    is_read = is_read && schema_read(schema, object, value, error);
    json_decref(object);
    *value = origin;
    if (!is_read) error_prefix(error, kept_text("line %d", row->line));
    return is_read;
}

bool spreadsheet_parse(const char *text, const struct schema *schema, void *rows, struct error *error) {
    struct sheet sheet = {.at = text, .line = 1};
    struct sheet_rows found = {0};
    add_columns(&sheet, schema);
    if (!text_check_count(text, ",;\t|", MAX_CELLS, "values", error) ||
        !text_check_count(text, "\n", MAX_LINES, "lines", error) ||
        !text_check_count(text, "\r", MAX_LINES, "lines", error) || !find_header(&sheet, error) ||
        !take_rows(&sheet, &found, error))
        return false;
    sheet.mark = find_mark(&sheet, found);
    struct row_origin *value = keep(1, schema->size);
    FOR_EACH (row, found) {
        if (!read_row(&sheet, row, schema, value, error)) return false;
        list_add(rows, value, schema->size);
    }
    return true;
}

bool spreadsheet_read(const char *path, const struct schema *schema, void *rows, struct error *error) {
    char *text = file_read_text(path, error);
    bool is_read = text && spreadsheet_parse(text, schema, rows, error);
    if (text && !is_read) error_prefix(error, path);
    free(text);
    return is_read;
}
