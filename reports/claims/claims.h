// Judged claims as sentences and tables, for a terminal and for a page.
#pragma once

#include "reports/render/render.h"
#include "results/kinds/claims.h"

// Puts the findings of analysis/claims into the record's words: reasons, assumptions, gaps and arithmetic.
void claims_explain(struct record *record);

enum claims_detail {
    CLAIMS_BRIEF,     // as below, without the published runs that are plausible
    CLAIMS_LISTED,    // tables, and a line for each verdict that is not "plausible"
    CLAIMS_EXPLAINED, // tables, and each claim's arithmetic and assumptions
};

void claims_write_text(const struct record *record, enum claims_detail detail, FILE *file);
void claims_write_csv(const struct record *record, FILE *file);
void claims_put_figures(struct table *table, const struct record *record);
void claims_section(struct page *page, struct records records);
