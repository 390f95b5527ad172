// The speed that a machine's own records show for a piece of work.
#include "analysis/evidence/evidence.h"

enum { NEAR_TOKENS = 256 };
static const double NEAR_SHARE = 0.03;

static enum doubt doubt_about(const struct record *record, const struct cell *cell,
                              struct speed_question question) {
    const struct contender *contender = cell_contender(record, cell);
    double length_ratio = (double)MIN(cell->key.tokens, DEFAULT_BATCH) / MIN(question.tokens, DEFAULT_BATCH);
    if (!contender_is_whole(contender)) return DOUBT_CUT_SHORT;
    if (cell_is_disturbed(cell)) return DOUBT_DISTURBED;
    if (!strncmp(record->sweep.workload.routing, "zipf", 4)) return DOUBT_SKEWED_ROUTING;
    if (question.phase == PHASE_PREFILL && !(length_ratio >= 0.5 && length_ratio <= 2))
        return DOUBT_OTHER_PROMPT;
    // Ours warns of kernels that are new; another's of a slow build or a GPU.
    return !engine_is_ours(&contender->engine) && contender->engine.warnings.count ? DOUBT_ENGINE_WARNING
                                                                                   : DOUBT_NONE;
}

static bool bears_on(const struct record *record, const struct cell *cell, struct speed_question question) {
    const struct contender *contender = cell_contender(record, cell);
    return cell->key.phase == question.phase && cell->key.parallel == question.sequences &&
           !cell->key.prefix && text_equals(cell->key.kv, question.kv) &&
           text_equals(contender->engine.name, question.engine) &&
           same_model(contender->model.id, question.model) &&
           !(question.is_strict && doubt_about(record, cell, question));
}

// The context that a cell's mean token sees.
static double mean_depth(const struct cell *cell) { return cell->key.depth + cell->key.tokens / 2.0; }

// The time of a token grows linearly with the depth.
static struct estimate interpolate(const struct cell *below, const struct cell *above, double depth) {
    double weight = (depth - mean_depth(below)) / (mean_depth(above) - mean_depth(below));
    struct estimate speed =
        estimate_inverse(estimate_sum(estimate_scaled(estimate_inverse(below->tok_s), 1 - weight),
                                      estimate_scaled(estimate_inverse(above->tok_s), weight)));
    speed.source = source_weaker(speed.source, SOURCE_DERIVED);
    return speed;
}

// `cells` differ in their depth alone.
static struct found_speed speed_at_depth(const struct record *record, struct cell_list cells,
                                         struct speed_question question) {
    double depth = question.depth + question.tokens / 2.0;
    const struct cell *below = NULL, *above = NULL;
    FOR_EACH (cell, cells) {
        if (!bears_on(record, *cell, question)) continue;
        if (mean_depth(*cell) <= depth && (!below || mean_depth(*cell) > mean_depth(below))) below = *cell;
        if (mean_depth(*cell) > depth && (!above || mean_depth(*cell) < mean_depth(above))) above = *cell;
    }
    const struct cell *nearest =
        !above || (below && depth - mean_depth(below) < mean_depth(above) - depth) ? below : above;
    if (nearest && fabs(mean_depth(nearest) - depth) <= NEAR_TOKENS + NEAR_SHARE * depth)
        return (struct found_speed){estimate_scaled(nearest->tok_s, 1), record, nearest,
                                    doubt_about(record, nearest, question)};
    if (!below || !above) return (struct found_speed){.tok_s = UNKNOWN_ESTIMATE};
    enum doubt doubt = doubt_about(record, nearest, question);
    if (!doubt) doubt = doubt_about(record, nearest == below ? above : below, question);
    return (struct found_speed){interpolate(below, above, depth), record, nearest, doubt};
}

struct found_speed evidence_find(struct records records, struct speed_question question) {
    struct speed_question strict = question;
    strict.is_strict = true;
    struct found_speed best =
        question.is_strict ? (struct found_speed){.tok_s = UNKNOWN_ESTIMATE} : evidence_find(records, strict);
    for (int index = records.count; !best.cell && index-- > 0;) {
        const void *mark = kept_mark();
        struct cell_groups groups = cells_group(records.values[index]->sweep.cells, BY_DEPTH);
        FOR_EACH (group, groups) {
            struct found_speed speed = speed_at_depth(records.values[index], *group, question);
            if (speed.tok_s.median > fmax(best.tok_s.median, 0)) best = speed;
        }
        kept_release(mark);
    }
    return best;
}
