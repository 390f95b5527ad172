// Other tools' results, as people paste them: with logs, commands and prose around them. docs/import.md lists
// the forms.
#pragma once

#include "results/record/record.h"

enum row_form {
    ROW_TEST,    // one speed, as llama-bench gives
    ROW_PHASES,  // prefill and decode, as the sweep and batched tools give
    ROW_REQUEST, // one phase of a request or of a serving benchmark
};

// One row, under the names that the tools' JSON uses, with what its log and command add. A number that it
// lacks is NAN.
struct bench_row {
    int line;
    int run; // rows of one table, or of one server, share it
    enum row_form form;
    const char *model_filename, *model_type, *build_commit, *cpu_info, *gpu_info, *backends, *type_k, *type_v;
    double n_threads, n_threads_batch, n_gpu_layers;
    double parameters, weight_bytes;
    const char *ser, *expert_override; // ways to route a token to fewer experts

    // The test by its name or its counts.
    const char *test;
    double n_prompt, n_gen, n_depth, avg_ts, stddev_ts;
    struct samples samples_ts;

    // ROW_PHASES; `pl` is the sequences of a batch or of a serving benchmark.
    double pp, tg, pl, n_kv, speed_pp, speed_tg;

    // ROW_REQUEST
    double tok_s_per_sequence;
    const char *unusable; // why the speed is not that of its phase
    bool is_speculative;

    // What the text around it shows.
    const char *engine, *likely_engine;
    const char *column; // what the heading says, in a table with several speeds a row
    double offloaded_layers;
    bool has_gpu_device, has_gpu_buffer, has_cpu_buffer, has_no_gpu, follows_gpu_talk, follows_kv_talk;

    struct engine_settings settings; // the columns that neither place a cell nor hold its result
};

struct bench_rows {
    LIST_OF(struct bench_row);
};

// The rows of llama-bench, llama-sweep-bench and llama-batched-bench. There is at least one.
bool bench_output_parse(const char *text, struct bench_rows *rows, struct error *error);

// What a catalogue knows of a model; NAN or 0 for the rest.
struct model_size {
    double parameters, weight_bytes; // the bytes only where the name has a quantisation
    bool are_bytes_rough;
    int experts_used;
};

// What the user knows and the text may not say. NULL or 0 leaves each to the text.
struct import_facts {
    const char *model, *engine, *cpu, *kv;
    const char *engine_base; // what `engine` is or is built on, where that is known: "llama.cpp" for Ollama
    struct model_size (*size_of)(const char *name);
    int threads;
    bool had_no_gpu;
    enum source source;       // of the speeds: published or measured
    struct text_list *unread; // if given, gets a message for each result that is left out or keeps its name
};

// Adds the machine, the contenders and the cells in `text` to the record.
bool import_text(struct record *record, const char *text, struct import_facts facts, struct error *error);
