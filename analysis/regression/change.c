// The statistics of a change.
#include <stdlib.h>

#include "analysis/regression/regression.h"
#include "results/statistics/statistics.h"

static const double NORMAL_95 = 1.96, INTERVAL_TAIL = 0.025, MISS_RATE = 0.05, NORMAL_DEGREES = 1e6;
static const double TRIMMED_SHARE = 0.2; // of the rounds, at each end
enum { LEAST_ROUNDS = 3 };

// The round counts at which a case may be settled. Each such interim analysis, and the last one, gets an
// equal share of the false alarms.
static const int interims[] = {6, 8, 11, 15, 20, 28, 40, 64, 128};

double pairs_change(struct samples base, struct samples head) {
    struct samples changes = {.count = base.count, .values = allocate(base.count, sizeof(double))};
    for (int pair = 0; pair < base.count; pair++)
        changes.values[pair] = log(head.values[pair] / base.values[pair]);
    double change = samples_quantile(changes, 0.5);
    free(changes.values);
    return change;
}

struct t_estimate {
    double value, standard_error, degrees;
};

// How far the estimate strays to one side with the chance `tail`.
static double reach(struct t_estimate mean, double tail) {
    return student_quantile(tail, mean.degrees) * mean.standard_error;
}

// Any one case can raise a false alarm, so they share that chance. A slowdown is missed only if its own case
// misses it, so `same` needs no such allowance.
static struct change judge(struct t_estimate mean, double alarm_tail, struct change_rule rule) {
    double estimate = mean.value, side = reach(mean, INTERVAL_TAIL),
           threshold = rule.margin + reach(mean, alarm_tail);
    bool is_small = estimate + side < rule.resolution && estimate > -rule.resolution;
    return (struct change){estimate, estimate - side, estimate + side, threshold + reach(mean, MISS_RATE),
                           estimate > threshold    ? CASE_SLOWER
                           : estimate < -threshold ? CASE_FASTER
                           : is_small              ? CASE_SAME
                                                   : CASE_INCONCLUSIVE};
}

// Tukey and McLaughlin's trimmed t, so that one process with unlucky memory neither raises an alarm nor hides
// one.
static struct t_estimate trimmed_mean(struct samples rounds) {
    int count = rounds.count, cut = (int)(TRIMMED_SHARE * count), kept = count - 2 * cut;
    double least = samples_quantile(rounds, (double)cut / (count - 1)),
           most = samples_quantile(rounds, 1 - (double)cut / (count - 1)), sum = 0, squares = 0;
    for (int round = 0; round < count; round++) sum += fmin(fmax(rounds.values[round], least), most);
    for (int round = 0; round < count; round++)
        squares += pow(fmin(fmax(rounds.values[round], least), most) - sum / count, 2);
    return (struct t_estimate){(sum - cut * (least + most)) / kept, sqrt(squares / kept / (kept - 1)),
                               kept - 1};
}

struct change rounds_change(struct samples rounds, struct change_rule rule) {
    if (rounds.count < LEAST_ROUNDS)
        return (struct change){samples_quantile(rounds, 0.5), NAN, NAN, NAN, CASE_INCONCLUSIVE};
    return judge(trimmed_mean(rounds), FALSE_ALARM_RATE / rule.cases / (COUNT_OF(interims) + 1), rule);
}

bool rounds_settle(struct samples rounds, struct change_rule rule) {
    bool is_interim = false;
    for (int at = 0; at < COUNT_OF(interims); at++) is_interim |= rounds.count == interims[at];
    if (!is_interim) return false;
    enum case_verdict verdict = rounds_change(rounds, rule).verdict;
    if (verdict != CASE_SAME) return verdict != CASE_INCONCLUSIVE;
    struct t_estimate mean = trimmed_mean(rounds);
    double side = reach(mean, (MISS_RATE - INTERVAL_TAIL) / COUNT_OF(interims));
    // An estimate that is not small may yet prove a change, until it is too sharp for that to matter.
    return mean.value + side < rule.resolution &&
           (fabs(mean.value) <= fmax(rule.margin, rule.resolution / 3) ||
            side < (rule.resolution - rule.margin) / 4);
}

static double deviation_of(struct estimate time, double least_noise) {
    return fmax(least_noise, log(time.high / time.low) / (2 * NORMAL_95));
}

struct change estimates_change(struct estimate base, struct estimate head, double least_noise,
                               struct change_rule rule) {
    struct t_estimate mean = {log(head.median / base.median),
                              hypot(deviation_of(base, least_noise), deviation_of(head, least_noise)),
                              NORMAL_DEGREES};
    return judge(mean, fmin(FALSE_ALARM_RATE / rule.cases, INTERVAL_TAIL), rule);
}

void case_set_change(struct case_result *result, struct change change) {
    enum source times = source_weaker(result->side_seconds[BASE].source, result->side_seconds[HEAD].source);
    result->verdict = change.verdict;
    result->detectable_percent = 100 * expm1(change.detectable);
    result->time_ratio = estimate_of(exp(change.estimate), exp(change.low), exp(change.high),
                                     source_weaker(SOURCE_DERIVED, times));
}

static bool is_open_comparison(const struct record *record) {
    const struct cases *cases = record->cases;
    bool has_ratio = false;
    FOR_EACH (result, cases->results) has_ratio |= result->time_ratio.median > 0;
    return record->kind == RECORD_COMPARE &&
           (!has_ratio || cases->sides[BASE].is_unfinished || cases->sides[HEAD].is_unfinished);
}

enum case_verdict record_verdict(const struct record *record) {
    for (enum case_verdict verdict = 0; verdict <= CASE_FASTER; verdict++)
        if (cases_count(record->cases, verdict) ||
            (verdict == CASE_INCONCLUSIVE && is_open_comparison(record)))
            return verdict;
    return record->kind == RECORD_KERNELS ? CASE_OK : CASE_SAME;
}
