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

// ---- Units that are written as words

enum { OF_MONEY = 1 << UNIT_DOLLARS | 1 << UNIT_HOURLY, OF_ANY = 0xffff };

// A word that begins another stands after it. A `scale` of 0 says nothing of the size, and NAN is refused.
static const struct unit_words {
    int units;
    double scale;
    const char *words;
} unit_words[] = {
    {OF_MONEY, 0, "us$|usd|dollars|$|,-|.-|each|net|total"},
    {OF_MONEY, NAN,
     "euros|euro|eur|gbp|chf|jpy|cny|rmb|inr|cad|aud|sek|nok|dkk|pln|kr|ca$|au$|c$|a$|\u20ac|\u00a3|\u00a5|\u20b9"},
    {1 << UNIT_DOLLARS, 1e3, "k"},
    {1 << UNIT_DOLLARS, 1e6, "m"},
    {1 << UNIT_HOURLY, 0, "/|per|an|hour|hr|h"},
    {1 << UNIT_WATTS, 1e3, "kw|k"},
    {1 << UNIT_WATTS, 1, "watts|watt|w"},
    {1 << UNIT_WATTS, 0, "typical|typ.|typ"},
    {1 << UNIT_GIB, 1024, "tib|tb|t"},
    {1 << UNIT_GIB, 1, "gib|gb|g"},
    {1 << UNIT_MTS, 0, "ddr4-|ddr5-|ddr4|ddr5|mt/s|mts|mhz|mrdimm|rdimm|ecc"},
    {OF_ANY, 0, " |(|)|[|]|\uff08|\uff09|_|, "},
};

// The length of the one of `words` that the text starts with, or 0.
static size_t word_length(const char *text, const char *words) {
    for (size_t length = 0; *words; words += length + (words[length] == '|')) {
        length = strcspn(words, "|");
        if (!strncasecmp(text, words, length)) return length;
    }
    return 0;
}

// Steps past the unit's words. The first that has a scale sets `scale`, so a cell's own unit beats its
// heading's.
static const char *past_unit_words(const char *text, enum unit unit, double *scale) {
    for (int index = 0; index < COUNT_OF(unit_words);) {
        struct unit_words row = unit_words[index];
        size_t length = row.units >> unit & 1 ? word_length(text, row.words) : 0;
        if (length && (!*scale || isnan(row.scale))) *scale = row.scale;
        text += length;
        index = length ? 0 : index + 1;
    }
    return text;
}

bool unit_is_spelt(const char *text, enum unit unit) { return !*past_unit_words(text, unit, &(double){0}); }

// The number between its unit's words, or "" where anything else stands there.
static const char *bare_number(const char *text, enum unit unit, double *scale) {
    const char *start = past_unit_words(text, unit, scale),
               *end = start + strspn(start, "0123456789.,' Ee+-");
    while (end > start && !isdigit((unsigned char)end[-1])) end--;
    return *past_unit_words(end, unit, scale) ? "" : kept_text("%.*s", (int)(end - start), start);
}

// ---- Decimal marks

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
    if (unit_has_words(unit)) return number_mark(bare_number(text, unit, &(double){0}), UNIT_NONE);
    bool has_point = !isnan(read_with_mark(text, unit, '.')),
         has_comma = !isnan(read_with_mark(text, unit, ','));
    return has_point == has_comma ? MARK_UNKNOWN : has_point ? MARK_POINT : MARK_COMMA;
}

static bool refuse_doubt(const char *text, double one, double other, struct error *error) {
    return FAIL(
        error, STATUS_BAD_INPUT,
        "'%.60s' could be %g or %g; write it without a thousands mark, or with another number of decimals",
        text, fmin(one, other), fmax(one, other));
}

// A price, a power or a size in its plain unit has no three decimals: 14,500 has a thousands mark, and so has
// 14.500 where the text is known to have decimal commas. Elsewhere that is in doubt.
static bool parse_with_words(const char *text, enum unit unit, enum decimal_mark mark, double *value,
                             struct error *error) {
    static const char *const examples[] = {[UNIT_DOLLARS] = "price such as 20000, $20,000 or 20k",
                                           [UNIT_HOURLY] = "rate such as 4.31 or $4.31/h",
                                           [UNIT_WATTS] = "power such as 750, 750 W or 0.75 kW",
                                           [UNIT_GIB] = "size such as 768, 768 GB or 1.5 TB",
                                           [UNIT_MTS] = "speed such as 6400 or DDR5-6400"};
    double scale = 0;
    const char *number = bare_number(text, unit, &scale);
    double with_point = read_with_mark(number, UNIT_NONE, '.'),
           with_comma = read_with_mark(number, UNIT_NONE, ',');
    if (isnan(with_point) && isnan(with_comma))
        return FAIL(error, STATUS_BAD_INPUT, "'%.60s' is not a %s", text, examples[unit]);
    if (isnan(scale))
        return FAIL(
            error, STATUS_BAD_INPUT,
            "'%.60s' is not in US dollars, as the other prices are; convert it, or give every amount in one currency without its sign",
            text);
    if (unit == UNIT_HOURLY || scale > 1 || !islessgreater(with_point, with_comma)) {
        if (!number_parse(number, UNIT_NONE, mark, value, error)) return false;
    } else if (strchr(number, ',') ? mark != MARK_COMMA : mark == MARK_COMMA) {
        *value = fmax(with_point, with_comma);
    } else {
        return refuse_doubt(text, with_point, with_comma, error);
    }
    *value *= fmax(scale, 1);
    return true;
}

bool number_parse(const char *text, enum unit unit, enum decimal_mark mark, double *value,
                  struct error *error) {
    static const char *const examples[] = {[UNIT_NONE] = "number such as 1234.56",
                                           [UNIT_COUNT] = "whole number such as 8, 16k or 4G",
                                           [UNIT_SIZE] = "size such as 17.3 GiB",
                                           [UNIT_AMOUNT] = "number such as 0.5, 20000 or 20k",
                                           [UNIT_SHARE] = "share such as 70% or 0.7"};
    if (unit_has_words(unit)) return parse_with_words(text, unit, mark, value, error);
    double with_point = read_with_mark(text, unit, '.'), with_comma = read_with_mark(text, unit, ',');
    if (mark == MARK_LIKELY_POINT && (!strchr(text, ',') || *text == '$')) mark = MARK_POINT;
    *value = isnan(with_point) || (mark == MARK_COMMA && !isnan(with_comma)) ? with_comma : with_point;
    if (isnan(*value)) return FAIL(error, STATUS_BAD_INPUT, "'%.60s' is not a %s", text, examples[unit]);
    return mark >= MARK_POINT || !islessgreater(with_point, with_comma) ||
           refuse_doubt(text, with_point, with_comma, error);
}
