// The report: one HTML file that needs nothing else, or the same as Markdown, as CSV or as one chart.
#pragma once

#include "reports/render/render.h"
#include "results/record/record.h"

enum report_format { REPORT_HTML, REPORT_MARKDOWN, REPORT_CSV, REPORT_CHART, REPORT_FORMAT_COUNT };

// Whether two machines ran, or were predicted on, one model. REPORT_CHART needs that.
bool report_has_chart(struct records records);

// Missing plots are no failure: the page and standard error say what they need.
void report_write(struct records records, enum report_format format, FILE *file);

// A file at `path` that is not an earlier report is STATUS_BAD_INPUT.
bool report_save(struct records records, enum report_format format, const char *path, struct error *error);

// ---- The report as CSV: a row for each figure, at full precision and with its source

// What the rows of one thing share.
struct figure_row {
    const char *part, *machine, *model, *engine, *test, *note, *origin;
};

// These two put nothing for SOURCE_NONE.
void figures_put(struct table *table, struct figure_row row, const char *name, struct figure figure);
void figures_put_estimate(struct table *table, struct figure_row row, const char *name,
                          struct estimate estimate);
void figures_put_text(struct table *table, struct figure_row row, const char *name, const char *value);
void figures_put_cells(struct table *table, const struct record *record);
