// The record of `moebench fleet`, for a terminal and in a report.
#pragma once

#include "reports/render/render.h"
#include "results/kinds/fleet.h"

// Gives a reason to each node whose status needs one.
void fleet_explain(struct record *record);

void fleet_write_text(const struct record *record, FILE *file);

// The last fleet among the records.
void fleet_section(struct page *page, struct records records);
