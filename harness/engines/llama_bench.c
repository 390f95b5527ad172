// How llama.cpp's own benchmarks, and those of its forks, are asked for a cell.
#include <stdlib.h>
#include <unistd.h>

#include "common/process.h"
#include "harness/engines/internal.h"

static const char *const tool_names[] = {
    [TOOL_SWEEP] = "llama-sweep-bench", [TOOL_BATCHED] = "llama-batched-bench"};

// Those that a tool's --help lacks are left out, and so are those that the user gives under any name.
struct bench_flag {
    const char *flag, *value;
    const char *other_names[2];
};

// Repacking the weights at load time speeds up some types and phases, and slows down others.
struct raced_flag {
    struct bench_flag names;
    const char *for_bench[SETTING_COUNT], *for_tools[SETTING_COUNT];
};

// What differs between the forks.
struct dialect {
    const char *name;
    const char *mark;             // in its --help alone
    const char *lacks;            // as in struct llama_bench
    bool has_depth_flag;          // -d; otherwise decode has -gp, and prefill needs the sweep
    bool warms_up_whole_prompt;   // otherwise a first sample is thrown away
    bool batches_distinct_tokens; // in llama-batched-bench
    struct bench_flag bench_settings[8], tool_settings[8];
    struct raced_flag raced;
};

// Flash attention is on and the weights are read into memory in both, whatever their defaults. ik_llama.cpp
// attends to all of GLM-5's context without --dsa, which other models ignore.
// clang-format off
static const struct dialect dialects[] = {
    {"ik_llama.cpp", "--run-time-repack", "amx_int8", false, false, false,
     {{"-fa", "1", {"--flash-attn"}}, {"-mmp", "0", {"--mmap"}}, {"-ngl", "0", {"--n-gpu-layers"}},
      {"-fmoe", "1", {"--fused-moe"}}, {"-mla", "3", {"--mla-use"}}},
     {{"-fa", "on", {"--flash-attn", "-no-fa"}}, {"-ngl", "0", {"--n-gpu-layers"}}, {"--no-mmap", "", {NULL}},
      {"--dsa", "", {"-dsa"}}},
     {{"-rtr", NULL, {"--run-time-repack"}}, {"-rtr 1", "-rtr 0"}, {"-rtr", ""}}},
    {"llama.cpp", "--n-prompt", NULL, true, true, true,
     {{"-fa", "1", {"--flash-attn"}}, {"-mmp", "0", {"--mmap"}}, {"-lm", "none", {"--load-mode"}},
      {"-ngl", "0", {"--n-gpu-layers"}}, {"-nopo", "1", {"--no-op-offload"}}, {"--cpu-strict", "1", {NULL}}},
     {{"-fa", "on", {"--flash-attn"}}, {"-ngl", "0", {"--n-gpu-layers"}}, {"--no-op-offload", "", {"--op-offload"}},
      {"--no-mmap", "", {"--mmap"}}, {"-lm", "none", {"--load-mode"}}},
     {{"--repack", NULL, {"--no-repack", "-nr"}}, {"--repack 1", "--repack 0"}, {"", "--no-repack"}}},
};

// These make the cell what the record says it is.
static const char *const reserved_flags[] = {
    "-m", "--model", "-p", "--n-prompt", "-n", "--n-gen", "-pg", "-gp", "-d", "--n-depth", "-t", "--threads", "-tgb",
    "-r", "--repetitions", "-o", "--output", "-ctk", "--cache-type-k", "-ctv", "--cache-type-v", "-ub",
    "--ubatch-size", "-C", "--cpu-mask", "-c", "-npp", "-ntg", "-npl", "-hf", "-hfr", "--hf-repo",
};
// clang-format on

bool has_word(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *at = words ? strstr(words, word) : NULL; at; at = strstr(at + 1, word))
        if ((at == words || strchr(" \n", at[-1])) && strchr(" ,=\n", at[length])) return true;
    return false;
}

// Some tools write a log where they are started, so that is where nothing can be written.
static bool read_help(struct llama_bench *bench, enum bench_tool tool, struct error *error) {
    const char *path = llama_bench_tool_path(bench, tool);
    char *here = get_current_dir_name();
    if (here && *path != '/' && strchr(path, '/')) path = kept_text("%s/%s", here, path);
    free(here);
    struct process_output output;
    bool ran = process_run((struct process){(const char *[]){path, "--help", NULL},
                                            .folder = tool == TOOL_BENCH ? NULL : "/proc",
                                            .timeout_seconds = HELP_SECONDS},
                           &output, error);
    bench->helps[tool] = kept_text("%s%s", output.out, output.err);
    process_output_free(&output);
    return ran;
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
    bool ran = read_help(bench, TOOL_BENCH, error);
    const char *help = bench->helps[TOOL_BENCH];
    for (const struct dialect *dialect = dialects; dialect < dialects + COUNT_OF(dialects); dialect++) {
        if (!strstr(help, "--n-prompt") || !strstr(help, dialect->mark)) continue;
        bench->dialect = dialect;
        bench->name = dialect->name;
        bench->lacks = dialect->lacks;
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

const char *llama_bench_tool_path(const struct llama_bench *bench, enum bench_tool tool) {
    const char *program = bench->choice.program;
    if (tool == TOOL_BENCH) return program;
    return kept_text("%.*s%s", (int)(basename(program) - program), program, tool_names[tool]);
}

static bool has_tool(const struct llama_bench *bench, enum bench_tool tool) {
    const char *path = llama_bench_tool_path(bench, tool);
    return !strchr(path, '/') || access(path, X_OK) == 0;
}

// From this depth, the sweep's rows on either side differ from it by no more than a sixteenth.
static bool is_deep(const struct llama_bench *bench, struct point point) {
    return point.depth >= 16 * bench->workload->batch;
}

// Deep decode takes the sweep too, unless that would drop the user's flags for llama-bench.
enum bench_tool llama_bench_tool(const struct llama_bench *bench, struct point point) {
    if (point.parallel > 1) return TOOL_BATCHED;
    if (point.depth == 0 || bench->dialect->has_depth_flag) return TOOL_BENCH;
    if (point.phase == PHASE_PREFILL) return TOOL_SWEEP;
    bool has_flags = !text_is_empty(bench->choice.program_flags);
    int batch = bench->workload->batch; // a sweep has room for no more tokens in its last row
    bool fits_sweep = is_deep(bench, point) && point.depth % batch == 0 && point.tokens <= batch;
    return fits_sweep && !has_flags && has_tool(bench, TOOL_SWEEP) ? TOOL_SWEEP : TOOL_BENCH;
}

// With -d, llama-bench fills the context once, and restores it for each later test and repetition.
bool llama_bench_sweeps(const struct llama_bench *bench, struct point point) {
    enum bench_tool tool = llama_bench_tool(bench, point);
    bool restores =
        tool == TOOL_BENCH && bench->dialect->has_depth_flag && !bench->workload->shares_no_process;
    return (tool == TOOL_SWEEP || restores) && is_deep(bench, point);
}

// A sweep also times the neighbouring cell of the other phase, where that is short and may have the same
// flags.
int llama_bench_tokens(const struct llama_bench *bench, struct point point, enum phase phase) {
    if (phase == point.phase) return point.tokens;
    bool follows_other_flags =
        phase == PHASE_PREFILL && bench->races[phase].setting != bench->races[point.phase].setting;
    if (follows_other_flags || !llama_bench_sweeps(bench, point)) return 0;
    struct sweep_lists lists = bench->workload->lists;
    point.phase = phase;
    point.tokens = phase == PHASE_DECODE ? lists.new_tokens.values[0]
                                         : lists.prompt_tokens.values[lists.prompt_tokens.count - 1];
    return llama_bench_sweeps(bench, point) && point.tokens <= bench->workload->batch ? point.tokens : 0;
}

bool llama_bench_has_depth_flag(const struct llama_bench *bench) { return bench->dialect->has_depth_flag; }

bool llama_bench_supports(struct llama_bench *bench, struct point point, struct error *error) {
    int batch = bench->workload->batch;
    enum bench_tool tool = llama_bench_tool(bench, point);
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
    if (!has_tool(bench, tool))
        return FAIL(error, STATUS_UNABLE, "this cell needs %s beside llama-bench: build that too",
                    tool_names[tool]);
    if (!bench->helps[tool])
        read_help(bench, tool, &(struct error){0}); // some end it with a failure's status
    return true;
}

// ---- Its flags

static const char *users_flags(const struct llama_bench *bench, enum bench_tool tool) {
    return tool == TOOL_BENCH ? bench->choice.program_flags : bench->choice.tool_flags;
}

// llama-bench would run a repeated flag both ways, so the user's replaces ours.
static bool is_ours_to_set(const struct llama_bench *bench, enum bench_tool tool,
                           const struct bench_flag *flag) {
    const char *given = users_flags(bench, tool);
    for (int index = 0; index < COUNT_OF(flag->other_names); index++)
        if (flag->other_names[index] && has_word(given, flag->other_names[index])) return false;
    return has_word(bench->helps[tool], flag->flag) && !has_word(given, flag->flag);
}

bool llama_bench_may_race(const struct llama_bench *bench, struct point point) {
    return is_ours_to_set(bench, llama_bench_tool(bench, point), &bench->dialect->raced.names);
}

const char *llama_bench_raced_flag(const struct llama_bench *bench, int setting) {
    return bench->dialect->raced.for_bench[setting];
}

static void write_settings(const struct llama_bench *bench, struct point point, FILE *flags) {
    const struct dialect *dialect = bench->dialect;
    enum bench_tool tool = llama_bench_tool(bench, point);
    for (const struct bench_flag *setting = tool == TOOL_BENCH ? dialect->bench_settings
                                                               : dialect->tool_settings;
         setting->flag; setting++)
        if (is_ours_to_set(bench, tool, setting))
            fprintf(flags, " %s%s%s", setting->flag, *setting->value ? " " : "", setting->value);
    const char *const *raced = tool == TOOL_BENCH ? dialect->raced.for_bench : dialect->raced.for_tools;
    const char *chosen = raced[bench->races[race_index(point)].setting];
    if (*chosen && llama_bench_may_race(bench, point)) fprintf(flags, " %s", chosen);
}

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
    if (point.depth > 0 && !dialect->has_depth_flag)
        fprintf(flags, " -p 0 -n 0 -gp %d,%d", point.depth, point.tokens);
    else
        fprintf(flags, " -p %d -n %d", llama_bench_tokens(bench, point, PHASE_PREFILL),
                llama_bench_tokens(bench, point, PHASE_DECODE));
    if (point.depth > 0 && dialect->has_depth_flag) fprintf(flags, " -d %d", point.depth);
    bool drops_first = point.phase == PHASE_PREFILL && !dialect->warms_up_whole_prompt;
    fprintf(flags, " -r %d -o json", llama_bench_sweeps(bench, point) ? SWEEP_SAMPLES : 1 + drops_first);
    if (has_word(bench->helps[TOOL_BENCH], "--cpu-mask")) write_cpu_mask(&at->placement, flags);
}

static int positions_needed(const struct llama_bench *bench, struct point point) {
    return MAX(point.depth, 1) +
           (llama_bench_sweeps(bench, point) ? 2 * bench->workload->batch : point.tokens);
}

const char *llama_bench_flags(const struct llama_bench *bench, const struct placed_point *at) {
    enum { CONTEXT_STEP = 256, LEAST_LOGICAL_BATCH = 2048 };
    struct point point = at->point;
    enum bench_tool tool = llama_bench_tool(bench, point);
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
        fprintf(flags, " -tb %d -c %ld", point.threads, positions * point.parallel);
    write_settings(bench, point, flags);
    if (tool == TOOL_SWEEP) fprintf(flags, " -n %d", MAX(1, llama_bench_tokens(bench, point, PHASE_DECODE)));
    // Its logger may lose the last row at exit, so a row of one sequence follows ours.
    if (tool == TOOL_BATCHED)
        fprintf(flags, " -npp %d -ntg %d -npl %d,1", MAX(point.depth, 1), point.tokens, point.parallel);
    const char *passed = users_flags(bench, tool);
    if (passed) fprintf(flags, " %s", passed);
    return text_stream_finish(&text);
}
