// Records of `kernels`, `gate` and `compare`, for people and for CI systems.
#pragma once

#include "reports/render/render.h"
#include "results/kinds/cases.h"

// Sets the summary: a sentence that names the cases behind the record's verdict.
void cases_explain(struct record *record);

// Such as "machine.cores: 8 and 16".
struct text_list differences_text(struct facts differences);

void cases_write_text(const struct record *record, FILE *file); // for a terminal
void cases_write_markdown(const struct record *record, FILE *file);
void cases_write_csv(const struct record *record, FILE *file);

// A slower case is a failure and a broken one an error. One without an answer is skipped.
void cases_write_junit(const struct record *record, FILE *file);

// The head's times, for github-action-benchmark's `customSmallerIsBetter`.
void cases_write_benchmark_json(const struct record *record, FILE *file);

// The newest few such records, the last first.
void cases_section(struct page *page, struct records records);

// A trend for each case over the records' commits, with its change points.
void history_section(struct page *page, struct records records);

unit_text duration_text; // down to nanoseconds: "12.3 µs"
