#include "harness/peers/sampling.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/process.h"
#include "results/bench_output.h"
#include "results/fields.h"
#include "results/privacy.h"

// The rows that a deep sweep's samples are, counted from the one at the point's depth.
static const int sampled_rows[] = {0, -1, 1};

struct invocation {
    enum tool tool;
    char *path, *flags;
    const char *model_path;
};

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
static char *make_log_file(void) {
    char *path = format_text("%s/moebench-XXXXXX.log", peer_scratch_folder());
    int descriptor = mkostemps(path, strlen(".log"), O_CLOEXEC);
    if (descriptor >= 0) close(descriptor);
    *strrchr(path, '.') = '\0';
    return path;
}

static void remove_log_file(char *stem) {
    stem[strlen(stem)] = '.';
    unlink(stem);
    free(stem);
}

// The rows of the tool's table, or NULL.
static json_t *run_tool(struct invocation invocation, struct trial *trial) {
    char *flags = format_text("%s", invocation.flags), *rest = NULL;
    const char **arguments = allocate(strlen(flags) + 6, sizeof *arguments), **next = arguments;
    *next++ = invocation.path;
    *next++ = "-m";
    *next++ = invocation.model_path;
    char *log_stem = invocation.tool == TOOL_SWEEP ? make_log_file() : NULL;
    if (log_stem) {
        *next++ = "--log-file";
        *next++ = log_stem;
    }
    for (char *word = strtok_r(flags, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) *next++ = word;
    struct process_output output;
    json_t *rows = NULL;
    if (run_on_cpus(arguments, &trial->stage->placement, &output, &trial->error)) {
        char *text = format_text("%s\n%s", output.out, invocation.tool == TOOL_BENCH ? "" : output.err);
        rows = bench_output_parse(text, &trial->error);
        free(text);
    }
    process_output_free(&output);
    if (log_stem) remove_log_file(log_stem);
    free(arguments);
    free(flags);
    return rows;
}

// The last sweep serves while it is of the same command and CPUs, and has a row left for the phase.
static json_t *swept_rows(const struct peer *peer, struct invocation invocation, struct trial *trial,
                          int *offset) {
    struct point point = trial->stage->point;
    const char *phase = phase_names[point.phase];
    json_t *sweep = json_object_get(peer->sweeps, invocation.model_path),
           *command = field_at(trial->cell, "command");
    int taken = (int)json_integer_value(field_at(sweep, phase));
    if (!json_equal(field_at(sweep, "command"), command) || field_is_true(sweep, "smt") != point.smt ||
        taken == COUNT_OF(sampled_rows)) {
        json_t *rows = run_tool(invocation, trial);
        if (!rows) return NULL;
        sweep = json_pack("{sO sb so}", "command", command, "smt", point.smt, "rows", rows);
        json_object_set_new_nocheck(peer->sweeps, invocation.model_path, sweep);
        taken = 0;
    }
    json_object_set_new(sweep, phase, json_integer(taken + 1));
    *offset = sampled_rows[taken];
    return json_incref(field_at(sweep, "rows"));
}

// `swept_row` counts from the start of a sweep.
static bool read_speed(const json_t *rows, enum tool tool, struct point point, int swept_row, double *speed,
                       struct error *error) {
    const json_t *row = json_array_get(rows, tool == TOOL_SWEEP ? swept_row : 0),
                 *samples = field_at(row, "samples_ts");
    if (tool == TOOL_BENCH && json_array_size(rows) != 1)
        return FAIL(error, STATUS_FAILED, "the flags made %zu tests of one cell: give each flag one value",
                    json_array_size(rows));
    if (tool == TOOL_BATCHED && field_number(row, "pl") != point.parallel) row = NULL;
    *speed = tool == TOOL_BENCH ? json_number_value(json_array_get(samples, json_array_size(samples) - 1))
                                : field_number(row, point.phase == PHASE_PREFILL ? "speed_pp" : "speed_tg");
    return *speed > 0 || FAIL(error, STATUS_FAILED, "it printed no speed for the cell");
}

static void note_command(struct invocation invocation, struct trial *trial) {
    char *command = format_text("%s -m MODEL %s", basename(invocation.path), invocation.flags);
    json_object_set_new(trial->cell, "command", json_without_paths(command));
    free(command);
}

bool peer_time(const struct peer *peer, const char *model_path, struct trial *trial, double *seconds) {
    struct point point = trial->stage->point;
    enum tool tool = peer_tool_for(peer, point);
    struct invocation invocation = {tool, peer_tool_path(peer, tool), peer_flags(peer, trial->stage),
                                    model_path};
    note_command(invocation, trial);
    int offset = 0;
    json_t *rows =
        peer_sweeps(peer, point) ? swept_rows(peer, invocation, trial, &offset) : run_tool(invocation, trial);
    free(invocation.flags);
    free(invocation.path);
    double speed = 0;
    bool timed = rows && read_speed(rows, tool, point, point.depth / peer->workload->batch + offset, &speed,
                                    &trial->error);
    if (timed)
        *seconds = (double)point.tokens * point.parallel / speed;
    else
        trial->error.status = STATUS_FAILED;
    json_t *commit = field_at(json_array_get(rows, 0), "build_commit");
    if (commit) json_object_set(trial->cell, "engine_commit", commit);
    json_decref(rows);
    return timed;
}
