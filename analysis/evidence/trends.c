// What follows from the cells of one sweep: scaling over threads, capacity for sequences, and the gain from
// SMT.
#include "analysis/evidence/evidence.h"

// A fall counts as a cliff from this size on, and only when the two intervals are apart.
static const double CLIFF_LOSS = 0.1;

// With one point missing, the others would put the knee or the limit in the wrong place.
static bool is_sound(struct cell_list cells) {
    FOR_EACH (cell, cells)
        if (flags_objection(*cell)) return false;
    return true;
}

static int compare_threads(const void *one, const void *other) {
    return (*(const struct cell *const *)one)->key.threads -
           (*(const struct cell *const *)other)->key.threads;
}

static int fewest_threads(const struct cell **series, double least_speed) {
    while ((*series)->tok_s.median < least_speed) series++;
    return (*series)->key.threads;
}

static struct scaling scaling_of(struct cell_list series) {
    double best = 0;
    FOR_EACH (cell, series) best = fmax(best, (*cell)->tok_s.median);
    struct scaling scaling = {.key = series.values[series.count - 1]->key,
                              .isa = series.values[0]->isa,
                              .best_threads = fewest_threads(series.values, best),
                              .threads_90 = fewest_threads(series.values, 0.9 * best),
                              .threads_98 = fewest_threads(series.values, 0.98 * best)};
    for (int index = 1; index < series.count; index++) {
        const struct cell *before = series.values[index - 1], *after = series.values[index];
        double loss = 1 - after->tok_s.median / before->tok_s.median;
        if (loss >= CLIFF_LOSS && after->tok_s.high < before->tok_s.low &&
            before->key.threads < after->key.threads)
            LIST_ADD(scaling.cliffs, {before->key.threads, after->key.threads, loss});
    }
    return scaling;
}

struct scalings scalings_find(struct cells cells) {
    struct scalings scalings = {0};
    struct cell_groups groups = cells_group(cells, BY_THREADS);
    FOR_EACH (series, groups) {
        LIST_SORT(*series, compare_threads);
        if (is_sound(*series) && compare_threads(series->values, series->values + series->count - 1))
            LIST_ADD(scalings, scaling_of(*series));
    }
    return scalings;
}

struct capacities capacities_find(struct cells cells, double latency_target_ms, double ttft_target_ms) {
    struct capacities capacities = {0};
    struct cell_groups groups = cells_group(cells, BY_PARALLEL);
    FOR_EACH (series, groups) {
        struct capacity capacity = {series->values[0]->key, .latency_target_ms = latency_target_ms,
                                    .tok_s = NAN};
        bool is_of_requests = capacity.key.phase == PHASE_REQUESTS;
        if (is_of_requests) capacity.ttft_target_ms = ttft_target_ms;
        FOR_EACH (cell, *series) {
            if (!(*cell)->token_ms.source) continue;
            capacity.largest_tried = MAX(capacity.largest_tried, (*cell)->key.parallel);
            if ((*cell)->token_ms.p99 > latency_target_ms || (*cell)->ttft_ms.p99 > ttft_target_ms ||
                (*cell)->key.parallel < capacity.largest_parallel)
                continue;
            capacity.largest_parallel = (*cell)->key.parallel;
            capacity.tok_s = (*cell)->tok_s.median;
        }
        if (capacity.largest_tried > !is_of_requests && is_sound(*series)) LIST_ADD(capacities, capacity);
    }
    return capacities;
}

const struct cell *cell_without_smt(struct cell_list cells, const struct cell *with) {
    FOR_EACH (cell, cells)
        if (with->key.smt.is_true && !(*cell)->key.smt.is_true && (*cell)->key.cores == with->key.cores &&
            keys_differ_only_in((*cell)->key, with->key, BY_THREADS | BY_SMT))
            return flags_objection(*cell) || flags_objection(with) ? NULL : *cell;
    return NULL;
}
