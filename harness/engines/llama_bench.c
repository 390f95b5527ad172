// How llama.cpp's own benchmarks, and those of its forks, are asked for a cell.
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/process.h"
#include "harness/engines/internal.h"

// llama-bench, and the two programs beside it that measure what it cannot.
enum bench_tool { TOOL_BENCH, TOOL_SWEEP, TOOL_BATCHED };

static const char *const tool_names[] = {
    [TOOL_SWEEP] = "llama-sweep-bench", [TOOL_BATCHED] = "llama-batched-bench"};

struct bench_flag {
    const char *flag, *long_flag, *value;
};

// What differs between the forks.
struct dialect {
    const char *name;
    const char *mark;              // in its --help alone
    bool has_depth_flag;           // -d; otherwise decode has -gp, and prefill needs the sweep
    bool warms_up_whole_prompt;    // otherwise a first sample is thrown away
    bool batches_distinct_tokens;  // in llama-batched-bench
    struct bench_flag settings[8]; // for llama-bench; those that its --help lacks are left out
    const char *tool_settings;
};

// Flash attention is on and the weights are read into memory in both, whatever their defaults.
// clang-format off
static const struct dialect dialects[] = {
    {"ik_llama.cpp", "--run-time-repack", false, false, false,
     {{"-fa", "--flash-attn", "1"}, {"-mmp", "--mmap", "0"}, {"-ngl", "--n-gpu-layers", "0"},
      {"-rtr", "--run-time-repack", "1"}, {"-fmoe", "--fused-moe", "1"}, {"-mla", "--mla-use", "3"}},
     "-fa on -ngl 0 -rtr"},
    {"llama.cpp", "--n-prompt", true, true, true,
     {{"-fa", "--flash-attn", "1"}, {"-mmp", "--mmap", "0"}, {"-lm", "--load-mode", "none"},
      {"-ngl", "--n-gpu-layers", "0"}, {"-nopo", "--no-op-offload", "1"}, {"--cpu-strict", "--cpu-strict", "1"}},
     "-fa on -ngl 0 --no-op-offload"},
};

// These make the cell what the record says it is.
static const char *const reserved_flags[] = {
    "-m", "--model", "-p", "--n-prompt", "-n", "--n-gen", "-pg", "-gp", "-d", "--n-depth", "-t", "--threads", "-tgb",
    "-r", "--repetitions", "-o", "--output", "-ctk", "--cache-type-k", "-ctv", "--cache-type-v", "-ub",
    "--ubatch-size", "-C", "--cpu-mask", "-c", "-npp", "-ntg", "-npl", "-hf", "-hfr", "--hf-repo",
};
// clang-format on

static bool has_word(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *at = words ? strstr(words, word) : NULL; at; at = strstr(at + 1, word))
        if ((at == words || at[-1] == ' ') && strchr(" ,=", at[length])) return true;
    return false;
}

bool llama_bench_open(struct llama_bench *bench, const struct runner *runner, struct error *error) {
    struct engine_choice choice = runner->choice;
    *bench = (struct llama_bench){choice, .workload = runner->workload};
    for (int index = 0; index < COUNT_OF(reserved_flags); index++)
        if (has_word(choice.program_flags, reserved_flags[index]) ||
            has_word(choice.tool_flags, reserved_flags[index]))
            return FAIL(error, STATUS_BAD_INPUT,
                        "%s cannot be passed to an engine: moebench's own options set it",
                        reserved_flags[index]);
    struct process_output output;
    bool ran = process_run((struct process){.arguments = (const char *[]){choice.program, "--help", NULL}},
                           &output, error);
    bench->help = kept_text("%s%s", output.out, output.err);
    process_output_free(&output);
    for (const struct dialect *dialect = dialects; dialect < dialects + COUNT_OF(dialects); dialect++) {
        if (!strstr(bench->help, "--n-prompt") || !strstr(bench->help, dialect->mark)) continue;
        bench->dialect = dialect;
        bench->name = dialect->name;
        return true;
    }
    if (ran) error_set(error, STATUS_BAD_INPUT, "not the llama-bench of llama.cpp or ik_llama.cpp");
    error->status = STATUS_BAD_INPUT;
    error_prefix(error, choice.program);
    return false;
}

bool program_is_llama_bench(const char *program) {
    return llama_bench_open(&(struct llama_bench){0}, &(struct runner){.choice.program = program},
                            &(struct error){0});
}

const char *scratch_folder(void) {
    const char *folder = getenv("TMPDIR");
    return text_is_empty(folder) ? "/var/tmp" : folder; // /tmp is often in memory
}

// ---- Which tool measures a point

static const char *tool_path(const struct llama_bench *bench, enum bench_tool tool) {
    const char *program = bench->choice.program;
    if (tool == TOOL_BENCH) return program;
    return kept_text("%.*s%s", (int)(basename(program) - program), program, tool_names[tool]);
}

static bool has_tool(const struct llama_bench *bench, enum bench_tool tool) {
    const char *path = tool_path(bench, tool);
    return !strchr(path, '/') || access(path, X_OK) == 0;
}

// From this depth, the sweep's rows on either side differ from it by no more than a sixteenth.
static bool is_deep(const struct llama_bench *bench, struct point point) {
    return point.depth >= 16 * bench->workload->batch;
}

// Deep decode takes the sweep too, unless that would drop the user's flags for llama-bench.
static enum bench_tool tool_for(const struct llama_bench *bench, struct point point) {
    if (point.parallel > 1) return TOOL_BATCHED;
    if (point.depth == 0 || bench->dialect->has_depth_flag) return TOOL_BENCH;
    if (point.phase == PHASE_PREFILL) return TOOL_SWEEP;
    bool has_flags = !text_is_empty(bench->choice.program_flags);
    int batch = bench->workload->batch; // a sweep has room for no more tokens in its last row
    bool fits_sweep = is_deep(bench, point) && point.depth % batch == 0 && point.tokens <= batch;
    return fits_sweep && !has_flags && has_tool(bench, TOOL_SWEEP) ? TOOL_SWEEP : TOOL_BENCH;
}

bool llama_bench_sweeps(const struct llama_bench *bench, struct point point) {
    return tool_for(bench, point) == TOOL_SWEEP && is_deep(bench, point);
}

bool llama_bench_supports(const struct llama_bench *bench, struct point point, struct error *error) {
    int batch = bench->workload->batch;
    enum bench_tool tool = tool_for(bench, point);
    if (point.reuses_prefix) return FAIL(error, STATUS_UNABLE, "llama-bench does not time a prompt cache");
    if (tool == TOOL_BATCHED && !bench->dialect->batches_distinct_tokens)
        return FAIL(
            error, STATUS_UNABLE,
            "its llama-batched-bench feeds every sequence the same token, so all share their experts");
    if (tool == TOOL_SWEEP && point.phase == PHASE_PREFILL &&
        (point.tokens != batch || point.depth % batch != 0))
        return FAIL(
            error, STATUS_UNABLE,
            "prefill at depth takes llama-sweep-bench, which needs -p equal to -ub and a depth that is a multiple of it");
    return has_tool(bench, tool) ||
           FAIL(error, STATUS_UNABLE, "this cell needs %s beside llama-bench: build that too",
                tool_names[tool]);
}

// ---- Its flags

static void write_cpu_mask(const struct placement *placement, FILE *flags) {
    int highest = -1;
    for (int thread = 0; thread < placement->threads; thread++)
        highest = MAX(highest, placement->cpus[thread].os_index);
    if (highest >= 0) fputs(" -C 0x", flags);
    for (int digit = highest / 4; highest >= 0 && digit >= 0; digit--) {
        int bits = 0;
        for (int thread = 0; thread < placement->threads; thread++)
            if (placement->cpus[thread].os_index / 4 == digit)
                bits |= 1 << placement->cpus[thread].os_index % 4;
        fprintf(flags, "%x", bits);
    }
}

static void write_bench_flags(const struct llama_bench *bench, const struct placed_point *at, FILE *flags) {
    const struct dialect *dialect = bench->dialect;
    struct point point = at->point;
    bool is_prefill = point.phase == PHASE_PREFILL;
    if (point.depth > 0 && !dialect->has_depth_flag)
        fprintf(flags, " -p 0 -n 0 -gp %d,%d", point.depth, point.tokens);
    else
        fprintf(flags, " -p %d -n %d", is_prefill ? point.tokens : 0, is_prefill ? 0 : point.tokens);
    if (point.depth > 0 && dialect->has_depth_flag) fprintf(flags, " -d %d", point.depth);
    fprintf(flags, " -r %d -o json", is_prefill && !dialect->warms_up_whole_prompt ? 2 : 1);
    if (has_word(bench->help, "--cpu-mask")) write_cpu_mask(&at->placement, flags);
    // llama-bench would run a repeated flag both ways, so the user's replaces ours.
    for (const struct bench_flag *setting = dialect->settings; setting->flag; setting++)
        if (has_word(bench->help, setting->flag) && !has_word(bench->choice.program_flags, setting->flag) &&
            !has_word(bench->choice.program_flags, setting->long_flag))
            fprintf(flags, " %s %s", setting->flag, setting->value);
}

// A prefill's sweep also decodes, for the cell that follows it.
static int swept_tokens(const struct llama_bench *bench, struct point point) {
    if (point.phase == PHASE_DECODE) return point.tokens;
    point.phase = PHASE_DECODE;
    point.tokens = MAX(1, bench->workload->lists.new_tokens.values[0]);
    return llama_bench_sweeps(bench, point) ? point.tokens : 1;
}

static int positions_needed(const struct llama_bench *bench, struct point point) {
    return MAX(point.depth, 1) +
           (llama_bench_sweeps(bench, point) ? 2 * bench->workload->batch : point.tokens);
}

// All but the model's, separated by blanks.
static const char *flags_for(const struct llama_bench *bench, const struct placed_point *at) {
    enum { CONTEXT_STEP = 256, LEAST_LOGICAL_BATCH = 2048 };
    struct point point = at->point;
    enum bench_tool tool = tool_for(bench, point);
    int batch = bench->workload->batch;
    struct text_stream text;
    FILE *flags = text_stream_open(&text);
    fprintf(flags, "-t %d -ub %d -b %d -ctk %s -ctv %s", point.threads, batch,
            MAX(MAX(batch, point.parallel), LEAST_LOGICAL_BATCH), kv_type_names[point.kv],
            kv_type_names[point.kv]);
    long positions = round_up(positions_needed(bench, point), CONTEXT_STEP);
    if (tool == TOOL_BENCH)
        write_bench_flags(bench, at, flags);
    else
        fprintf(flags, " -tb %d -c %ld %s", point.threads, positions * point.parallel,
                bench->dialect->tool_settings);
    if (tool == TOOL_BATCHED) fputs(has_word(bench->help, "-lm") ? " -lm none" : " --no-mmap", flags);
    if (tool == TOOL_SWEEP) fprintf(flags, " -n %d", swept_tokens(bench, point));
    // Its logger may lose the last row at exit, so a row of one sequence follows ours.
    if (tool == TOOL_BATCHED)
        fprintf(flags, " -npp %d -ntg %d -npl %d,1", MAX(point.depth, 1), point.tokens, point.parallel);
    const char *passed = tool == TOOL_BENCH ? bench->choice.program_flags : bench->choice.tool_flags;
    if (passed) fprintf(flags, " %s", passed);
    return text_stream_finish(&text);
}

// ---- Running it

static bool run_on_cpus(const char *const *arguments, const struct placement *placement,
                        struct process_output *output, struct error *error) {
    enum { MAX_CPUS = 8192 };
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE] = {0};
    for (int thread = 0; thread < placement->threads; thread++)
        if (placement->cpus[thread].os_index >= 0)
            CPU_SET_S(placement->cpus[thread].os_index, sizeof cpus, cpus);
    // A CUDA build takes large batches to the GPU even with no layer there.
    struct process process = {arguments, .setting = "CUDA_VISIBLE_DEVICES=",
                              CPU_COUNT_S(sizeof cpus, cpus) ? cpus : NULL, sizeof cpus};
    return process_run(process, output, error);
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

static bool run_tool(const struct llama_bench *bench, const char *model_path, struct measurement *measurement,
                     struct bench_rows *rows) {
    enum bench_tool tool = tool_for(bench, measurement->at->point);
    struct text_list words = {0};
    LIST_ADD(words, tool_path(bench, tool));
    LIST_ADD(words, "-m");
    LIST_ADD(words, model_path);
    const char *log = tool == TOOL_SWEEP ? add_log_file(&words) : NULL;
    char *rest = kept_text("%s", flags_for(bench, measurement->at));
    for (const char *word; (word = strtok_r(rest, " ", &rest));) LIST_ADD(words, word);
    LIST_ADD(words, NULL);

    struct process_output output;
    *rows = (struct bench_rows){0};
    bool ran = run_on_cpus(words.values, &measurement->at->placement, &output, &measurement->error) &&
               bench_output_parse(kept_text("%s\n%s", output.out, tool == TOOL_BENCH ? "" : output.err), rows,
                                  &measurement->error);
    process_output_free(&output);
    if (log) unlink(log);
    return ran;
}

// The last sweep serves while it is of the same command and CPUs, and has a row left for the phase.
static bool take_from_sweep(const struct llama_bench *bench, struct bench_file *file,
                            struct measurement *measurement, struct bench_rows *rows, int *row) {
    static const int offsets[] = {0, -1, 1}; // from the row at the point's depth
    struct point point = measurement->at->point;
    struct last_sweep *sweep = &file->sweep;
    if (!text_equals(sweep->command, measurement->cell.command) || sweep->smt != point.smt ||
        sweep->taken[point.phase] == COUNT_OF(offsets)) {
        if (!run_tool(bench, file->path, measurement, rows)) return false;
        *sweep = (struct last_sweep){measurement->cell.command, point.smt, .rows = *rows};
    }
    *rows = sweep->rows;
    *row += offsets[sweep->taken[point.phase]++];
    return true;
}

static double row_speed(const struct bench_row *row, enum bench_tool tool, struct point point) {
    struct samples samples = row->samples_ts;
    if (tool == TOOL_BENCH) return samples.count ? samples.values[samples.count - 1] : NAN;
    if (tool == TOOL_BATCHED && row->pl != point.parallel) return NAN;
    return point.phase == PHASE_PREFILL ? row->speed_pp : row->speed_tg;
}

bool llama_bench_time(const struct llama_bench *bench, struct bench_file *file,
                      struct measurement *measurement, double *seconds) {
    struct point point = measurement->at->point;
    struct error *error = &measurement->error;
    enum bench_tool tool = tool_for(bench, point);
    measurement->cell.command = without_paths(
        kept_text("%s -m MODEL %s", basename(tool_path(bench, tool)), flags_for(bench, measurement->at)));
    struct bench_rows rows;
    int row = tool == TOOL_SWEEP ? point.depth / bench->workload->batch : 0;
    if (!(llama_bench_sweeps(bench, point) ? take_from_sweep(bench, file, measurement, &rows, &row)
                                           : run_tool(bench, file->path, measurement, &rows))) {
        error->status = STATUS_FAILED;
        return false;
    }
    if (tool == TOOL_BENCH && rows.count != 1)
        return FAIL(error, STATUS_FAILED, "the flags made %d tests of one cell: give each flag one value",
                    rows.count);
    measurement->cell.engine_commit = rows.values->build_commit;
    double speed = row < rows.count ? row_speed(&rows.values[row], tool, point) : NAN;
    *seconds = (double)point.tokens * point.parallel / speed;
    return speed > 0 || FAIL(error, STATUS_FAILED, "it printed no speed for the cell");
}
