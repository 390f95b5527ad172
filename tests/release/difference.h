// What a release printed and today's build no longer does. Wording may change and more may be printed.
#pragma once

// Called for each difference. `place` is a JSON path such as cells.0.tok_s.median, a CSV cell such as
// row.3.tok_s, or "figure.12.5" for a number that has left a text.
typedef void difference_handler(const char *place, const char *stored, const char *now);

// Every field keeps its path and value. Prose need only stay a string.
void compare_json(const char *stored, const char *now, difference_handler *differs);

// Every cell keeps its row, its column's name and, unless it is prose, its value.
void compare_csv(const char *stored, const char *now, difference_handler *differs);

// For plain text, Markdown, HTML and SVG: every number still appears, and those of a table's row still share
// a row.
void compare_text(const char *stored, const char *now, difference_handler *differs);
