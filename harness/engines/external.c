// An external engine. A catalogue model is written out for it; one that is too large is written at two
// smaller layer counts, and its speed is extrapolated.
#include <errno.h>
#include <linux/mempolicy.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness/engines/internal.h"
#include "reports/render/render.h"

enum { WORKING_BYTES = 384 << 20 }; // that the engine needs beside weights, cache and logits
enum { SHORT_CUT_DIVISOR = 4 };     // the two cuts lie far apart, so that noise is magnified little

struct model_cut {
    struct model *model;
    int descriptor; // of a written file, which has no name and goes when we do; else -1
    struct bench_file file;
};

struct external {
    struct llama_bench bench;
    uint64_t budget_bytes;
    LIST(struct model_cut) cuts; // the whole model, or a short cut and a long one
};

static const struct model *longest_cut(const struct external *external) {
    return external->cuts.values[external->cuts.count - 1].model;
}

static double bytes_needed(const struct runner *runner, const struct model *model, struct point point) {
    int positions = point.depth + point.tokens;
    double logits =
        (double)MIN(runner->workload->batch, positions) * model->hparams.vocabulary * sizeof(float);
    return llama_cpp_bytes(model, (double)model_stats(model).weight_bytes, point.kv, point.parallel,
                           positions) +
           logits + WORKING_BYTES;
}

static double most_bytes_needed(const struct runner *runner, const struct model *model) {
    double most = 0;
    FOR_EACH (point, runner->plan->points) most = fmax(most, bytes_needed(runner, model, *point));
    return most;
}

static bool check_memory(const struct runner *runner, double needed, struct error *error) {
    const struct external *external = runner->state;
    return needed <= (double)external->budget_bytes ||
           FAIL(error, STATUS_UNABLE, "%s needs at least %s of memory for %s, and can have %s",
                external->bench.name, bytes_text(needed), runner->model->name,
                bytes_text((double)external->budget_bytes));
}

static void describe_engine(const struct llama_bench *bench, struct engine_facts *engine) {
    struct engine_choice choice = bench->choice;
    engine->name = bench->name;
    engine->hash = file_hash(choice.program);
    if (choice.program_flags) engine->flags = without_paths(choice.program_flags);
    if (choice.tool_flags) engine->tool_flags = without_paths(choice.tool_flags);
    struct system_text cpuinfo = system_read("/proc/cpuinfo");
    const char *flags = system_field(cpuinfo.text, "flags");
    if (!flags) flags = system_field(cpuinfo.text, "Features"); // Arm's
    const char *warning = missing_instructions_warning(choice.program, flags ? flags : "", bench->lacks,
                                                       &engine->lacks_instructions);
    if (warning) LIST_ADD(engine->warnings, warning);
}

// One thread reads the weights in, and would leave them all on its own node.
static void choose_numa(const struct runner *runner, struct engine_facts *engine) {
    if (runner->plan->topology->node_count == 1) return;
    int policy = MPOL_DEFAULT;
    bool may_set = syscall(SYS_get_mempolicy, &policy, NULL, 0, NULL, 0) == 0;
    bool is_given = policy != MPOL_DEFAULT || has_word(runner->choice.program_flags, "--numa") ||
                    has_word(runner->choice.tool_flags, "--numa");
    engine->numa = is_given                               ? PEER_NUMA_GIVEN
                   : !may_set                             ? PEER_NUMA_FIRST_TOUCH
                   : runner->workload->numa == NUMA_LOCAL ? PEER_NUMA_LOCAL
                                                          : PEER_NUMA_INTERLEAVE;
    if (engine->numa == PEER_NUMA_FIRST_TOUCH)
        LIST_ADD(engine->warnings, "This system forbids memory policies, so the engine's weights lie on one "
                                   "node. In a container, allow set_mempolicy (CAP_SYS_NICE).");
}

// 0 where the flags leave the model's own number.
static int experts_in(const char *flags) {
    static const char *const marks[] = {"-ser ", "--smart-expert-reduction ", "expert_used_count=int:"};
    for (int index = 0; flags && index < COUNT_OF(marks); index++) {
        const char *at = strstr(flags, marks[index]);
        if (at) return (int)MAX(0, strtol(at + strlen(marks[index]), NULL, 10));
    }
    return 0;
}

static bool external_open(struct runner *runner, struct memory_request *request, struct error *error) {
    const struct model *model = runner->model;
    struct external *external = runner->state = keep(1, sizeof *external);
    if (!model->is_synthetic && model->hparams.layers < model->full_layers)
        return FAIL(error, STATUS_BAD_INPUT, "--layers cannot cut a GGUF file short for an external engine");
    if (runner->workload->text || !text_equals(runner->workload->routing, "model"))
        return FAIL(error, STATUS_BAD_INPUT, "an external engine takes neither --prompt-file nor --routing");
    if (runner->workload->selection != LOCALITY_MODEL)
        return FAIL(error, STATUS_BAD_INPUT, "an external engine does not take --selection");
    if (!llama_bench_open(&external->bench, runner, error)) return false;
    describe_engine(&external->bench, &runner->contender.engine);
    choose_numa(runner, &runner->contender.engine);
    runner->contender.experts_used =
        MAX(experts_in(runner->choice.program_flags), experts_in(runner->choice.tool_flags));
    runner->contender.experts_of_model = model->hparams.experts_used;
    request->bytes = (uint64_t)fmin(most_bytes_needed(runner, model), 0x1p63);
    request->is_rigid = !model->is_synthetic;
    return true;
}

static bool add_cut(struct runner *runner, int layers, struct error *error) {
    struct external *external = runner->state;
    struct model *model = runner_open_model(runner, layers, error);
    if (model) LIST_ADD(external->cuts, {model, .descriptor = -1});
    return model != NULL;
}

static void drop_cuts(struct runner *runner) {
    struct external *external = runner->state;
    FOR_EACH (cut, external->cuts) {
        if (cut->descriptor >= 0) close(cut->descriptor);
        model_close(cut->model);
    }
    external->cuts.count = 0;
}

static bool cuts_fit(const struct runner *runner, struct error *error) {
    const struct external *external = runner->state;
    if (!check_memory(runner, most_bytes_needed(runner, longest_cut(external)), error)) return false;
    uint64_t disk = 0;
    FOR_EACH (cut, external->cuts) disk += model_stats(cut->model).weight_bytes;
    struct statvfs space;
    return statvfs(scratch_folder(), &space) != 0 || disk <= (uint64_t)space.f_bavail * space.f_frsize ||
           FAIL(error, STATUS_UNABLE, "writing the model for %s needs %s in %s; set TMPDIR to a larger disk",
                external->bench.name, bytes_text((double)disk), scratch_folder());
}

static bool fit_two_cuts(struct runner *runner, struct error *error) {
    const struct hparams *hparams = &runner->model->hparams;
    // The least that has a layer of the kind that repeats.
    int least = hparams->experts ? hparams->layers - routed_layers(hparams) + 1 : 1;
    for (int layers = hparams->layers - 1; layers > least; layers--) {
        drop_cuts(runner);
        int fewer = MAX(least, layers / SHORT_CUT_DIVISOR);
        if (!add_cut(runner, fewer, error) || !add_cut(runner, layers, error)) return false;
        if (!cuts_fit(runner, error)) continue;
        struct model_facts *model = &runner->contender.model;
        model->fits_in_memory = known(false);
        model->id.layers_run = layers;
        LIST_ADD(model->extrapolated_from_layers, fewer);
        LIST_ADD(model->extrapolated_from_layers, layers);
        return true;
    }
    return false;
}

static bool external_fit(struct runner *runner, uint64_t bytes, struct error *error) {
    struct external *external = runner->state;
    external->budget_bytes = bytes;
    if (!add_cut(runner, runner->workload->layers, error)) return false;
    if (runner->model->is_synthetic) return cuts_fit(runner, error) || fit_two_cuts(runner, error);
    struct point smallest = {.tokens = 1, .parallel = 1};
    return check_memory(runner, bytes_needed(runner, runner->model, smallest), error);
}

static bool fail_to_write(struct error *error) {
    return FAIL(error, STATUS_UNABLE, "cannot write in %s: %s", scratch_folder(), strerror(errno));
}

static bool write_cut(struct model_cut *cut, struct team *team, struct error *error) {
    char *name = kept_text("%s/moebench-XXXXXX", scratch_folder());
    cut->descriptor = mkstemp(name); // the engine inherits it
    if (cut->descriptor < 0) return fail_to_write(error);
    unlink(name);
    cut->file.path = kept_text("/proc/self/fd/%d", cut->descriptor);
    // Flushed now, or the kernel would write it back while the clock runs.
    return synthetic_write(cut->model, cut->descriptor, team, error) &&
           (fsync(cut->descriptor) == 0 || fail_to_write(error));
}

// Engines share a file, so that it is written once and takes the page cache once.
static const char *written_file(const struct runner *runner, const struct model *model) {
    for (const struct runner *other = runner->previous; other; other = other->previous) {
        if (other->engine != runner->engine || !text_equals(other->model_name, runner->model_name)) continue;
        const struct external *external = other->state;
        FOR_EACH (cut, external->cuts)
            if (cut->model->hparams.layers == model->hparams.layers) return cut->file.path;
    }
    return NULL;
}

static bool external_load(struct runner *runner, const struct placement *readers, struct team *team,
                          struct error *error) {
    (void)readers; // each of its processes places the weights anew
    struct external *external = runner->state;
    FOR_EACH (cut, external->cuts) {
        if (cut->file.path) continue;
        cut->file.path =
            cut->model->is_synthetic ? written_file(runner, cut->model) : cut->model->gguf->shards->path;
        if (!cut->file.path && !write_cut(cut, team, error)) return false;
    }
    return true;
}

static bool external_begin(struct measurement *measurement) {
    const struct runner *runner = measurement->runner;
    struct external *external = runner->state;
    struct point point = measurement->at->point;
    measurement->is_modelled = external->cuts.count > 1;
    measurement->is_unpaired = llama_bench_sweeps(&external->bench, point);
    return check_memory(runner, bytes_needed(runner, longest_cut(external), point), &measurement->error) &&
           llama_bench_supports(&external->bench, point, &measurement->error) &&
           llama_bench_race(&external->bench, &external->cuts.values->file, measurement);
}

static struct work sample_work(const struct measurement *measurement, const struct model *model) {
    return point_work(measurement->at->point, model, measurement->runner->workload->batch).total;
}

// What a sample's time is proportional to. Layers differ in their tensor types, so their count is not.
static double load_of(const struct measurement *measurement, const struct model *model) {
    struct work work = sample_work(measurement, model);
    struct operator_work total = work_total(&work);
    return measurement->at->point.phase == PHASE_DECODE ? total.bytes : work_operations(total);
}

static bool external_sample(struct measurement *measurement, struct sample *sample) {
    const struct model *whole = measurement->runner->model;
    struct external *external = measurement->runner->state;
    struct model_cut *cuts = external->cuts.values;
    double times[2] = {0};
    unsigned disturbances = 0;
    for (int index = 0; index < external->cuts.count; index++) {
        if (!llama_bench_time(&external->bench, &cuts[index].file, measurement, sample)) return false;
        times[index] = sample->seconds;
        disturbances |= sample->disturbances;
    }
    *sample = (struct sample){times[0], sample_work(measurement, whole), .disturbances = disturbances};
    if (external->cuts.count == 1) return true;
    double short_load = load_of(measurement, cuts[0].model), long_load = load_of(measurement, cuts[1].model);
    // Noise can make the longer cut the faster. A layer costs about what the rest does for its load.
    double mean_cost = times[1] / long_load, added_cost = (times[1] - times[0]) / (long_load - short_load);
    added_cost = MIN(MAX(added_cost, mean_cost / 2), 2 * mean_cost);
    sample->seconds = times[1] + added_cost * (load_of(measurement, whole) - long_load);
    return true;
}

static void external_end(struct measurement *measurement) {
    if (measurement->runner->model->hparams.experts)
        measurement->cell.distinct_experts = (struct distinct_experts){
            NAN, NAN, 0, SOURCE_UNAVAILABLE, "an external engine does not tell which experts it chose"};
}

const struct engine_operations external_engine = {
    .takes_flags = true,
    .takes_any_gguf = true,
    .open = external_open,
    .fit = external_fit,
    .load = external_load,
    .close = drop_cuts,
    .begin = external_begin,
    .sample = external_sample,
    .end = external_end,
};
