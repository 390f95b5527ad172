// A cell's counters: from the hardware where it counted, else derived or modelled, else unavailable.
#include "analysis/explain/explain.h"
#include "analysis/work.h"

// While the caches can serve no more than this, the DRAM traffic rests on the engine's count, not on the
// model.
static const double NEGLIGIBLE_HIT_RATE = 0.1;

static bool is_counted(struct figure rate) { return rate.source == SOURCE_MEASURED; }

static struct figure unavailable(struct figure rate) {
    if (text_is_empty(rate.remedy)) rate.remedy = "none is known";
    return rate;
}

static struct figure divided(struct figure rate, double divisor) {
    if (!is_counted(rate)) return unavailable(rate);
    if (divisor > 0) return figure_of(rate.value / divisor, SOURCE_MEASURED, rate.method);
    return unavailable(figure_of(NAN, SOURCE_UNAVAILABLE, "the counter did not advance"));
}

static struct figure per_cycle(struct figure rate, struct figure cycles) {
    return is_counted(rate) && !is_counted(cycles) ? unavailable(cycles) : divided(rate, cycles.value);
}

// Midway between what the two cache policies give, in place of the rate that could not be counted.
static void set_from_model(struct counter *counter, double one, double other, enum source source,
                           const char *method, struct figure missing) {
    counter->figure = figure_of((one + other) / 2, source, method);
    counter->figure.low = fmin(one, other);
    counter->figure.high = fmax(one, other);
    counter->not_measured =
        text_is_empty(missing.remedy) ? missing.reason : kept_text("%s; %s", missing.reason, missing.remedy);
}

static void set_l3_hit_rate(struct counter *counter, const struct event_rates *rates,
                            const struct cache_outcome *cache) {
    struct figure reads = rates->l3_reads;
    // The two counters start a moment apart, so a pure stream may show a few more misses than reads.
    if (reads.value > 0 && rates->l3_misses.value <= 1.01 * reads.value) {
        counter->figure =
            figure_of(fmax(0, 1 - rates->l3_misses.value / reads.value), SOURCE_MEASURED, reads.method);
        return;
    }
    if (is_counted(reads))
        reads =
            figure_of(NAN, SOURCE_UNAVAILABLE, "discarded: it counted no reads, or more misses than reads");
    counter->figure = unavailable(reads);
    if (!cache) return;
    set_from_model(
        counter, cache->all.rates[POLICY_LRU], cache->all.rates[POLICY_SCAN_RESISTANT], SOURCE_MODELLED,
        "share of the run's own reads that L2 and L3 would serve, midway between LRU and scan-resistant",
        reads);
    counter->cache_bytes = cache->cache_bytes;
    counter->classes = cache_classes(cache);
}

static void set_dram_gbs(struct counter *counter, const struct event_rates *rates,
                         const struct cache_outcome *cache, double effective_gbs) {
    counter->figure = is_counted(rates->controller_bytes) ? divided(rates->controller_bytes, 1e9)
                                                          : divided(rates->dram_lines, 1e9 / CACHE_LINE);
    if (is_counted(counter->figure) || !cache) return;
    double lru = cache->all.rates[POLICY_LRU], scan_resistant = cache->all.rates[POLICY_SCAN_RESISTANT];
    set_from_model(counter, effective_gbs * (1 - lru), effective_gbs * (1 - scan_resistant),
                   fmax(lru, scan_resistant) <= NEGLIGIBLE_HIT_RATE ? SOURCE_DERIVED : SOURCE_MODELLED,
                   "bytes the engine read, less the modelled cache hits, over measured time",
                   rates->dram_lines);
}

void cell_set_counters(struct cell *cell, const struct timed_work *timed, const struct ceilings *ceilings,
                       const struct event_rates *rates, const struct cache_outcome *cache) {
    struct operator_work total = work_total(&timed->work);
    struct counter *of = cell->counters;
    cell->effective_gbs = total.bytes / timed->seconds / 1e9;
    set_l3_hit_rate(&of[COUNTER_L3_HIT_RATE], rates, cache);
    set_dram_gbs(&of[COUNTER_DRAM_GBS], rates, cache, cell->effective_gbs);
    of[COUNTER_VECTOR_UTILIZATION].figure =
        figure_of(roofline_seconds(&total, ceilings).compute / timed->seconds, SOURCE_DERIVED,
                  "operations the engine counted, over the measured peaks");
    of[COUNTER_VECTOR_UTILIZATION].quantity = "operations_over_peak";
    of[COUNTER_AMX_UTILIZATION].figure = per_cycle(rates->amx_cycles, rates->cycles);
    of[COUNTER_AMX_UTILIZATION].quantity = "busy_cycles";
    of[COUNTER_PACKAGE_WATTS].figure = divided(rates->joules, 1);
    of[COUNTER_JOULES_PER_TOKEN].figure = divided(rates->joules, timed->tokens / timed->seconds);
    of[COUNTER_INSTRUCTIONS_PER_CYCLE].figure = per_cycle(rates->instructions, rates->cycles);
    of[COUNTER_VECTOR_INSTRUCTIONS_PER_CYCLE].figure = per_cycle(rates->vector_instructions, rates->cycles);
}
