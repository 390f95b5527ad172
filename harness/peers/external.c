// An external engine as a contender. A catalogue model is written out for it; one that is too large is
// written at two smaller layer counts, and its speed is extrapolated.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/memory.h"
#include "engine/model/model.h"
#include "harness/peers/instructions.h"
#include "harness/peers/sampling.h"
#include "harness/version.h"
#include "reports/units.h"
#include "results/fields.h"
#include "results/privacy.h"
#include "runtime/runtime.h"

enum { WORKING_BYTES = 384 << 20 }; // that a peer needs beside weights, cache and logits
enum { SHORT_CUT_DIVISOR = 4 };     // the two cuts lie far apart, so that noise is magnified little

struct model_file {
    struct model *model;
    int descriptor; // of a written file, which has no name and goes when we do; else -1
    char *path;
};

struct external {
    struct peer peer;
    const struct venue *venue;
    uint64_t budget_bytes;
    int file_count; // 1 for the whole model, 2 for cuts of it
    struct model_file files[2];
};

static uint64_t bytes_needed(const struct contender *contender, const struct model *model,
                             struct point point) {
    int positions = point.depth + point.tokens;
    uint64_t cache =
        model_kv_bytes(model, point.kv, positions) + model_separate_value_bytes(model, point.kv, positions);
    uint64_t logits =
        (uint64_t)MIN(contender->workload->batch, positions) * model->hparams.vocabulary * sizeof(float);
    return model_stats(model).weight_bytes + point.parallel * cache + logits + WORKING_BYTES;
}

static uint64_t most_bytes_needed(const struct contender *contender, const struct model *model) {
    struct points points = ((const struct external *)contender->state)->venue->points;
    uint64_t most = 0;
    for (int index = 0; index < points.count; index++)
        most = MAX(most, bytes_needed(contender, model, points.values[index]));
    return most;
}

static json_t *engine_describe(const struct peer *peer) {
    struct system_text cpuinfo = system_read("/proc/cpuinfo");
    const char *x86_flags = system_field(cpuinfo.text, "flags"),
               *arm_flags = system_field(cpuinfo.text, "Features");
    json_t *warning = missing_instructions_warning(peer->program, x86_flags   ? x86_flags
                                                                  : arm_flags ? arm_flags
                                                                              : "");
    return json_pack("{ss so* so* so* s[o*]}", "name", peer_name(peer), "hash", file_hash(peer->program),
                     "flags", peer->program_flags ? json_without_paths(peer->program_flags) : NULL,
                     "tool_flags", peer->tool_flags ? json_without_paths(peer->tool_flags) : NULL, "warnings",
                     warning);
}

static bool external_open(struct contender *contender, const struct venue *venue, uint64_t *wanted_bytes,
                          struct error *error) {
    const struct model *model = contender->model;
    struct external *external = contender->state = allocate(1, sizeof *external);
    external->peer = (struct peer){
        .program = contender->program, contender->program_flags, contender->tool_flags, contender->workload};
    external->venue = venue;
    if (!model->is_synthetic && model->hparams.layers < model->full_layers)
        return FAIL(error, STATUS_BAD_INPUT, "--layers cannot cut a GGUF file short for an external engine");
    if (contender->workload->text || strcmp(contender->workload->routing, "model") != 0)
        return FAIL(error, STATUS_BAD_INPUT, "an external engine takes neither --prompt-file nor --routing");
    if (!peer_open(&external->peer, error)) return false;
    json_object_set_new(contender->description, "engine", engine_describe(&external->peer));
    *wanted_bytes = most_bytes_needed(contender, model);
    return true;
}

static bool add_file(struct contender *contender, int layers, struct error *error) {
    struct external *external = contender->state;
    struct model *model = model_open(contender->model_name, layers, error);
    if (model) external->files[external->file_count++] = (struct model_file){model, .descriptor = -1};
    return model != NULL;
}

static void drop_files(struct external *external) {
    for (struct model_file *file = external->files; file < external->files + external->file_count; file++) {
        if (file->descriptor >= 0) close(file->descriptor);
        model_close(file->model);
        free(file->path);
    }
    external->file_count = 0;
}

static bool files_fit(const struct contender *contender, struct error *error) {
    const struct external *external = contender->state;
    uint64_t memory = most_bytes_needed(contender, external->files[external->file_count - 1].model), disk = 0;
    for (int index = 0; index < external->file_count; index++)
        disk += model_stats(external->files[index].model).weight_bytes;
    if (memory > external->budget_bytes)
        return FAIL(error, STATUS_UNABLE, "%s needs at least %s of memory for %s, and can have %s",
                    peer_name(&external->peer), bytes_text(memory).text, contender->model->name,
                    bytes_text(external->budget_bytes).text);
    struct statvfs space;
    if (statvfs(peer_scratch_folder(), &space) != 0 || disk <= (uint64_t)space.f_bavail * space.f_frsize)
        return true;
    return FAIL(error, STATUS_UNABLE, "writing the model for %s needs %s in %s; set TMPDIR to a larger disk",
                peer_name(&external->peer), bytes_text(disk).text, peer_scratch_folder());
}

static bool fit_cuts(struct contender *contender, struct error *error) {
    struct external *external = contender->state;
    const struct hparams *hparams = &contender->model->hparams;
    int least = hparams->experts ? hparams->layers - routed_layers(hparams) + 1
                                 : 1; // with a layer of the kind that repeats
    for (int layers = hparams->layers - 1; layers > least; layers--) {
        drop_files(external);
        int fewer = MAX(least, layers / SHORT_CUT_DIVISOR);
        if (!add_file(contender, fewer, error) || !add_file(contender, layers, error)) return false;
        if (!files_fit(contender, error)) continue;
        json_object_update_new(field_at(contender->description, "model"),
                               json_pack("{sb si s[ii]}", "fits_in_memory", false, "layers_run", layers,
                                         "extrapolated_from_layers", fewer, layers));
        return true;
    }
    return false;
}

static bool external_fit(struct contender *contender, uint64_t bytes, struct error *error) {
    struct external *external = contender->state;
    external->budget_bytes = bytes;
    if (!add_file(contender, contender->workload->layers, error)) return false;
    if (contender->model->is_synthetic) return files_fit(contender, error) || fit_cuts(contender, error);
    struct point smallest = {.tokens = 1, .parallel = 1};
    uint64_t needed = bytes_needed(contender, contender->model, smallest);
    return needed <= bytes || FAIL(error, STATUS_UNABLE, "%s needs %s of memory for %s, and can have %s",
                                   peer_name(&external->peer), bytes_text(needed).text,
                                   contender->model->name, bytes_text(bytes).text);
}

static bool write_file(struct model_file *file, struct error *error) {
    char *name = format_text("%s/moebench-XXXXXX", peer_scratch_folder());
    file->descriptor = mkstemp(name); // the peer inherits it
    if (file->descriptor < 0)
        error_set(error, STATUS_UNABLE, "cannot write in %s: %s", peer_scratch_folder(), strerror(errno));
    else
        unlink(name);
    free(name);
    file->path = format_text("/proc/self/fd/%d", file->descriptor);
    // Flushed now, or the kernel would write it back while the clock runs.
    return file->descriptor >= 0 && synthetic_write(file->model, file->descriptor, error) &&
           (fsync(file->descriptor) == 0 ||
            FAIL(error, STATUS_UNABLE, "cannot write in %s: %s", peer_scratch_folder(), strerror(errno)));
}

static bool external_load(struct contender *contender, struct team *team, struct error *error) {
    (void)team;
    struct external *external = contender->state;
    if (!contender->model->is_synthetic)
        external->files->path = format_text("%s", contender->model->gguf->shards->path);
    for (int index = 0; contender->model->is_synthetic && index < external->file_count; index++)
        if (!write_file(&external->files[index], error)) return false;
    return true;
}

static void external_close(struct contender *contender) {
    struct external *external = contender->state;
    drop_files(external);
    peer_close(&external->peer);
    free(external);
}

static bool external_begin(struct trial *trial) {
    const struct contender *contender = trial->contender;
    const struct external *external = contender->state;
    uint64_t needed =
        bytes_needed(contender, external->files[external->file_count - 1].model, trial->stage->point);
    if (needed > external->budget_bytes)
        return FAIL(&trial->error, STATUS_UNABLE, "it needs %s of memory, and can have %s",
                    bytes_text(needed).text, bytes_text(external->budget_bytes).text);
    if (external->file_count > 1) trial->source = "modelled";
    trial->is_unpaired = peer_sweeps(&external->peer, trial->stage->point);
    return peer_supports(&external->peer, trial->stage->point, &trial->error);
}

// What a sample's time is proportional to. Layers differ in their tensor types, so their count is not.
static double load_of(const struct trial *trial, const struct model *model) {
    struct point point = trial->stage->point;
    struct work work = point_work(point, model, trial->contender->workload->batch);
    struct operator_work total = work_total(&work);
    return point.phase == PHASE_DECODE ? total.bytes : operations_of(total);
}

static bool external_sample(struct trial *trial, struct sample *sample) {
    const struct contender *contender = trial->contender;
    const struct external *external = contender->state;
    const struct model_file *files = external->files;
    int batch = contender->workload->batch;
    double times[2] = {0};
    for (int index = 0; index < external->file_count; index++)
        if (!peer_time(&external->peer, files[index].path, trial, &times[index])) return false;
    *sample = (struct sample){times[0], point_work(trial->stage->point, contender->model, batch)};
    if (external->file_count == 1) return true;
    double short_load = load_of(trial, files[0].model), long_load = load_of(trial, files[1].model);
    // Noise can make the longer cut the faster. A layer costs about what the rest does for its load.
    double mean_cost = times[1] / long_load, added_cost = (times[1] - times[0]) / (long_load - short_load);
    added_cost = MIN(MAX(added_cost, mean_cost / 2), 2 * mean_cost);
    sample->seconds = times[1] + added_cost * (load_of(trial, contender->model) - long_load);
    return true;
}

static void external_end(struct trial *trial) {
    if (trial->contender->model->hparams.experts)
        json_object_set_new(trial->cell, "distinct_experts",
                            json_pack("{sn sn ss ss}", "per_pass", "per_sample", "source", "unavailable",
                                      "reason", "an external engine does not tell which experts it chose"));
}

const struct engine_operations external_engine = {
    .open = external_open,
    .fit = external_fit,
    .load = external_load,
    .close = external_close,
    .begin = external_begin,
    .sample = external_sample,
    .end = external_end,
};
