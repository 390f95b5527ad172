#include "harness/run/sweep.h"

#include <stdlib.h>

#include "common/memory.h"
#include "harness/prompt.h"
#include "harness/run/measure.h"
#include "probes/machine.h"
#include "probes/settings.h"
#include "reports/units.h"
#include "results/capacity.h"
#include "results/record.h"
#include "results/scaling.h"
#include "runtime/runtime.h"

struct sweep {
    struct workload *workload;
    struct journal *journal;
    struct topology *topology;
    struct limits limits;
    int cpus; // usable under the quota
    struct prompt prompt;
    struct lineup lineup;
    struct points points;
    struct venue venue;
    struct instruments *instruments;
    struct progress progress;
};

static bool place(const struct sweep *sweep, struct point point, struct placement *placement,
                  struct error *error) {
    if (!placement_choose(sweep->topology, point.threads, point.smt, sweep->workload->placement, placement,
                          error))
        return false;
    if (point.threads <= sweep->cpus) return true;
    placement_free(placement);
    return FAIL(error, STATUS_UNABLE, "%d threads, but the cgroup's quota is %.3g CPUs", point.threads,
                sweep->limits.cpu_quota);
}

static void find_venue(struct sweep *sweep) {
    struct venue *venue = &sweep->venue;
    *venue =
        (struct venue){sweep->topology, .points.values = allocate(sweep->points.count, sizeof(struct point))};
    for (int index = 0; index < sweep->points.count; index++) {
        struct placement placement;
        if (!place(sweep, sweep->points.values[index], &placement, &(struct error){0})) continue;
        venue->points.values[venue->points.count++] = sweep->points.values[index];
        venue->threads = MAX(venue->threads, placement.threads);
        venue->nodes = MAX(venue->nodes, placement.nodes);
        placement_free(&placement);
    }
}

static bool read_prompt_file(struct sweep *sweep, const struct lineup_options *options, struct error *error) {
    sweep->prompt.path = sweep->workload->prompt_file;
    if (!sweep->prompt.path) return true;
    if (options->models.count > 1) return FAIL(error, STATUS_BAD_INPUT, "--prompt-file takes one model");
    sweep->workload->text = &sweep->prompt.tokens;
    return prompt_open_for(&sweep->prompt, sweep->lineup.contenders->model, ENCODE_ADD_BEGIN, error);
}

// Everything that can refuse a run does so here, before any large allocation.
static bool plan(struct sweep *sweep, const struct sweep_options *options, struct error *error) {
    if (!lineup_open(&sweep->lineup, options->lineup, sweep->workload, error) ||
        !read_prompt_file(sweep, &options->lineup, error))
        return false;
    sweep->topology = topology_open(error);
    if (!sweep->topology) return false;
    sweep->limits = limits_read(THIS_MACHINE);
    sweep->cpus = limits_usable_cpus(&sweep->limits, sweep->topology->cpu_count);
    bool may_sweep = sweep->lineup.count == 1 && sweep->lineup.contenders->engine == &native_engine;
    if (!workload_plan(sweep->workload, sweep->topology, sweep->cpus, may_sweep, &sweep->points, error))
        return false;
    find_venue(sweep);
    if (!lineup_fit(&sweep->lineup, &sweep->venue, sweep->limits.budget_bytes, error)) return false;
    sweep->instruments = instruments_open(sweep->topology, options->counters);
    return true;
}

static void describe(const struct sweep *sweep) {
    json_t *contenders = json_array(), *record = sweep->journal->record;
    for (int index = 0; index < sweep->lineup.count; index++)
        json_array_append(contenders, sweep->lineup.contenders[index].description);
    json_object_update_new(record, json_pack("{sb si so so so sO so s[]}", "complete", false, "seed",
                                             sweep->workload->seed, "machine",
                                             machine_describe(sweep->topology, THIS_MACHINE), "settings",
                                             settings_describe(sweep->topology, THIS_MACHINE), "workload",
                                             workload_describe(sweep->workload), "model",
                                             field_at(json_array_get(contenders, 0), "model"), "contenders",
                                             contenders, "cells"));
    if (!sweep->topology->is_this_machine) json_object_set_new(record, "simulated_topology", json_true());
}

// Keeps the points that a resumed record lacks. A point with a failed cell is measured again, for all.
static void drop_finished_points(struct sweep *sweep) {
    json_t *cells = field_at(sweep->journal->record, "cells");
    int kept = 0;
    for (int index = 0; index < sweep->points.count; index++) {
        struct point point = sweep->points.values[index];
        int finished = 0;
        for (size_t cell = 0; cell < json_array_size(cells); cell++)
            finished += !field_equals(json_array_get(cells, cell), "status", "failed") &&
                        cell_is_at(json_array_get(cells, cell), point);
        if (finished == sweep->lineup.count) continue;
        for (size_t cell = json_array_size(cells); cell-- > 0;)
            if (cell_is_at(json_array_get(cells, cell), point)) json_array_remove(cells, cell);
        sweep->points.values[kept++] = point;
    }
    sweep->points.count = kept;
}

static void announce(struct sweep *sweep) {
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (field_at(sweep->journal->record, "settings"), name, entry) {
        if (*field_text(entry, "problem"))
            progress_say(&sweep->progress, "Warning (%s): %s", name, field_text(entry, "problem"));
    }
    for (int contender = 0; contender < sweep->lineup.count; contender++) {
        size_t index = 0;
        json_array_foreach (field_at(sweep->lineup.contenders[contender].description, "engine.warnings"),
                            index, entry)
            progress_say(&sweep->progress, "Warning: %s", json_string_value(entry));
    }
}

// Loading is not timed, so it uses every core.
static bool load(struct sweep *sweep, struct error *error) {
    if (!sweep->points.count || !sweep->venue.points.count) return true;
    struct placement placement =
        placement_any(sweep->topology, MIN(sweep->topology->core_count, sweep->cpus));
    struct team *team = team_create(sweep->topology, &placement, error);
    bool loaded = team != NULL;
    for (int index = 0; loaded && index < sweep->lineup.count; index++) {
        struct contender *contender = &sweep->lineup.contenders[index];
        const json_t *model = field_at(contender->description, "model");
        progress_say(&sweep->progress, "Preparing %s (%s%s) for %s", field_text(model, "name"),
                     bytes_text(field_number(model, "weight_bytes")).text,
                     field_is_true(model, "folded") ? ", folded" : "",
                     field_text(contender->description, "engine.name"));
        loaded = contender->engine->load(contender, team, error);
    }
    if (team) team_destroy(team);
    placement_free(&placement);
    return loaded;
}

static void measure_point(struct sweep *sweep, struct point point, json_t *cells) {
    struct stage stage = {.point = point};
    struct error cause;
    bool is_placed = place(sweep, point, &stage.placement, &cause);
    if (is_placed) stage.team = team_create(sweep->topology, &stage.placement, &cause);
    if (stage.team) {
        measure_stage(&stage, sweep->lineup.contenders, sweep->lineup.count, sweep->instruments,
                      &sweep->progress, cells);
        if (sweep->journal->out && point.threads == sweep->venue.threads)
            instruments_add_ladder(sweep->instruments, stage.team, &stage.placement, sweep->journal->record);
        team_destroy(stage.team);
    }
    for (int index = 0; !stage.team && index < sweep->lineup.count; index++)
        json_array_append_new(cells, unmeasured_cell(point, sweep->lineup.contenders, index, &cause));
    if (is_placed) placement_free(&stage.placement);
}

static bool measure_points(struct sweep *sweep, struct error *error) {
    json_t *record = sweep->journal->record, *cells = field_at(record, "cells");
    for (int index = 0; index < sweep->points.count; index++) {
        size_t first = json_array_size(cells);
        progress_begin_point(&sweep->progress, index);
        measure_point(sweep, sweep->points.values[index], cells);
        json_object_set_new(record, "scaling", scaling_describe(cells));
        json_object_set_new(record, "capacity", capacity_describe(cells, sweep->workload->latency_ms));
        json_object_set_new(record, "complete", json_boolean(index + 1 == sweep->points.count));
        bool saved = journal_save(sweep->journal, error);
        progress_end_point(&sweep->progress, json_array_get(cells, first));
        if (!saved) return false;
    }
    return true;
}

static bool measure(struct sweep *sweep, struct error *error) {
    describe(sweep);
    if (!journal_begin(sweep->journal, error)) return false;
    drop_finished_points(sweep);
    sweep->progress = (struct progress){sweep->workload, sweep->lineup.contenders->model, sweep->points,
                                        .contenders = sweep->lineup.count};
    announce(sweep);
    return load(sweep, error) && measure_points(sweep, error);
}

bool sweep_run(struct sweep_options *options, struct journal *journal, struct error *error) {
    struct sweep sweep = {.workload = &options->workload, .journal = journal};
    bool done = plan(&sweep, options, error) && measure(&sweep, error);
    if (sweep.instruments) instruments_close(sweep.instruments);
    lineup_close(&sweep.lineup);
    prompt_close(&sweep.prompt);
    free(sweep.points.values);
    free(sweep.venue.points.values);
    if (sweep.topology) topology_close(sweep.topology);
    return done;
}
