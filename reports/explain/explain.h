// A cell's diagnosis as a sentence, and the records of `inspect` and `cache` for a terminal.
#pragma once

#include "analysis/explain/explain.h"

const char *diagnosis_text(struct diagnosis found);

void inspection_write(const struct record *record, FILE *file);
void cache_estimate_write(const struct record *record, FILE *file);
