// The one reader of the numbers that people write, in options, spreadsheets and pasted tables.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "common/text.h"

static const char DIGITS[] = "0123456789";

// Steps past a suffix such as "k", "GB" or "GiB". NAN where the number is not whole, or lacks a needed "B".
static double take_binary_unit(const char **cursor, double value, bool needs_bytes) {
    static const char prefixes[] = "kmgt";
    const char *prefix = **cursor ? strchr(prefixes, tolower((unsigned char)**cursor)) : NULL;
    if (!prefix) return value == floor(value) && !needs_bytes ? value : NAN;
    int power = (int)(prefix - prefixes + 1);
    bool is_decimal = tolower((unsigned char)*++*cursor) == 'b', is_binary = !strncasecmp(*cursor, "ib", 2);
    *cursor += is_decimal + 2 * is_binary;
    if (is_decimal) return round(value * pow(1000, power));
    return is_binary || !needs_bytes ? floor(ldexp(value, 10 * power)) : NAN;
}

double number_take(const char **cursor, enum unit unit) {
    const char *start = *cursor + strspn(*cursor, unit == UNIT_AMOUNT ? " $" : " ");
    char *end = NULL;
    double value = strtod(start, &end);
    if (end == start || end > start + strspn(start, "0123456789.eE+-")) return NAN; // "inf" or "0x10"
    const char *exponent = strpbrk(start, "eE"); // a count has one only as spreadsheets write it: 1.2E+06
    if (unit == UNIT_COUNT && exponent && exponent < end && exponent[1] != '+') return NAN;
    const char *at = end + strspn(end, " ");
    if (unit == UNIT_COUNT || unit == UNIT_SIZE) value = take_binary_unit(&at, value, unit == UNIT_SIZE);
    if (unit == UNIT_AMOUNT && *at && strchr("kKM", *at)) value *= *at++ == 'M' ? 1e6 : 1e3;
    if (unit == UNIT_SHARE && *at == '%') value /= 100, at++;
    *cursor = at + strspn(at, unit == UNIT_AMOUNT ? " $" : " ");
    return isfinite(value) ? value : NAN;
}

// The text as a number whose decimal mark is `mark`; NAN if it is none.
static double read_with_mark(const char *text, enum unit unit, char mark) {
    const char *thousands = mark == '.' ? ", '" : ". '";
    char *plain = format_text("%s", text), *whole = plain + strspn(plain, " $+-");
    char *at = whole + strspn(whole, DIGITS);
    if (at > whole && at - whole <= 3 && *whole != '0')
        for (; *at && strchr(thousands, *at) && strspn(at + 1, DIGITS) == 3; at += 3)
            memmove(at, at + 1, strlen(at));
    bool has_other_mark = *at == thousands[0];
    if (*at == mark) *at = '.';
    const char *cursor = plain;
    double value = number_take(&cursor, unit);
    if (*cursor || has_other_mark) value = NAN;
    free(plain);
    return value;
}

enum decimal_mark number_mark(const char *text, enum unit unit) {
    bool has_point = !isnan(read_with_mark(text, unit, '.')),
         has_comma = !isnan(read_with_mark(text, unit, ','));
    return has_point == has_comma ? MARK_UNKNOWN : has_point ? MARK_POINT : MARK_COMMA;
}

bool number_parse(const char *text, enum unit unit, enum decimal_mark mark, double *value,
                  struct error *error) {
    static const char *const examples[] = {[UNIT_NONE] = "number such as 1234.56",
                                           [UNIT_COUNT] = "whole number such as 8, 16k or 4G",
                                           [UNIT_SIZE] = "size such as 17.3 GiB",
                                           [UNIT_AMOUNT] = "number such as 0.5, 20000 or 20k",
                                           [UNIT_SHARE] = "share such as 70% or 0.7"};
    double with_point = read_with_mark(text, unit, '.'), with_comma = read_with_mark(text, unit, ',');
    if (mark == MARK_LIKELY_POINT && (!strchr(text, ',') || *text == '$')) mark = MARK_POINT;
    *value = isnan(with_point) || (mark == MARK_COMMA && !isnan(with_comma)) ? with_comma : with_point;
    if (isnan(*value)) return FAIL(error, STATUS_BAD_INPUT, "'%.60s' is not a %s", text, examples[unit]);
    return mark >= MARK_POINT || !islessgreater(with_point, with_comma) ||
           FAIL(
               error, STATUS_BAD_INPUT,
               "'%.60s' could be %g or %g; write it without a thousands mark, or with another number of decimals",
               text, fmin(with_point, with_comma), fmax(with_point, with_comma));
}
