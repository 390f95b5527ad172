// The gate, which runs two builds in interleaved pairs, and what it leaves for a CI system.
#pragma once

#include "harness/cli/cli.h"
#include "results/kinds/cases.h"

struct gate_options {
    const char *programs[SIDE_COUNT], *flags[SIDE_COUNT];
    const char *model, *isa; // NULL for the defaults, as is 0 in the next two lines
    int layers, threads, seed;
    double budget_seconds, timeout_seconds, model_resolution_percent;
    double margin_percent, resolution_percent;
    struct sweep_lists lists;  // of -d, -p, -n and --parallel, which are for a llama-bench
    struct text_list patterns; // of case names
    bool takes_all, ignores_outputs;
};

static inline bool gate_has_lists(const struct gate_options *options) {
    const struct sweep_lists *lists = &options->lists;
    return lists->depths.count || lists->prompt_tokens.count || lists->new_tokens.count ||
           lists->parallel.count;
}

// Adds the machine, the sides and the cases to the record. A head that fails is a verdict, and no error.
bool gate_run(const struct gate_options *options, struct record *record, struct error *error);

// One build's side of the gate: it greets, and answers standard input until that ends.
bool worker_serve(struct error *error);

// Gives this process its own copy of the program's machine code; false where the system forbids it.
//
// All processes of one file share its pages in the page cache, so fresh processes do not average out where
// those lie. One file ran a kernel 3% slower, in every process, than a byte-for-byte copy of it.
bool code_make_private(void);

// ---- Files and an exit status, from `kernels`, `gate` and `compare`

enum { CI_MARKDOWN, CI_JUNIT, CI_BENCHMARK, CI_FORMAT_COUNT };

struct ci_files {
    const char *paths[CI_FORMAT_COUNT]; // NULL where not wanted
};

// The rows of --markdown, --junit and --benchmark-json.
#define CI_FILE_OPTION_ROWS(files)                                                                           \
    ci_file_option(files, CI_MARKDOWN), ci_file_option(files, CI_JUNIT), ci_file_option(files, CI_BENCHMARK)
struct option_row ci_file_option(struct ci_files *files, int format);

// Finds out before a measurement whether they can be written.
bool ci_files_check(const struct ci_files *files, struct error *error);

// Gives the record its verdict, saves and prints it, and writes the files. Fails with STATUS_FAILED or
// STATUS_TOO_NOISY where the verdict calls for that.
bool cases_deliver(struct recorder *recorder, const struct ci_files *files, struct error *error);

// Checks --margin against --resolution.
bool percents_check(double margin, double resolution, struct error *error);
