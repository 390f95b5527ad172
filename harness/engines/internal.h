// What the files of each engine share.
#pragma once

#include "harness/engines/engines.h"
#include "results/import/import.h"

extern const struct engine_operations native_engine, external_engine, server_engine;

struct model *runner_open_model(const struct runner *runner, int layers, struct error *error);

// ---- Our own engine: native.c plans and loads, native_cell.c times, native_requests.c answers requests,
// and native_draft.c speculates.

// The tokens that timed passes are fed, round and round: a text, or the vocabulary in a random order.
// A repeated token would choose the same experts again, and they would come from the cache.
struct token_source {
    const int32_t *cycle;
    size_t length, next;
};

void take_tokens(struct token_source *source, int32_t *tokens, int count);

// It is alone, so it is the same for any number of users.
struct cold_request {
    struct cell_key key;
    struct latencies ttft_ms;
};

// A mean round of speculation.
struct timed_round {
    double draft_seconds, verify_seconds;
    struct work draft_work, verify_work;
};

// All zero without a draft.
struct drafting {
    struct model *model;
    struct memory_plan plan;
    struct weights *weights;
    struct speculator *speculator; // of the native's context
    struct figure acceptance;
    struct token_source tokens;
    int32_t *round_tokens;
    uint64_t draws;          // of how many drafts are accepted
    struct timed_round last; // of the last call of draft_time_decode
};

struct native {
    struct drafting drafting;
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

    LIST(struct cold_request) cold_requests; // that were timed undisturbed
};

// Large enough for the point and for the others that share its filled context.
struct context_size native_context_size(const struct runner *runner, struct point point);

// Makes the context that the point needs, unless it is there. STATUS_UNABLE where it does not fit.
bool native_ready_context(struct runner *runner, const struct placed_point *at, struct error *error);

// Records where the cell's weights, cache and scratch lie, and warns of any that are not where they should
// be.
void native_note_pages(struct measurement *measurement);

static inline bool weights_are_located(const struct weights *weights) {
    return weights->unlocated.status == STATUS_DONE;
}

// These fail the measurement where logits are not finite. The first adds tokens to a sequence, and the second
// computes it from nothing.
bool native_extend(struct measurement *measurement, int sequence, int tokens, double *seconds);
bool native_compute_context(struct measurement *measurement, int sequence, int length, double *seconds);
bool native_check_logits(struct measurement *measurement, const float *logits, int rows);

// Sets the cell's cold time to the first token. The context must then be filled again.
bool native_time_cold_request(struct measurement *measurement);

// Runs all of the point's requests on the filled context, and summarises them in the cell.
bool native_time_requests(struct measurement *measurement, struct sample *sample);

// The draft's part of each step of the engine. Each does nothing without --draft.
bool draft_open(struct runner *runner, struct error *error);
// Plans the draft, and takes its memory from *bytes. The target needs `target_bytes` whole.
bool draft_fit(struct runner *runner, uint64_t target_bytes, uint64_t *bytes, struct error *error);
uint64_t draft_whole_bytes(const struct runner *runner);
bool draft_load(struct runner *runner, struct team *team, struct error *error);

// The time of so many tokens of each sequence, at the acceptance.
bool draft_time_decode(struct measurement *measurement, int tokens, double *seconds);
// Times the rounds with fewer drafts, before the sample itself; and completes the sample after it.
bool draft_time_shorter_rounds(struct measurement *measurement, struct sample *sample);
void draft_finish_sample(const struct measurement *measurement, struct sample *sample);
void draft_end(struct measurement *measurement);

bool native_begin(struct measurement *measurement);
bool native_sample(struct measurement *measurement, struct sample *sample);
void native_end(struct measurement *measurement);

// ---- An external engine: external.c gives it model files, llama_bench.c knows its tools' flags, and
// bench_samples.c runs them.

// llama-bench, and the two programs beside it that measure what it cannot.
enum bench_tool { TOOL_BENCH, TOOL_SWEEP, TOOL_BATCHED, TOOL_COUNT };

// Whether to repack the weights is raced for prefill, for decode, and for the decode of several sequences.
enum { SETTING_USUAL, SETTING_OTHER, SETTING_COUNT, RACE_COUNT = PHASE_COUNT + 1 };
static inline int race_index(struct point point) { return point.parallel > 1 ? PHASE_COUNT : point.phase; }

struct race {
    int setting;
    bool is_over;
    struct raced_flags outcome;
};

struct llama_bench {
    struct engine_choice choice;
    const struct workload *workload;
    const struct dialect *dialect;
    const char *name;  // of the engine
    const char *lacks; // the flag in /proc/cpuinfo of instructions that it has no code for, or NULL
    const char *helps[TOOL_COUNT]; // what each --help printed, once a point has needed the tool
    struct race races[RACE_COUNT];
};

struct tool_run {
    struct bench_rows rows;
    unsigned disturbances;
};

enum { SWEEP_SAMPLES = 3, HELP_SECONDS = 20 };

// A model file, with its last sweep.
struct bench_file {
    const char *path;
    struct last_sweep {
        const char *command;
        bool smt, is_retake;
        struct tool_run run;
        int taken[PHASE_COUNT];
    } sweep;
};

// Whether a line of flags, or a --help, has this one.
bool has_word(const char *words, const char *word);

// Tells the engine by its --help, and checks the user's flags.
bool llama_bench_open(struct llama_bench *bench, const struct runner *runner, struct error *error);

// STATUS_UNABLE, with the reason, for a point that the engine's tools cannot measure fairly.
bool llama_bench_supports(struct llama_bench *bench, struct point point, struct error *error);

// Whether the point's samples come from a sweep: one process, which fills the context once for several.
bool llama_bench_sweeps(const struct llama_bench *bench, struct point point);

// That the point's process times in a phase, or 0.
int llama_bench_tokens(const struct llama_bench *bench, struct point point, enum phase phase);

enum bench_tool llama_bench_tool(const struct llama_bench *bench, struct point point);
const char *llama_bench_tool_path(const struct llama_bench *bench, enum bench_tool tool);
bool llama_bench_has_depth_flag(const struct llama_bench *bench);

// All but the model's, separated by blanks.
const char *llama_bench_flags(const struct llama_bench *bench, const struct placed_point *at);

// Whether the point's tool has the raced flag, and the user has left it to us.
bool llama_bench_may_race(const struct llama_bench *bench, struct point point);
const char *llama_bench_raced_flag(const struct llama_bench *bench, int setting); // as llama-bench spells it

// Finds the faster setting for such points, unless that is known, and notes it in the cell.
bool llama_bench_race(struct llama_bench *bench, struct bench_file *file, struct measurement *measurement);

// Takes one sample's time, in a fresh process on the point's CPUs or from the last sweep. It notes the
// command and the engine's commit in the cell.
bool llama_bench_time(struct llama_bench *bench, struct bench_file *file, struct measurement *measurement,
                      struct sample *sample);

// Where files are written for an external engine.
const char *scratch_folder(void);

// Looks for integer dot-product instructions in the program and its ggml libraries, since a portable build
// can be ten times slower. Returns a sentence on those that `cpu_flags`, a line of /proc/cpuinfo, has and the
// build lacks, but for the flag `unsupported`, which may be NULL; else NULL.
const char *missing_instructions_warning(const char *program, const char *cpu_flags, const char *unsupported,
                                         bool *lacks_some);
