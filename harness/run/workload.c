#include "harness/run/workload.h"

#include <string.h>

#include "common/memory.h"
#include "engine/model/model.h"
#include "engine/text/text.h"
#include "results/fields.h"
#include "results/privacy.h"

enum { MAX_POINTS = 10000, PROMPT_TOKENS = 512, NEW_TOKENS = 128, CELL_SECONDS = 10 };

// The default sweep is sized to take two minutes with Qwen3-30B-A3B on two cores.
enum { SWEEP_THREAD_COUNTS = 4, SWEEP_NEW_TOKENS = 8, SWEEP_CELL_SECONDS = 3 };
enum { SWEEP_DEEPEST = 8192, CORES_FOR_DEEPEST_PREFILL = 8 };
static const int sweep_depths[] = {0, 2048, SWEEP_DEEPEST};

static void add_new(struct int_list *list, int value) {
    if (!int_list_has(*list, value)) int_list_add(list, value);
}

// Drops repeated values, and gives an empty list its default.
static void complete(struct int_list *list, int fallback) {
    struct int_list given = *list;
    *list = (struct int_list){0};
    for (int index = 0; index < MIN(given.count, MAX_POINTS + 1); index++) add_new(list, given.values[index]);
    if (!list->count) int_list_add(list, fallback);
}

struct planner {
    const struct workload *workload;
    int cores[2]; // the most that can be used with SMT off and on
    bool is_sweep, sweeps_smt;
    struct points *points;
};

// The default sweep takes SMT, and prefill at depth, on all cores alone.
static bool is_left_out(const struct planner *planner, struct point point) {
    if (point.tokens == 0) return true;
    if (planner->is_sweep && point.phase == PHASE_PREFILL && point.depth == SWEEP_DEEPEST &&
        planner->cores[0] < CORES_FOR_DEEPEST_PREFILL)
        return true;
    if (!planner->is_sweep || point.threads == planner->cores[point.smt] << point.smt) return false;
    return (point.phase == PHASE_PREFILL && point.depth > 0) || (point.smt && planner->sweeps_smt);
}

static void add_phase(struct planner *planner, struct point point, enum phase phase,
                      struct int_list lengths) {
    struct points *points = planner->points;
    point.phase = phase;
    for (int index = 0; index < lengths.count && points->count <= MAX_POINTS; index++) {
        point.tokens = lengths.values[index];
        if (!is_left_out(planner, point)) points->values[points->count++] = point;
    }
}

static struct int_list thread_counts(const struct planner *planner, bool smt) {
    if (planner->workload->threads.count) return planner->workload->threads;
    struct int_list counts = {0};
    // The widest team comes first, and so fills the context.
    for (int halvings = 0; halvings < (planner->is_sweep ? SWEEP_THREAD_COUNTS : 1); halvings++)
        add_new(&counts, MAX(planner->cores[smt] >> halvings, 1) << smt);
    return counts;
}

static void add_context(struct planner *planner, struct point point) {
    const struct workload *workload = planner->workload;
    for (int smt = 0; smt < workload->smt.count; smt++) {
        point.smt = workload->smt.values[smt];
        struct int_list counts = thread_counts(planner, point.smt);
        for (int index = 0; index < counts.count; index++) {
            point.threads = counts.values[index];
            // Prefill is of one sequence, whatever --parallel lists.
            struct point alone = point;
            alone.parallel = 1;
            if (point.reuses_prefix || point.parallel == workload->parallel.values[0])
                add_phase(planner, alone, PHASE_PREFILL, workload->prompt_tokens);
            if (!point.reuses_prefix) add_phase(planner, point, PHASE_DECODE, workload->new_tokens);
        }
    }
}

static void add_contexts(struct planner *planner, enum kv_type kv) {
    const struct workload *workload = planner->workload;
    for (int parallel = 0; parallel < workload->parallel.count; parallel++)
        for (int depth = 0; depth < workload->depths.count && planner->points->count <= MAX_POINTS; depth++)
            add_context(planner, (struct point){.kv = kv,
                                                .parallel = workload->parallel.values[parallel],
                                                .depth = workload->depths.values[depth]});
    for (int prefix = 0; prefix < workload->prefixes.count; prefix++)
        add_context(
            planner,
            (struct point){.kv = kv, .depth = workload->prefixes.values[prefix], .reuses_prefix = true});
}

static void fill_defaults(struct workload *workload, struct planner *planner, bool has_smt) {
    bool is_sweep = planner->is_sweep;
    for (int index = 0; is_sweep && index < COUNT_OF(sweep_depths); index++)
        int_list_add(&workload->depths, sweep_depths[index]);
    planner->sweeps_smt = is_sweep && has_smt && !workload->smt.count;
    for (int smt = 0; planner->sweeps_smt && smt <= 1; smt++) int_list_add(&workload->smt, smt);
    if (workload->threads.count) complete(&workload->threads, 0);
    if (workload->prefixes.count) complete(&workload->prefixes, 0);
    complete(&workload->depths, 0);
    complete(&workload->smt, false);
    complete(&workload->parallel, 1);
    complete(&workload->kv, KV_F16);
    complete(&workload->prompt_tokens, workload->text ? (int)workload->text->count : PROMPT_TOKENS);
    complete(&workload->new_tokens, is_sweep ? SWEEP_NEW_TOKENS : NEW_TOKENS);
    if (workload->cell_seconds == 0) workload->cell_seconds = is_sweep ? SWEEP_CELL_SECONDS : CELL_SECONDS;
}

bool workload_plan(struct workload *workload, const struct topology *topology, int cpus, bool may_sweep,
                   struct points *points, struct error *error) {
    *points = (struct points){.values = allocate(MAX_POINTS + 1, sizeof *points->values)};
    // Cores with both siblings usable; a machine with none still gets its cells, as skipped ones.
    int paired_cores = MIN(topology->core_count, topology->cpu_count - topology->core_count);
    struct planner planner = {
        .workload = workload,
        .cores = {MIN(topology->core_count, cpus),
                  MAX(MIN(paired_cores ? paired_cores : topology->core_count, cpus / 2), 1)},
        .is_sweep = may_sweep && !workload->threads.count && !workload->depths.count &&
                    !workload->parallel.count && !workload->prefixes.count && !workload->text,
        .points = points,
    };
    fill_defaults(workload, &planner, paired_cores > 0 && cpus > 1);
    if (workload->prefixes.count && !int_list_max(workload->prompt_tokens))
        return FAIL(error, STATUS_BAD_INPUT,
                    "--prefix needs a -p above 0: the tokens that follow the prefix");
    for (int kv = 0; kv < workload->kv.count; kv++) add_contexts(&planner, workload->kv.values[kv]);
    if (points->count > MAX_POINTS)
        return FAIL(error, STATUS_BAD_INPUT, "the lists make more than %d cells", MAX_POINTS);
    return points->count > 0 || FAIL(error, STATUS_BAD_INPUT, "-p 0 and -n 0 leave nothing to measure");
}

static json_t *list_describe(struct int_list list) {
    json_t *values = json_array();
    for (int index = 0; index < list.count; index++)
        json_array_append_new(values, json_integer(list.values[index]));
    return values;
}

static json_t *lists_describe(const struct workload *workload) {
    json_t *kv = json_array();
    for (int index = 0; index < workload->kv.count; index++)
        json_array_append_new(kv, json_string(kv_type_names[workload->kv.values[index]]));
    return json_pack("{so so so so so so so so}", "threads", list_describe(workload->threads), "depths",
                     list_describe(workload->depths), "prompt_tokens", list_describe(workload->prompt_tokens),
                     "new_tokens", list_describe(workload->new_tokens), "smt", list_describe(workload->smt),
                     "parallel", list_describe(workload->parallel), "prefixes",
                     list_describe(workload->prefixes), "kv", kv);
}

json_t *workload_describe(const struct workload *workload) {
    json_t *text = NULL;
    if (workload->text) {
        uint64_t hash = 0;
        for (size_t index = 0; index < workload->text->count; index++)
            hash = random_at(hash, workload->text->ids[index]);
        text = json_pack("{so sI so}", "file", json_text("%s", basename(workload->prompt_file)), "tokens",
                         (json_int_t)workload->text->count, "hash",
                         json_text("%016llx", (unsigned long long)hash));
    }
    return json_pack("{so si si sf sf sf ss ss so so*}", "lists", lists_describe(workload), "batch",
                     workload->batch, "repetitions", workload->repetitions, "cell_seconds",
                     workload->cell_seconds, "run_noise_percent", workload->run_noise_percent,
                     "latency_target_ms", workload->latency_ms, "placement",
                     placement_policy_names[workload->placement], "numa", numa_policy_names[workload->numa],
                     "routing", json_without_paths(workload->routing), "text", text);
}

json_t *fold_describe(const struct memory_plan *plan) {
    return json_pack("{sf sf sf}", "experts", plan->expert_fold, "layers", plan->layer_fold, "kv",
                     plan->kv_fold);
}

json_t *point_describe(struct point point) {
    return json_pack("{ss si si si sb si si si ss}", "phase", phase_names[point.phase], "tokens",
                     point.tokens, "threads", point.threads, "cores",
                     point.smt ? (point.threads + 1) / 2 : point.threads, "smt", point.smt, "depth",
                     point.depth, "parallel", point.parallel, "prefix", point.reuses_prefix ? point.depth : 0,
                     "kv", kv_type_names[point.kv]);
}

bool cell_is_at(const json_t *cell, struct point point) {
    static const char *const place[] = {"phase",    "tokens", "threads", "smt", "depth",
                                        "parallel", "prefix", "kv",      NULL};
    json_t *described = point_describe(point);
    bool matches = fields_match(cell, described, place);
    json_decref(described);
    return matches;
}

int point_passes(struct point point, int batch) {
    return point.phase == PHASE_DECODE ? point.tokens : (int)divide_up(point.tokens, batch);
}

// Attention grows linearly with depth, so the middle pass stands for all.
struct work point_work(struct point point, const struct model *model, int batch) {
    int passes = point_passes(point, batch), tokens = (int)divide_up(point.tokens, passes);
    struct pass_size pass = {point.parallel, tokens, point.depth + (point.tokens - tokens) / 2, point.kv};
    struct work middle = model_work(model, pass), work = {0};
    work_add(&work, &middle, (double)point.tokens / tokens);
    return work;
}
