// Machines, or models, side by side.
#pragma once

#include "analysis/evidence/evidence.h"
#include "reports/render/render.h"

// For each model that ran on or was predicted for several machines: their speeds and counters at one common
// point, and over depth, threads and sequences. Engines are kept apart.
void side_by_side_section(struct page *page, struct records records);

// A table for each load of requests that several records share.
void requests_side_by_side_section(struct page *page, struct records records);

// Large MoE models against small dense ones: as predicted in the advice, and as measured on any one machine.
void model_sizes_section(struct page *page, struct records records);

// The series of each of the first workloads that several machines share.
struct series_groups shared_workloads(struct records records);

// The first of them as one SVG file, for a slide or a README.
void chart_write(struct series_list workload, FILE *file);

// Series that are shown together: machines on one model, or models on one machine.
struct panel {
    struct series_list all;
    struct series_groups engines;
    bool compares_models;
    struct cell_key keys[PHASE_COUNT]; // where they are compared
    int left_out;                      // older series, beyond what a chart holds
};

struct panel panel_of(struct series_list all, bool compares_models);

// Whether an engine's series are only predictions, for an engine after the first.
bool panel_is_headroom(const struct panel *panel, struct series_list engine);

const char *panel_name(const struct panel *panel, const struct series *series);
const char *workload_text(const struct series *series); // its model, and any unusual cache, routing or batch
const char *common_key_text(struct cell_key key);       // "Prefill 512 at depth 0"

// Prefill and decode at the common keys, and which series have no figure there.
void panel_draw_bars(struct page *page, const struct panel *panel);

// A table for each phase: SMT, L3, bandwidth, vector, AMX and power.
void panel_write_counters(struct page *page, const struct panel *panel);

// Speed against threads, depth and sequences, for each engine that has several series.
void panel_draw_sweeps(struct page *page, const struct panel *panel);
