// What the files of each engine share.
#pragma once

#include "harness/engines/engines.h"
#include "results/import/import.h"

extern const struct engine_operations native_engine, external_engine;

// ---- Our own engine: native.c plans and loads, and native_cell.c times.

// The tokens that timed passes are fed, round and round: a text, or the vocabulary in a random order.
// A repeated token would choose the same experts again, and they would come from the cache.
struct token_source {
    const int32_t *cycle;
    size_t length, next;
};

struct native {
    const struct kernels *kernels;
    struct routing *routing;
    struct token_source tokens;
    uint64_t budget_bytes;
    struct memory_plan plan; // of the largest point that fits
    struct weights *weights;

    struct context *context; // kept while the points share its size
    struct context_size size;
    struct memory_plan context_plan;
    int filled_depth; // -1 where the context must be filled again

    int32_t *prompt; // [positions + sequences]
    struct segment *segments;
    double *step_seconds; // [new tokens] of one sample, so that nothing is allocated while it is watched
    uint8_t *chosen;      // [layers][experts]: whether the sample has used each
    double experts_chosen, local_shares; // summed over the samples
    struct samples pass_seconds, cold_seconds;
};

// Makes the context that the point needs, unless it is there. STATUS_UNABLE where it does not fit.
bool native_ready_context(struct runner *runner, const struct placed_point *at, struct error *error);

// Sets the engine's `pages`, and warns if they are not where --numa asked for them.
void native_note_pages(const struct weights *weights, struct engine_facts *engine);

static inline bool weights_are_located(const struct weights *weights) {
    return weights->unlocated.status == STATUS_DONE;
}

bool native_begin(struct measurement *measurement);
bool native_sample(struct measurement *measurement, struct sample *sample);
void native_end(struct measurement *measurement);

// ---- An external engine: external.c gives it model files, and llama_bench.c runs its tools.

struct llama_bench {
    struct engine_choice choice;
    const struct workload *workload;
    const struct dialect *dialect;
    const char *name; // of the engine
    const char *help; // what --help printed
};

// A model file, with its last run of llama-sweep-bench, which serves several samples.
struct bench_file {
    const char *path;
    struct last_sweep {
        const char *command;
        bool smt;
        struct bench_rows rows;
        int taken[PHASE_COUNT];
    } sweep;
};

// Tells the engine by its --help, and checks the user's flags.
bool llama_bench_open(struct llama_bench *bench, const struct runner *runner, struct error *error);

// STATUS_UNABLE, with the reason, for a point that the engine's tools cannot measure fairly.
bool llama_bench_supports(const struct llama_bench *bench, struct point point, struct error *error);

// Whether the point's samples are rows of a sweep, which fills the context once for several.
bool llama_bench_sweeps(const struct llama_bench *bench, struct point point);

// Takes one sample, in a fresh process on the point's CPUs or from the last sweep. It notes the command and
// the engine's commit in the cell.
bool llama_bench_time(const struct llama_bench *bench, struct bench_file *file,
                      struct measurement *measurement, double *seconds);

// Where files are written for an external engine.
const char *scratch_folder(void);

// Looks for integer dot-product instructions in the program and its ggml libraries, since a portable build
// can be ten times slower. Returns a sentence on those that `cpu_flags`, a line of /proc/cpuinfo, has and the
// build lacks; else NULL.
const char *missing_instructions_warning(const char *program, const char *cpu_flags, bool *lacks_some);
