#include "analysis/work.h"

enum { MAX_POINTS = 10000 };

struct cell_key point_key(struct point point, int contender) {
    return (struct cell_key){.contender = contender,
                             .phase = point.phase,
                             .tokens = point.tokens,
                             .threads = point.threads,
                             .cores = point.smt ? (point.threads + 1) / 2 : point.threads,
                             .smt = {point.threads > 0, point.smt},
                             .depth = point.depth,
                             .parallel = point.parallel,
                             .prefix = point.reuses_prefix ? point.depth : 0,
                             .kv = point.threads ? kv_type_names[point.kv] : "",
                             .prompt_tokens = point.prompt_tokens,
                             .rate = point.rate};
}

static void add_phase(struct points *points, struct point point, enum phase phase, struct int_list lengths) {
    point.phase = phase;
    FOR_EACH (tokens, lengths)
        if ((point.tokens = *tokens)) LIST_ADD(*points, point);
}

static void add_context(struct points *points, const struct sweep_lists *lists, struct point point) {
    FOR_EACH (smt, lists->smt)
        FOR_EACH (threads, lists->threads) {
            if (points->count > MAX_POINTS) return;
            point.smt = *smt;
            point.threads = *threads;
            if (lists->users.count) {
                FOR_EACH (prompt_tokens, lists->prompt_tokens)
                    if ((point.prompt_tokens = *prompt_tokens))
                        add_phase(points, point, PHASE_REQUESTS, lists->new_tokens);
                continue;
            }
            struct point alone = point;
            alone.parallel = 1;
            if (point.reuses_prefix || point.parallel == lists->parallel.values[0])
                add_phase(points, alone, PHASE_PREFILL, lists->prompt_tokens);
            if (!point.reuses_prefix) add_phase(points, point, PHASE_DECODE, lists->new_tokens);
        }
}

bool points_of(const struct sweep_lists *lists, struct points *points, struct error *error) {
    *points = (struct points){0};
    if (!int_list_max(lists->prompt_tokens) && !int_list_max(lists->new_tokens))
        return FAIL(error, STATUS_BAD_INPUT, "-p 0 and -n 0 leave nothing to do");
    FOR_EACH (kv_name, lists->kv) {
        enum kv_type kv = name_index(*kv_name, kv_type_names, KV_TYPE_COUNT);
        FOR_EACH (parallel, lists->users.count ? lists->users : lists->parallel)
            for (int depth = 0; depth < lists->depths.count && points->count <= MAX_POINTS; depth++)
                add_context(
                    points, lists,
                    (struct point){.kv = kv, .parallel = *parallel, .depth = lists->depths.values[depth]});
        FOR_EACH (prefix, lists->prefixes)
            add_context(points, lists, (struct point){.kv = kv, .depth = *prefix, .reuses_prefix = true});
    }
    return points->count <= MAX_POINTS ||
           FAIL(error, STATUS_BAD_INPUT, "the lists make more than %d cells", MAX_POINTS);
}

int point_passes(struct point point, int batch) {
    return point.phase != PHASE_PREFILL ? point.tokens : (int)divide_up(point.tokens, batch);
}

// Dense attention grows linearly with depth, so the middle pass stands for all. Sparse attention does not, so
// each of its passes is counted, or the middle one of each of many runs.
struct work_breakdown point_work(struct point point, const struct model *model, int batch) {
    enum { MOST_RUNS = 32 };
    int passes = point_passes(point, batch), tokens = (int)divide_up(point.tokens, passes);
    int runs = has_indexer(&model->hparams) ? MIN(passes, MOST_RUNS) : 1;
    struct work_breakdown sum = {0};
    for (int64_t run = 0; run < runs; run++) {
        int64_t before = MAX(0, ((2 * run + 1) * point.tokens / runs - tokens) / 2);
        (point.drafts ? model_add_verifying_work : model_add_work)(
            &sum, model,
            (struct pass_size){point.parallel, tokens + point.drafts, point.depth + before, point.kv},
            (double)point.tokens / tokens / runs);
    }
    return sum;
}

struct model_facts model_facts_of(const struct model *model) {
    struct model_stats stats = model_stats(model);
    struct model_facts facts = BLANK(model_facts);
    facts.name = without_paths(model->name);
    facts.id = model_id_parse(basename(model->source));
    facts.id.layers = model->full_layers;
    facts.id.layers_run = model->hparams.layers;
    facts.id.experts_only = model->hparams.is_experts_only;
    facts.architecture = model->hparams.architecture->name;
    if (model->rough.reason) {
        facts.rough = model->rough.reason;
        facts.id.layers = facts.id.layers_run = 0;
    }
    facts.synthetic = known(model->is_synthetic);
    facts.folded = known(false);
    facts.parameters = (double)stats.parameters;
    facts.weight_bytes = (double)stats.weight_bytes;
    return facts;
}

double llama_cpp_bytes(const struct model *model, double weight_bytes, enum kv_type kv, int sequences,
                       int64_t positions) {
    return weight_bytes + sequences * (double)(model_kv_bytes(model, kv, positions) +
                                               model_separate_value_bytes(model, kv, positions));
}

double roofline_gbs(const struct ceilings *ceilings) {
    return ceilings->working_set_gbs ? ceilings->working_set_gbs : ceilings->read_gbs;
}

struct least_seconds roofline_seconds(const struct operator_work *work, const struct ceilings *ceilings) {
    struct least_seconds least = {work->bytes / (1e9 * roofline_gbs(ceilings)), 0};
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++) {
        // A format that the CPU lacks is computed in fp32.
        double gops = ceilings->gops[kind] ? ceilings->gops[kind] : ceilings->gops[ARITHMETIC_FP32];
        least.compute += work->operations[kind] / (1e9 * gops);
    }
    return least;
}
