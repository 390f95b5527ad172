// Other tools' results: llama-bench, llama-sweep-bench and llama-batched-bench, as JSON, JSON lines, CSV or a
// table, with any log lines around it.
#pragma once

#include "results/record/record.h"

// One row, under the names that the tools' JSON uses. A number that it lacks is NAN.
struct bench_row {
    int line;
    const char *model_filename, *model_type, *build_commit, *cpu_info, *gpu_info, *backends, *type_k, *type_v;
    double n_threads;

    // llama-bench: the test by its name or its counts.
    const char *test;
    double n_prompt, n_gen, n_depth, avg_ts, stddev_ts;
    struct samples samples_ts;

    // The sweep and batched tools; `pl` is the batched one's sequences.
    double pp, tg, pl, n_kv, speed_pp, speed_tg;

    struct engine_settings settings; // the columns that neither place a cell nor hold its result
};

struct bench_rows {
    LIST_OF(struct bench_row);
};

// There is at least one row.
bool bench_output_parse(const char *text, struct bench_rows *rows, struct error *error);

// What the user knows and the text may not say. NULL or 0 leaves each to the text.
struct import_facts {
    const char *model, *engine, *cpu;
    int threads;
    enum source source; // of the speeds: published or measured
};

// Adds the machine, the contenders and the cells in `text` to the record.
bool import_text(struct record *record, const char *text, struct import_facts facts, struct error *error);
