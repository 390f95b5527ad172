// The parsers of option values.
#include <inttypes.h>
#include <stdlib.h>

#include "harness/cli/cli.h"

enum { MAX_LIST_LENGTH = 1 << 20 };
static const double LEAST_AMOUNT = 1e-6, MOST_AMOUNT = 1e12;

static bool check_range(const struct option_row *row, const char *text, double value, struct error *error) {
    return (value >= (double)row->least && value <= (double)row->most && value < 0x1p63) ||
           FAIL(error, STATUS_BAD_INPUT, "'%s' is outside %" PRId64 " to %" PRId64, text, row->least,
                row->most);
}

static bool read_number(const struct option_row *row, const char *text, enum unit unit, double *value,
                        struct error *error) {
    return number_parse(text, unit, MARK_LIKELY_POINT, value, error) && check_range(row, text, *value, error);
}

bool parse_flag(const struct option_row *row, const char *text, struct error *error) {
    (void)text, (void)error;
    *(bool *)row->destination = true;
    return true;
}

bool parse_text(const struct option_row *row, const char *text, struct error *error) {
    *(const char **)row->destination = text;
    return *text || FAIL(error, STATUS_BAD_INPUT, "the value is empty");
}

bool parse_text_list(const struct option_row *row, const char *text, struct error *error) {
    return parse_text(
        &(struct option_row){.destination = LIST_ADD(*(struct text_list *)row->destination, NULL)}, text,
        error);
}

bool parse_int(const struct option_row *row, const char *text, struct error *error) {
    double value = 0;
    if (!read_number(row, text, UNIT_COUNT, &value, error)) return false;
    *(int *)row->destination = (int)value;
    return true;
}

// No size that an option takes is as small as a megabyte, so a small number has lost its unit.
static bool read_bytes(const struct option_row *row, const char *text, double *value, struct error *error) {
    if (!number_parse(text, UNIT_COUNT, MARK_LIKELY_POINT, value, error)) return false;
    if (*value > 0 && *value < 1e5 && text_match(text, "^[0-9]+$"))
        return FAIL(error, STATUS_BAD_INPUT, "'%s' is in bytes; give its unit, as in %sG", text, text);
    return (*value >= (double)row->least && *value <= (double)row->most && *value < 0x1p63) ||
           FAIL(error, STATUS_BAD_INPUT, "'%s' is too %s", text,
                *value < (double)row->least ? "small" : "large");
}

bool parse_bytes(const struct option_row *row, const char *text, struct error *error) {
    double value = 0;
    if (!read_bytes(row, text, &value, error)) return false;
    *(uint64_t *)row->destination = (uint64_t)value;
    return true;
}

bool parse_real(const struct option_row *row, const char *text, struct error *error) {
    return read_number(row, text, UNIT_NONE, row->destination, error);
}

bool parse_amount(const struct option_row *row, const char *text, struct error *error) {
    double *value = row->destination, least = row->least ? LEAST_AMOUNT : 0;
    return number_parse(text, UNIT_AMOUNT, MARK_LIKELY_POINT, value, error) &&
           ((*value >= least && *value <= MOST_AMOUNT) ||
            FAIL(error, STATUS_BAD_INPUT, "'%s' is outside %g to %g", text, least, MOST_AMOUNT));
}

bool parse_share(const struct option_row *row, const char *text, struct error *error) {
    double *value = row->destination;
    if (!number_parse(text, UNIT_SHARE, MARK_LIKELY_POINT, value, error)) return false;
    bool is_percent = *value > 1 && !strchr(text, '%');
    if (is_percent && *value < 10 && *value != floor(*value))
        return FAIL(error, STATUS_BAD_INPUT, "'%s' is more than 1; write %s%% if it is a percentage", text,
                    text);
    if (is_percent) *value /= 100;
    return (*value >= (row->least ? LEAST_AMOUNT : 0) && *value <= 1) ||
           FAIL(error, STATUS_BAD_INPUT, "'%s' is not a share such as 70%% or 0.7", text);
}

bool parse_choice(const struct option_row *row, const char *text, struct error *error) {
    return name_choose(text, row->choices, row->choice_count, row->destination, error);
}

// "128,000" and "16,384" are no lists: nobody pads a number with zeros, and the second is a power of two.
static bool has_thousands_mark(const struct option_row *row, const char *text) {
    if (text_match(text, "[0-9],0[0-9]{2}([^0-9]|$)")) return true;
    for (const char *item = text; item && *item && row->most <= MAX_TOKENS; item = strchr(item + 1, ',')) {
        if (!text_match(item, "^,?[0-9]{1,3},[0-9]{3}(,|$)")) continue;
        char *end = NULL;
        int64_t joined = 1000 * strtol(item + (*item == ','), &end, 10);
        joined += strtol(end + 1, NULL, 10);
        if (joined >= 1000 && joined <= row->most && !(joined & (joined - 1))) return true;
    }
    return false;
}

static bool parse_items(const struct option_row *row, const char *text, option_parser *parse_item,
                        struct error *error) {
    if (has_thousands_mark(row, text))
        return FAIL(
            error, STATUS_BAD_INPUT,
            "'%.60s' seems to have a thousands mark, but a comma parts values; leave it out, or put a space after it",
            text);
    for (char *rest = kept_text("%s", text); rest;) {
        rest += strspn(rest, " ");
        if (!parse_item(row, strsep(&rest, ","), error)) return false;
    }
    return true;
}

static bool add_range(const struct option_row *row, const char *text, struct error *error) {
    const char *cursor = text;
    double first = number_take(&cursor, UNIT_COUNT), last = first, step = 1;
    bool multiplies = false;
    if (*cursor == '-') {
        cursor++;
        last = number_take(&cursor, UNIT_COUNT);
        if (*cursor == '+' || *cursor == '*') {
            multiplies = *cursor++ == '*';
            step = number_take(&cursor, UNIT_COUNT);
        }
    }
    if (isnan(first + last + step) || *cursor)
        return FAIL(error, STATUS_BAD_INPUT, "'%s' is not a number or a range such as 16k, 1-8 or 1-64*2",
                    text);
    if (!check_range(row, text, first, error) || !check_range(row, text, last, error)) return false;
    if (last < first || step < 1 || step > INT32_MAX || (multiplies && (step < 2 || first < 1)))
        return FAIL(error, STATUS_BAD_INPUT, "the range '%s' does not rise", text);
    struct int_list *list = row->destination;
    for (int64_t value = (int64_t)first; value <= (int64_t)last;
         value = multiplies ? value * (int64_t)step : value + (int64_t)step) {
        if (list->count == MAX_LIST_LENGTH)
            return FAIL(error, STATUS_BAD_INPUT, "more than %d values", MAX_LIST_LENGTH);
        LIST_ADD(*list, (int)value);
    }
    return true;
}

static bool add_choice(const struct option_row *row, const char *text, struct error *error) {
    return name_choose(text, row->choices, row->choice_count,
                       LIST_ADD(*(struct int_list *)row->destination, 0), error);
}

static bool add_choice_name(const struct option_row *row, const char *text, struct error *error) {
    int choice = 0;
    return name_choose(text, row->choices, row->choice_count, &choice, error) &&
           LIST_ADD(*(struct text_list *)row->destination, row->choices[choice]);
}

static bool add_bytes(const struct option_row *row, const char *text, struct error *error) {
    double value = 0;
    return read_bytes(row, text, &value, error) &&
           LIST_ADD(*(struct bytes_list *)row->destination, (uint64_t)value);
}

bool parse_int_list(const struct option_row *row, const char *text, struct error *error) {
    return parse_items(row, text, add_range, error);
}

bool parse_choice_list(const struct option_row *row, const char *text, struct error *error) {
    return parse_items(row, text, add_choice, error);
}

bool parse_choice_names(const struct option_row *row, const char *text, struct error *error) {
    return parse_items(row, text, add_choice_name, error);
}

bool parse_bytes_list(const struct option_row *row, const char *text, struct error *error) {
    return parse_items(row, text, add_bytes, error);
}
