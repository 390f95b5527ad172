// The engines that can be timed, behind one table of operations: ours, an external one's llama-bench, and a
// server.
#pragma once

#include "analysis/work.h"
#include "engine/forward/forward.h"
#include "engine/text/text.h"
#include "harness/cli/cli.h"
#include "runtime/runtime.h"

// What is asked of every engine in a run.
struct workload {
    struct sweep_lists lists; // an empty list takes its default
    int repetitions;          // 0 repeats until the interval is tight or the cell's time is up
    int batch, layers, seed;
    double cell_seconds, latency_ms;
    double ttft_ms, rate; // of requests: the target for the first token, and how many are due a second, or 0
    double timeout_seconds;   // for one process of an external engine; 0 allows for its work
    bool shares_no_process;   // between samples, however long it takes to fill a context
    bool races_flags;         // an external engine's, to run it at its best
    double run_noise_percent; // between runs; it widens every interval
    enum placement_policy placement;
    enum numa_policy numa;
    enum locality selection;
    struct draft_choice draft;
    bool experts_only;
    const char *isa, *routing, *prompt_file;
    const struct tokens *text; // of the prompt file, or NULL
};

// The points that this machine can run, and the most threads of any.
struct run_plan {
    const struct topology *topology;
    struct points points;
    int threads;
};

// An --engine, with its --engine-flags and --tool-flags or NULL.
struct engine_choice {
    const char *program, *program_flags, *tool_flags;
};

// A --url, with its --served-model and --api-key-file or NULL.
struct server_choice {
    const char *url, *model, *key_file;
};

#define API_KEY_SETTING "MOEBENCH_API_KEY"

// A contender while it runs: an engine that holds a model.
struct runner {
    const struct engine_operations *engine;
    const struct workload *workload;
    struct engine_choice choice;
    struct server_choice server;
    const char *model_name;
    uint64_t memory_bytes; // from --memory, or UINT64_MAX
    bool really_prefills;  // reaches a depth by computing it

    struct model *model; // NULL for a server without -m
    const struct run_plan *plan;
    const struct runner *previous; // of the run, or NULL
    struct contender contender;    // as the record has it; the engine fills in its own facts
    void *state;                   // the engine's own
};

// A point with its threads in place. A server's has none, and no team.
struct placed_point {
    struct point point;
    struct placement placement;
    struct team *team;
};

struct sample {
    double seconds;
    struct work work;      // with the operators' times, where the engine tells them
    unsigned disturbances; // the cell's flags that the watch raised
    double gauged_gbs;     // of the measurement's gauge, around the sample

    int passes; // of requests and speculation: the forward passes, or rounds, that `work` is of

    // Our engine's own.
    struct samples pass_seconds; // of decode
    double cold_seconds, experts_chosen, local_share;
    struct timed_round *rounds; // of speculation: one for each count of drafts from 0
};

// One runner at one point. Start its cell as BLANK(cell).
struct measurement {
    struct runner *runner;
    const struct placed_point *at;
    struct cell cell;            // the engine adds its own fields and flags
    struct counters *counters;   // to start and stop around the clock, or NULL
    struct read_gauge *gauge;    // to time around each sample, or NULL
    LIST(struct sample) samples; // by the time of `end`, only those that count
    struct samples speeds;       // theirs, in tok/s
    struct work typical_work;    // summed over the middle half of the samples, by the time of `end`
    struct error error;          // STATUS_UNABLE skips the cell, and any other status fails it

    // What the engine tells of its samples.
    bool is_modelled;
    double busy_cpus;           // of this machine, on average, while a server on it was timed
    struct work verifying_work; // of speculation: a typical pass, and its time
    double verifying_seconds;
    bool is_unpaired; // they are taken together, not in turn with the other runners'

    // An engine in this process sets these in `begin`, so that its reads can be counted and traced.
    struct context *context;
    const struct weights *weights;
    void (*run_pass)(void *measurement); // one more forward pass like the timed ones
};

struct memory_request {
    uint64_t bytes;
    bool is_rigid; // the engine cannot make do with less, so it is served first
};

struct engine_operations {
    bool (*accepts)(const char *program); // whether this value of --engine means it
    bool is_resident;                     // it holds its memory for the whole run; other engines take turns
    bool takes_flags, takes_fill;         // --engine-flags and --tool-flags; --fill
    bool takes_any_gguf;                  // one that our engine cannot run is described by a stand-in
    bool takes_requests; // its one sample of such a point is a whole request_run, which it summarises in the
                         // cell
    bool takes_parts;    // --draft, --experts-only and --memory least
    bool has_default_sweep; // its samples are cheap enough to sweep threads and depths unasked

    // Checks and describes the engine, and says what memory it would like. It allocates nothing large.
    bool (*open)(struct runner *runner, struct memory_request *request, struct error *error);
    // Plans for the memory that it gets; STATUS_UNABLE where no cell can fit.
    bool (*fit)(struct runner *runner, uint64_t bytes, struct error *error);
    // For the threads of `readers`, and all that have the same share on each node; `team` does the work.
    // Before other readers it is called again, after `unload`, which may be NULL.
    bool (*load)(struct runner *runner, const struct placement *readers, struct team *team,
                 struct error *error);
    void (*unload)(struct runner *runner);
    void (*close)(struct runner *runner);

    // A cell is `begin`, which warms up, then samples, then `end`, which adds the engine's own fields.
    // Each sets the measurement's error where it fails, and then no more are called.
    bool (*begin)(struct measurement *measurement);
    bool (*sample)(struct measurement *measurement, struct sample *sample);
    void (*end)(struct measurement *measurement);
};

// ---- The watch, which an engine on this machine keeps over each sample

struct watch {
    const char *root;
    struct team *team;
    struct cpu *cpus;
    struct reading **readings;
    int cpu_count, count, stops_seen;
    pid_t server;
    double worked_at; // when the process that is observed last did anything
};

// With MOEBENCH_IGNORE_LOAD set, only stops count. It is for tests, whose speeds mean nothing and whose
// machines are busy.
bool load_is_ignored(void);

// `root` is THIS_MACHINE, but in tests. `team` does the work, or is NULL where another process will.
struct watch watch_start(const char *root, const struct topology *topology, const struct placement *placement,
                         struct team *team);

// Returns the cell's flags for whatever disturbed the team since the start.
unsigned watch_stop(struct watch *watch);

// The `observe` of that other process. It fails where the process has hung.
bool watch_observe(void *watch, pid_t child, size_t printed_bytes, struct error *error);

// The same flags for the `timed_seconds` before the process printed its result, and not for its loading.
unsigned watch_stop_process(struct watch *watch, double timed_seconds);

// Over every CPU, for a server on this machine. Where its `pid` is 0, its load cannot be told from other
// load.
struct watch watch_start_server(const struct topology *topology, pid_t pid);
unsigned watch_stop_server(struct watch *watch, double *busy_cpus);

// Whether its --help is that of a llama-bench that can be driven.
bool program_is_llama_bench(const char *program);

// ---- The runners of one run

enum { LEAST_MEMORY = 0 }; // of --memory: as little as folding allows

enum fill { FILL_DIRECT, FILL_PREFILL };

// An empty list means our engine, any memory, or a direct fill.
struct runner_options {
    struct text_list models;
    LIST(struct engine_choice) engines;
    struct server_choice server;
    struct bytes_list memory;
    struct int_list fills;
};

struct runners {
    LIST_OF(struct runner);
};

// One for each model, engine, memory size and fill. It reads headers alone.
// Call runners_close whether or not it succeeds.
bool runners_open(struct runners *runners, struct runner_options options, const struct workload *workload,
                  struct error *error);

// Opens the engines, shares `budget_bytes` out among them, and labels them. The plan must outlive them.
bool runners_fit(struct runners runners, const struct run_plan *plan, uint64_t budget_bytes,
                 struct error *error);
void runners_close(struct runners runners);

static inline struct fold plan_fold(const struct memory_plan *plan) {
    return (struct fold){plan->expert_fold, plan->layer_fold, plan->kv_fold};
}

// The clock of a responder that really works.
static inline double real_clock(void *state) {
    (void)state;
    return clock_seconds();
}
