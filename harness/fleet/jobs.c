#include "harness/fleet/jobs.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/folders.h"
#include "common/input_file.h"
#include "common/memory.h"
#include "common/output_file.h"
#include "common/process.h"
#include "harness/fleet/slurm.h"
#include "results/privacy.h"
#include "results/record.h"
#include "runtime/runtime.h"

struct job {
    const char *node;
    char *folder;
    json_t *record;
    long id;         // 0 once it has ended
    double deadline; // for leaving the queue, and then for finishing
    bool has_started;
};

static bool save(const struct job *job, struct error *error) {
    char *path = format_text("%s/job.json", job->folder);
    bool saved = record_save(job->record, path, error);
    free(path);
    return saved;
}

// Takes the reason's reference.
static void end(struct job *job, const char *state, json_t *reason) {
    job->id = 0;
    const char *text = json_string_value(reason);
    fprintf(stderr, "%s: %s%s%s\n", job->node, state, text ? ": " : "", text ? text : "");
    json_object_update_new(job->record, json_pack("{ss so*}", "state", state, "reason", reason));
    struct error error;
    if (!save(job, &error)) fprintf(stderr, "moebench: %s\n", error.message);
}

// OUT/NODE, or with a further number where an earlier job has that.
static char *claim_folder(const char *out, const char *node, struct error *error) {
    for (int number = 1;; number++) {
        char *folder =
            number > 1 ? format_text("%s/%s_%03d", out, node, number) : format_text("%s/%s", out, node);
        if (mkdir(folder, 0777) == 0) return folder;
        int failure = errno;
        free(folder);
        if (failure == EEXIST) continue;
        error_set(error, STATUS_UNABLE, "cannot make a folder in %s: %s", out, strerror(failure));
        return NULL;
    }
}

static void write_command(const char *program, struct text_list arguments, const struct job *job,
                          FILE *script) {
    if (!arguments.count) return;
    const char *ours[] = {"--host", job->node, "--out", job->folder};
    shell_word_write(program, script);
    for (int index = 0; index < arguments.count + COUNT_OF(ours); index++) {
        fputc(' ', script);
        shell_word_write(index < arguments.count ? arguments.values[index] : ours[index - arguments.count],
                         script);
    }
    fputs(" || status=$?\n", script);
}

// The sweep runs also after a probe that failed, since its figures help to find the cause.
static bool write_script(const struct fleet_plan *plan, const struct job *job, struct error *error) {
    char *path = format_text("%s/job.sh", job->folder), *here = get_current_dir_name();
    struct output_file file;
    bool opened = output_file_open(&file, path, NULL, error);
    if (opened) {
        fputs("#!/bin/sh\nstatus=0\ncd ", file.stream);
        shell_word_write(here ? here : "/", file.stream);
        fputc('\n', file.stream);
        write_command(plan->program, plan->probe, job, file.stream);
        write_command(plan->program, plan->run, job, file.stream);
        fputs("exit $status\n", file.stream);
    }
    free(here);
    free(path);
    return opened && output_file_close(&file, true, error);
}

static bool submit(const struct fleet_plan *plan, const char *out, const json_t *node, struct job *job,
                   struct error *error) {
    job->record = record_new("job");
    json_object_update_new(job->record, json_pack("{ss ss sb}", "host", job->node, "state", "submitted",
                                                  "runs_model", plan->run.count > 0));
    job->folder = claim_folder(out, job->node, error);
    if (!job->folder || !write_script(plan, job, error) || !save(job, error)) return false;
    struct error refusal;
    if (field_at(node, "problem"))
        error_set(&refusal, STATUS_UNABLE, "%s", field_text(node, "problem"));
    else
        job->id = slurm_submit((struct slurm_job){job->node, field_text(node, "partition"), job->folder,
                                                  (int)fmax(1, ceil(plan->job_minutes)), plan->sbatch_flags},
                               &refusal);
    job->deadline = clock_seconds() + 60 * plan->queue_minutes;
    if (!job->id) end(job, "failed", json_without_paths(refusal.message));
    return true;
}

// moebench's last complaint in the job's log, else its last line.
static json_t *explain_failure(const struct job *job, const char *state) {
    char *path = format_text("%s/job.log", job->folder), *log = file_read_text(path, &(struct error){0}),
         *rest = log;
    const char *cause = log ? "" : "it left no log; can the node write to the --out folder?";
    for (const char *line = NULL; (line = strsep(&rest, "\n"));)
        if (!strncmp(line, "moebench: ", 10) || (*line && strncmp(cause, "moebench: ", 10) != 0))
            cause = strstr(line, "lacks plots") ? cause : line;
    struct error error;
    error_set(&error, STATUS_FAILED, "the job ended as %s%s%s%s", state, *cause ? ": " : "", cause,
              strstr(cause, "slurm_script: ") && strstr(cause, "not found")
                  ? "; --program names moebench on the nodes"
                  : "");
    free(log);
    free(path);
    return json_without_paths(error.message);
}

static bool is_one_of(const char *state, const char *const *states) {
    while (*states && strcmp(state, *states) != 0) states++;
    return *states != NULL;
}

// `states` is NULL while Slurm does not answer; the deadlines hold all the same.
static void follow(const struct fleet_plan *plan, const json_t *states, struct job *job) {
    static const char *const failures[] = {"FAILED",    "CANCELLED", "NODE_FAIL", "OUT_OF_MEMORY",
                                           "BOOT_FAIL", "PREEMPTED", "DEADLINE",  NULL};
    char id[24];
    snprintf(id, sizeof id, "%ld", job->id);
    const json_t *entry = json_object_get(states, id);
    const char *state = field_text(entry, "state");
    if (!job->has_started && !strcmp(state, "RUNNING")) {
        job->has_started = true;
        job->deadline = clock_seconds() + 60 * plan->job_minutes;
    }
    bool is_overdue = clock_seconds() > job->deadline;
    if (!strcmp(state, "COMPLETED") || (states && !entry)) { // the records tell how a forgotten job ended
        end(job, "done", NULL);
    } else if (is_one_of(state, failures)) {
        end(job, "failed", explain_failure(job, state));
    } else if (is_overdue || !strcmp(state, "TIMEOUT")) {
        slurm_cancel(job->id);
        end(job, "timed_out",
            job->has_started || !is_overdue
                ? json_text("the job ran past --time, %g minutes", plan->job_minutes)
                : json_text("the job did not start within --wait, %g minutes (%s)", plan->queue_minutes,
                            entry ? field_text(entry, "reason") : "Slurm does not answer"));
    }
}

static int count_unfinished(const struct job *jobs, int count) {
    int unfinished = 0;
    for (int index = 0; index < count; index++) unfinished += jobs[index].id != 0;
    return unfinished;
}

// Asks less often as time passes, to spare a shared controller.
static void wait_for(const struct fleet_plan *plan, struct job *jobs, int count) {
    fprintf(stderr, "Waiting for %d jobs. They outlive this command, and `moebench fleet ",
            count_unfinished(jobs, count));
    shell_word_write(plan->out, stderr);
    fputs("` reads what has arrived.\n", stderr);
    for (double started = clock_seconds(); count_unfinished(jobs, count);) {
        sleep((unsigned)fmin(1 + (clock_seconds() - started) / 20, 20));
        json_t *states = slurm_states(&(struct error){0});
        for (int index = 0; index < count; index++)
            if (jobs[index].id) follow(plan, states, &jobs[index]);
        json_decref(states);
    }
}

bool fleet_run_jobs(const struct fleet_plan *plan, struct error *error) {
    json_t *nodes = slurm_nodes(plan->nodes, plan->partition, error), *node = NULL;
    char *out = nodes && folder_prepare(plan->out, error) ? realpath(plan->out, NULL) : NULL;
    struct job *jobs = allocate(json_object_size(nodes), sizeof *jobs);
    int count = 0;
    bool submitted = out != NULL;
    const char *name = NULL;
    json_object_foreach (nodes, name, node) {
        jobs[count].node = name;
        submitted = submitted && submit(plan, out, node, &jobs[count], error);
        count++;
    }
    if (submitted && count_unfinished(jobs, count)) wait_for(plan, jobs, count);
    for (struct job *job = jobs; job < jobs + count; job++) {
        if (job->id) slurm_cancel(job->id);
        json_decref(job->record);
        free(job->folder);
    }
    free(jobs);
    free(out);
    json_decref(nodes);
    return submitted;
}
