// Runs an external engine's tools for samples: races its flags, watches it, and checks what it reports.
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/process.h"
#include "harness/engines/internal.h"

// What the slowest build on the slowest disk still does. Each is some ten times below any that was seen.
static const double STARTING_SECONDS = 60, LOADED_BYTES_PER_SECOND = 1e7;
static const double READ_BYTES_PER_SECOND = 1e8, THREAD_OPERATIONS_PER_SECOND = 2e8;

static const double CLEAR_GAIN = 1.03; // below it, the usual setting stays
enum { MOST_TRIAL_ROUNDS = 3, TRIAL_NEW_TOKENS = 16, BATCHED_TRIES = 5 };

static double timeout_for(const struct measurement *measurement) {
    const struct runner *runner = measurement->runner;
    const struct workload *workload = runner->workload;
    if (workload->timeout_seconds) return workload->timeout_seconds;
    struct point point = measurement->at->point;
    struct point filling = {PHASE_PREFILL, point.depth + 2 * workload->batch, .parallel = 1, .kv = point.kv};
    struct work timed = point_work(point, runner->model, workload->batch).total;
    struct work fill = point_work(filling, runner->model, workload->batch).total;
    double operations =
        2 * work_operations(work_total(&timed)) + (point.parallel + 1) * work_operations(work_total(&fill));
    return STARTING_SECONDS + runner->contender.model.weight_bytes / LOADED_BYTES_PER_SECOND +
           work_total(&timed).bytes / READ_BYTES_PER_SECOND +
           operations / THREAD_OPERATIONS_PER_SECOND / point.threads;
}

static bool run_in_place(const char *const *arguments, struct measurement *measurement, struct watch *watch,
                         struct process_output *output) {
    enum { MAX_CPUS = 8192, MAX_OS_NODES = 1024, WORD_BITS = 8 * sizeof(unsigned long) };
    const struct runner *runner = measurement->runner;
    const struct placement *placement = &measurement->at->placement;
    enum peer_numa numa = runner->contender.engine.numa;
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE] = {0};
    unsigned long nodes[MAX_OS_NODES / WORD_BITS] = {0};
    for (const struct cpu *cpu = placement->cpus; cpu < placement->cpus + placement->threads; cpu++) {
        if (cpu->os_index >= 0) CPU_SET_S(cpu->os_index, sizeof cpus, cpus);
        const struct cpu *owner = numa == PEER_NUMA_LOCAL ? placement->cpus : cpu;
        int node = runner->plan->topology->node_os_indices[owner->node] % MAX_OS_NODES;
        nodes[node / WORD_BITS] |= 1UL << node % WORD_BITS;
    }
    struct process process = {
        arguments,
        .setting =
            "CUDA_VISIBLE_DEVICES=", // a CUDA build takes large batches to the GPU even with no layer there
        .cpus = CPU_COUNT_S(sizeof cpus, cpus) ? cpus : NULL,
        .cpus_bytes = sizeof cpus,
        .nodes = numa == PEER_NUMA_INTERLEAVE || numa == PEER_NUMA_LOCAL ? nodes : NULL,
        .nodes_bytes = sizeof nodes,
        .timeout_seconds = timeout_for(measurement),
        .observe = watch_observe,
        .observer = watch,
    };
    return process_run(process, output, &measurement->error);
}

// The sweep would replace llama.log in the user's folder, and prints no table with its log turned off.
// It adds ".log" to the name that it is given.
static const char *add_log_file(struct text_list *words) {
    char *path = kept_text("%s/moebench-XXXXXX.log", scratch_folder());
    int descriptor = mkostemps(path, strlen(".log"), O_CLOEXEC);
    if (descriptor >= 0) close(descriptor);
    LIST_ADD(*words, "--log-file");
    text_list_add(words, "%.*s", (int)(strrchr(path, '.') - path), path);
    return path;
}

// llama-bench's samples are counted from the last, since a first one may be a warm-up.
static double row_speed(const struct bench_row *row, enum bench_tool tool, enum phase phase, int sample) {
    struct samples samples = row->samples_ts;
    if (tool == TOOL_BENCH) return sample < samples.count ? samples.values[samples.count - 1 - sample] : NAN;
    return phase == PHASE_PREFILL ? row->speed_pp : row->speed_tg;
}

// From the start of the first timing that is used to the last that was printed.
static double timed_seconds(struct bench_rows rows, const struct llama_bench *bench, struct point point) {
    enum bench_tool tool = llama_bench_tool(bench, point);
    double seconds = 0;
    if (tool == TOOL_BENCH && llama_bench_sweeps(bench, point)) {
        FOR_EACH (row, rows)
            FOR_EACH (speed, row->samples_ts) seconds += fmax(row->n_prompt, row->n_gen) / *speed;
        return seconds;
    }
    if (tool == TOOL_BENCH)
        return rows.count ? point.tokens / row_speed(rows.values, tool, point.phase, 0) : 0;
    for (int index = MAX(rows.count - SWEEP_SAMPLES, 0); index < rows.count; index++) {
        const struct bench_row *row = &rows.values[index];
        bool has_timed_prefill = tool == TOOL_SWEEP || index > 0;
        seconds += fmax(row->pl, 1) * (row->tg / row->speed_tg + has_timed_prefill * row->pp / row->speed_pp);
    }
    return seconds;
}

// llama-batched-bench exits without waiting for its logger, and with a small model may lose every row.
static bool run_until_rows(const char *const *arguments, const struct llama_bench *bench,
                           struct measurement *measurement, struct tool_run *run) {
    const struct placed_point *at = measurement->at;
    enum bench_tool tool = llama_bench_tool(bench, at->point);
    struct error unread = {0};
    for (int tries = tool == TOOL_BATCHED ? BATCHED_TRIES : 1; tries > 0; tries--) {
        struct process_output output;
        *run = (struct tool_run){0};
        struct watch watch =
            watch_start(THIS_MACHINE, measurement->runner->plan->topology, &at->placement, NULL);
        bool ran = run_in_place(arguments, measurement, &watch, &output);
        bool is_read =
            ran && bench_output_parse(kept_text("%s\n%s", output.out, tool == TOOL_BENCH ? "" : output.err),
                                      &run->rows, &unread);
        run->disturbances =
            watch_stop_process(&watch, is_read ? timed_seconds(run->rows, bench, at->point) : 0);
        process_output_free(&output);
        if (is_read || !ran) return is_read;
    }
    measurement->error = unread;
    return false;
}

static bool run_tool(struct llama_bench *bench, const char *model_path, struct measurement *measurement,
                     struct tool_run *run) {
    const struct placed_point *at = measurement->at;
    enum bench_tool tool = llama_bench_tool(bench, at->point);
    struct text_list words = {0};
    LIST_ADD(words, llama_bench_tool_path(bench, tool));
    LIST_ADD(words, "-m");
    LIST_ADD(words, model_path);
    const char *log = tool == TOOL_SWEEP ? add_log_file(&words) : NULL;
    char *rest = kept_text("%s", llama_bench_flags(bench, at));
    for (const char *word; (word = strtok_r(rest, " ", &rest));) LIST_ADD(words, word);
    LIST_ADD(words, NULL);

    bool ran = run_until_rows(words.values, bench, measurement, run);
    if (log) unlink(log);
    if (!ran) measurement->error.status = STATUS_FAILED;
    return ran;
}

// The last sweep serves while it is of the same command and CPUs, was undisturbed, and has a sample left for
// the phase. A disturbed one is run again once, and then serves too: it may take an hour.
static bool take_from_sweep(struct llama_bench *bench, struct bench_file *file,
                            struct measurement *measurement, struct tool_run *run, int *sample) {
    struct point point = measurement->at->point;
    struct last_sweep *sweep = &file->sweep;
    bool is_same = text_equals(sweep->command, measurement->cell.command) && sweep->smt == point.smt;
    bool needs_retake = is_same && sweep->run.disturbances && !sweep->is_retake;
    if (!is_same || needs_retake || sweep->taken[point.phase] == SWEEP_SAMPLES ||
        bench->workload->shares_no_process) {
        if (!run_tool(bench, file->path, measurement, run)) return false;
        *sweep = (struct last_sweep){measurement->cell.command, point.smt, needs_retake, .run = *run};
    }
    *run = sweep->run;
    *sample = sweep->taken[point.phase]++;
    return true;
}

// llama-sweep-bench has a row for each batch, and llama-bench one for each phase that it times.
static int row_index(const struct llama_bench *bench, struct point point, int sample) {
    static const int offsets[SWEEP_SAMPLES] = {0, -1, 1}; // from the row at the point's depth
    if (llama_bench_tool(bench, point) == TOOL_SWEEP)
        return point.depth / bench->workload->batch + offsets[sample];
    return point.phase == PHASE_DECODE && llama_bench_tokens(bench, point, PHASE_PREFILL);
}

// A row need not say everything, but what it says must be what was asked.
static bool check_row(const struct bench_row *row, int index, const struct llama_bench *bench,
                      struct point point, struct error *error) {
    enum bench_tool tool = llama_bench_tool(bench, point);
    bool is_prefill = point.phase == PHASE_PREFILL, has_depth = llama_bench_has_depth_flag(bench);
    bool is_bench = tool == TOOL_BENCH, is_batched = tool == TOOL_BATCHED;
    const struct {
        const char *name;
        double reported, asked;
    } facts[] = {
        {"threads", row->n_threads, point.threads},
        {"prompt tokens", is_bench ? row->n_prompt : NAN,
         is_prefill  ? point.tokens
         : has_depth ? 0
                     : point.depth},
        {"new tokens", is_bench ? row->n_gen : NAN, is_prefill ? 0 : point.tokens},
        {"tokens of context", is_bench && has_depth ? row->n_depth : NAN, point.depth},
        {"tokens",
         is_bench     ? NAN
         : is_prefill ? row->pp
                      : row->tg,
         point.tokens},
        {"tokens of context", tool == TOOL_SWEEP ? row->n_kv : NAN, (double)index * bench->workload->batch},
        {"tokens of context", is_batched ? row->pp : NAN, MAX(point.depth, 1)},
        {"sequences", is_batched ? fmax(row->pl, 0) : NAN, point.parallel},
    };
    for (int fact = 0; fact < COUNT_OF(facts); fact++)
        if (!isnan(facts[fact].reported) && facts[fact].reported != facts[fact].asked)
            return FAIL(error, STATUS_FAILED, "it reported a test of %g %s, and was asked for %g",
                        facts[fact].reported, facts[fact].name, facts[fact].asked);
    const char *kv = kv_type_names[point.kv];
    return !is_bench || text_is_empty(row->type_k) || text_equals(row->type_k, kv) ||
           FAIL(error, STATUS_FAILED, "it reported a test with a KV cache of %s, and was asked for %s",
                row->type_k, kv);
}

static bool is_set(const struct bench_row *row, const char *name) {
    const struct engine_setting *setting = LIST_NAMED(row->settings, name);
    return setting && !text_equals(setting->value.text, "0") && !text_equals(setting->value.text, "false");
}

// A GPU backend is idle only with no layer, no tensor and no large batch sent to it.
static void note_backend(const struct bench_row *row, struct runner *runner) {
    char *backends = kept_text("%s", row->backends);
    bool has_gpu = *row->gpu_info;
    for (const char *name; (name = strtok_r(backends, ",+ ", &backends));)
        has_gpu |= name_index(name, (const char *[]){"CPU", "BLAS", "ZenDNN"}, 3) < 0;
    const char *flags = runner->choice.program_flags;
    bool is_idle = row->n_gpu_layers == 0 && is_set(row, "no_op_offload") && !has_word(flags, "-ot") &&
                   !has_word(flags, "--override-tensor");
    if (has_gpu && !is_idle) runner->contender.uses_gpu = known(true);
    if (!has_gpu && !runner->contender.uses_gpu.is_true) runner->contender.uses_gpu = known(false);
}

bool llama_bench_time(struct llama_bench *bench, struct bench_file *file, struct measurement *measurement,
                      struct sample *sample) {
    struct point point = measurement->at->point;
    struct error *error = &measurement->error;
    enum bench_tool tool = llama_bench_tool(bench, point);
    measurement->cell.command =
        without_paths(kept_text("%s -m MODEL %s", basename(llama_bench_tool_path(bench, tool)),
                                llama_bench_flags(bench, measurement->at)));
    struct tool_run run;
    int taken = 0;
    if (!(llama_bench_sweeps(bench, point) ? take_from_sweep(bench, file, measurement, &run, &taken)
                                           : run_tool(bench, file->path, measurement, &run)))
        return false;
    int phases = 1 + (llama_bench_tokens(bench, point, PHASE_PREFILL) &&
                      llama_bench_tokens(bench, point, PHASE_DECODE));
    if (tool == TOOL_BENCH && run.rows.count > phases)
        return FAIL(error, STATUS_FAILED, "the flags made %d tests of one cell: give each flag one value",
                    run.rows.count / phases);
    int index = row_index(bench, point, taken);
    const struct bench_row *row = index < run.rows.count ? &run.rows.values[index] : NULL;
    if (row && !check_row(row, index, bench, point, error)) return false;
    double speed = row ? row_speed(row, tool, point.phase, taken) : NAN;
    if (!row || !(speed > 0)) return FAIL(error, STATUS_FAILED, "it printed no speed for the cell");
    if (tool == TOOL_BENCH) note_backend(row, measurement->runner);
    measurement->cell.engine_commit = row->build_commit;
    *sample =
        (struct sample){(double)point.tokens * point.parallel / speed, .disturbances = run.disturbances};
    return true;
}

// ---- The race of the flag that matters most

// Each setting's least time, since a disturbance only slows a sample. The race is over once both have had an
// undisturbed one; otherwise the next cell runs it again.
static bool run_trial(struct llama_bench *bench, struct bench_file *file, struct measurement *trial,
                      struct race *race, double seconds[SETTING_COUNT]) {
    double end = clock_seconds() + bench->workload->cell_seconds;
    bool was_quiet[SETTING_COUNT] = {false};
    for (int round = 0; round < MOST_TRIAL_ROUNDS && (!race->is_over || clock_seconds() < end); round++) {
        int failures = 0;
        for (int turn = 0; turn < SETTING_COUNT; turn++) {
            struct sample sample = {INFINITY, .disturbances = 0};
            race->setting = round % 2 ? SETTING_COUNT - 1 - turn : turn;
            failures += !llama_bench_time(bench, file, trial, &sample);
            seconds[race->setting] = fmin(seconds[race->setting], sample.seconds);
            was_quiet[race->setting] |= !sample.disturbances;
        }
        race->is_over = failures < SETTING_COUNT && was_quiet[SETTING_USUAL] && was_quiet[SETTING_OTHER];
        if (failures) return failures < SETTING_COUNT;
    }
    return true;
}

// The trial is the first such cell without its depth, and with few tokens.
static bool run_race(struct llama_bench *bench, struct bench_file *file, struct measurement *measurement,
                     struct race *race) {
    struct placed_point at = *measurement->at;
    at.point.depth = 0;
    at.point.tokens =
        MIN(at.point.tokens, at.point.phase == PHASE_PREFILL ? bench->workload->batch : TRIAL_NEW_TOKENS);
    if (!llama_bench_may_race(bench, at.point)) return race->is_over = true;
    struct measurement trial = {.runner = measurement->runner, .at = &at};
    double seconds[SETTING_COUNT] = {INFINITY, INFINITY};
    if (!run_trial(bench, file, &trial, race, seconds)) {
        race->setting = SETTING_USUAL;
        measurement->error = trial.error;
        return false;
    }
    race->setting =
        seconds[SETTING_USUAL] > CLEAR_GAIN * seconds[SETTING_OTHER] ? SETTING_OTHER : SETTING_USUAL;
    double speedup = seconds[!race->setting] / seconds[race->setting];
    race->outcome = (struct raced_flags){llama_bench_raced_flag(bench, race->setting),
                                         llama_bench_raced_flag(bench, !race->setting),
                                         isfinite(speedup) ? speedup : NAN};
    return true;
}

bool llama_bench_race(struct llama_bench *bench, struct bench_file *file, struct measurement *measurement) {
    struct point point = measurement->at->point;
    struct race *race = &bench->races[race_index(point)];
    if (!bench->workload->races_flags || !llama_bench_may_race(bench, point)) return true;
    if (!race->is_over && !run_race(bench, file, measurement, race)) return false;
    if (race->is_over && race->outcome.used) measurement->cell.raced_flags = race->outcome;
    return true;
}
