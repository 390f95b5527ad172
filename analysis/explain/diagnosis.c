// Each operator against its roofline, and one verdict.
#include "analysis/explain/explain.h"
#include "analysis/work.h"

// The least share of the wall time spent waiting. One worker of two that is stalled half the time gives 25%.
static const double COORDINATION_SHARE = 0.2;

// Below this share of the ceilings, faster hardware of either kind would change little.
static const double ENGINE_SHARE = 1.0 / 3;

// Below this share, the hardware is not the whole story.
static const double SLACK_SHARE = 0.6;

// From this ratio of working-set to DRAM bandwidth on, it is the caches that feed the cores.
static const double CACHED_RATIO = 1.3;

// A cell that beats its ceiling by this much was timed at a better moment than the ceiling was.
static const double UNSTEADY_RATIO = 1.05;

static enum bound bound_of(struct least_seconds least) {
    return least.memory > least.compute ? BOUND_MEMORY : BOUND_COMPUTE;
}

// The least times of the operators that memory limits, and of those that compute does.
static struct least_seconds sum_rooflines(const struct work *work, const struct ceilings *ceilings) {
    struct least_seconds sum = {0};
    for (int kind = 0; kind < OPERATOR_COUNT; kind++) {
        struct least_seconds least = roofline_seconds(&work->operators[kind], ceilings);
        *(bound_of(least) == BOUND_MEMORY ? &sum.memory : &sum.compute) += fmax(least.memory, least.compute);
    }
    return sum;
}

bool is_far_from_ceilings(const struct timed_work *timed, const struct ceilings *ceilings) {
    struct least_seconds least = sum_rooflines(&timed->work, ceilings);
    return least.memory + least.compute < ENGINE_SHARE * timed->seconds;
}

// Returns the operator that loses most time.
static enum operator_kind add_operators(struct cell *cell, const struct timed_work *timed,
                                        const struct ceilings *ceilings) {
    enum operator_kind worst = OPERATOR_COUNT;
    double most_lost = 0;
    for (enum operator_kind kind = 0; kind < OPERATOR_COUNT; kind++) {
        const struct operator_work *own = &timed->work.operators[kind];
        struct least_seconds least = roofline_seconds(own, ceilings);
        double seconds = fmax(least.memory, least.compute);
        LIST_ADD(cell->operators, {.name = kind,
                                   .seconds_per_token = own->seconds / timed->tokens,
                                   .time_share = own->seconds / timed->seconds,
                                   .bytes_per_token = own->bytes / timed->tokens,
                                   .operations_per_token = work_operations(*own) / timed->tokens,
                                   .limit = seconds > 0 ? bound_of(least) : BOUND_NONE,
                                   .ceiling_share = seconds > 0 ? seconds / own->seconds : NAN});
        if (kind == OPERATOR_WAITING || own->seconds - seconds <= most_lost) continue;
        most_lost = own->seconds - seconds;
        worst = kind;
    }
    return worst;
}

struct diagnosis cell_diagnose(struct cell *cell, const struct timed_work *timed,
                               const struct ceilings *ceilings) {
    if (!ceilings->read_gbs) return (struct diagnosis){.bound = BOUND_NONE};
    struct operator_work total = work_total(&timed->work);
    struct least_seconds least = sum_rooflines(&timed->work, ceilings);
    struct diagnosis found = {
        .bound = bound_of(least),
        .ceiling_share = (least.memory + least.compute) / timed->seconds,
        .waiting_share = timed->work.operators[OPERATOR_WAITING].seconds / timed->seconds,
        .peak_share = roofline_seconds(&total, ceilings).compute / timed->seconds,
        .gbs = total.bytes / timed->seconds / 1e9,
        .ceiling_gbs = roofline_gbs(ceilings),
        .worst = total.seconds > 0 ? add_operators(cell, timed, ceilings) : OPERATOR_COUNT,
    };
    found.is_unsteady = found.gbs > UNSTEADY_RATIO * found.ceiling_gbs;
    found.is_cached = found.ceiling_gbs > CACHED_RATIO * ceilings->read_gbs;
    found.has_slack = found.ceiling_share < SLACK_SHARE;
    if (found.waiting_share >= fmax(COORDINATION_SHARE, found.ceiling_share / 2))
        found.bound = BOUND_COORDINATION;
    else if (found.ceiling_share < ENGINE_SHARE * (1 - ceilings->lost_share))
        found.bound = BOUND_ENGINE;

    cell->ceilings = (struct cell_ceilings){SOURCE_MEASURED, *ceilings};
    cell->ceiling_share = found.ceiling_share;
    cell->bound = found.bound;
    return found;
}
