// Takes what explains a cell: the counters, a trace of its reads, and the ceilings of its threads.
#include "harness/run/internal.h"
#include "reports/explain/explain.h"

// A header's count of the work is not exact for another engine, and ceilings that were measured beside other
// load are too low.
static const double IMPOSSIBLE_SHARE = 3, IMPOSSIBLE_SHARE_OF_DISTURBED = 50;

static struct figure rate_of(struct counter_value value) {
    struct figure rate =
        figure_of(value.rate, SOURCE_MEASURED, isnan(value.rate) ? value.reason : value.method);
    rate.remedy = value.remedy;
    return rate;
}

static struct event_rates take_rates(struct counters *counters, struct measurement *measurement) {
    struct counter_values values =
        counters_take(counters, measurement->at->team, measurement->run_pass, measurement);
    return (struct event_rates){
        .cycles = rate_of(values.of[QUANTITY_CYCLES]),
        .instructions = rate_of(values.of[QUANTITY_INSTRUCTIONS]),
        .vector_instructions = rate_of(values.of[QUANTITY_VECTOR_INSTRUCTIONS]),
        .amx_cycles = rate_of(values.of[QUANTITY_AMX_CYCLES]),
        .l3_reads = rate_of(values.of[QUANTITY_L3_READS]),
        .l3_misses = rate_of(values.of[QUANTITY_L3_MISSES]),
        .dram_lines = rate_of(values.of[QUANTITY_DRAM_LINES]),
        .controller_bytes = rate_of(values.of[QUANTITY_CONTROLLER_BYTES]),
        .joules = rate_of(values.of[QUANTITY_JOULES]),
    };
}

static struct cache_outcome trace(struct ceiling_memo *memo, struct measurement *measurement,
                                  double pass_bytes) {
    const struct placed_point *at = measurement->at;
    struct cache_layout layout = cache_layout_of(memo->topology, &at->placement);
    double share = ceilings_cache_share(memo, at->team, &at->placement, pass_bytes);
    FOR_EACH (domain, layout) domain->bytes = (uint64_t)(share * (double)domain->bytes);
    return access_trace_run(layout, measurement, pass_bytes);
}

// The ceilings are measured on the weights' memory, so as to need none of their own.
static void lend_weights(struct ceiling_memo *memo, const struct weights *weights) {
    memo->lender = weights ? (struct lender){weights->arenas, weights->nodes} : (struct lender){0};
}

// Another program spends most of a sample loading, and requests are one long sample: neither is near a gauge.
struct read_gauge *instruments_open_gauge(struct instruments *instruments,
                                          const struct measurement *measurement) {
    const struct placed_point *at = measurement->at;
    if (!measurement->weights || at->point.phase == PHASE_REQUESTS) return NULL;
    int batch = measurement->runner->workload->batch;
    struct work work = point_work(at->point, measurement->runner->model, batch).total;
    lend_weights(&instruments->memo, measurement->weights);
    return read_gauge_open(&instruments->memo, at->team, &at->placement,
                           work_total(&work).bytes / point_passes(at->point, batch));
}

static struct working_set working_set_of(const struct runner *runner, const struct timed_work *timed,
                                         int passes) {
    const struct hparams *hparams = &runner->model->hparams;
    const struct work *work = &timed->work;
    struct working_set reads = {.bytes = work_total(work).bytes / passes, .gauged_gbs = timed->gauged_gbs};
    if (!(work->routed_layers > 0)) return reads;
    double all = (double)model_stats(runner->model).expert_bytes;
    reads.routed_bytes =
        fmin(reads.bytes, all * work->distinct_experts / work->routed_layers / hparams->experts);
    reads.pool_bytes =
        fmin(all, runner->contender.model.expert_pool_bytes); // which is NAN but for our engine
    return reads;
}

static struct ceilings ceilings_beside(struct ceiling_memo *memo, const struct placed_point *at,
                                       const struct timed_work *timed, struct working_set reads) {
    struct ceilings ceilings = ceilings_for(memo, at->team, &at->placement, reads, false);
    struct operator_work total = work_total(&timed->work);
    struct least_seconds least = roofline_seconds(&total, &ceilings);
    // A cell that beats its ceiling shows that the host was busier when the ceiling was measured.
    if (!(fmax(least.memory, least.compute) <= timed->seconds))
        ceilings = ceilings_for(memo, at->team, &at->placement, reads, true);
    if (is_far_from_ceilings(timed, &ceilings))
        ceilings_measure_loss(memo, at->team, &at->placement, reads, &ceilings);
    return ceilings;
}

static void check_possible(struct measurement *measurement, const struct timed_work *timed,
                           const struct ceilings *ceilings, bool are_disturbed) {
    struct operator_work total = work_total(&timed->work);
    struct least_seconds least = roofline_seconds(&total, ceilings);
    double share = ceilings->read_gbs ? fmax(least.memory, least.compute) / timed->seconds : 0;
    if (share > (are_disturbed ? IMPOSSIBLE_SHARE_OF_DISTURBED : IMPOSSIBLE_SHARE))
        error_set(&measurement->error, STATUS_FAILED,
                  "it reported %.4g tok/s, which is %.3g times what these cores can do",
                  measurement->cell.tok_s.median, share);
}

void instruments_explain(struct instruments *instruments, struct measurement *measurement,
                         const struct timed_work *timed, int passes) {
    struct ceiling_memo *memo = &instruments->memo;
    struct event_rates rates = take_rates(instruments->counters, measurement);
    lend_weights(memo, measurement->weights);

    double pass_bytes = work_total(&timed->work).bytes / passes;
    const struct placed_point *at = measurement->at;
    struct watch watch = watch_start(THIS_MACHINE, memo->topology, &at->placement, at->team);
    struct ceilings ceilings =
        ceilings_beside(memo, at, timed, working_set_of(measurement->runner, timed, passes));
    bool are_disturbed = watch_stop(&watch);
    struct cell *cell = &measurement->cell;
    rates.uncached_share =
        fmax(0, 1 - (double)placement_cache_bytes(memo->topology, &at->placement) / pass_bytes);
    cell_set_counters(cell, timed, &ceilings, &rates, NULL);
    if (measurement->context && (cell->counters[COUNTER_L3_HIT_RATE].figure.source != SOURCE_MEASURED ||
                                 cell->counters[COUNTER_DRAM_GBS].figure.source != SOURCE_MEASURED)) {
        struct cache_outcome cache = trace(memo, measurement, pass_bytes);
        if (cache.all.bytes && !isnan(cache.all.rates[POLICY_LRU]))
            cell_set_counters(cell, timed, &ceilings, &rates, &cache);
    }
    if (!measurement->context) check_possible(measurement, timed, &ceilings, are_disturbed);
    if (!cell_is_disturbed(cell)) cell->diagnosis = diagnosis_text(cell_diagnose(cell, timed, &ceilings));
}

// The team is made only now, since its threads would have taken the server's CPUs.
static const char *diagnose_server(struct instruments *instruments, struct measurement *measurement,
                                   const struct timed_work *timed, int passes,
                                   const struct event_rates *rates) {
    static const double LEAST_BUSY_CPUS = 0.25;
    if (measurement->busy_cpus < LEAST_BUSY_CPUS)
        return "The server kept hardly any CPU busy, so it was idle or its work is done elsewhere, as on a GPU.";
    struct placed_point at = *measurement->at;
    at.team = team_create(instruments->memo.topology, &at.placement, &(struct error){0});
    if (!at.team) return "";
    struct ceilings ceilings =
        ceilings_beside(&instruments->memo, &at, timed, working_set_of(measurement->runner, timed, passes));
    team_destroy(at.team);
    check_possible(measurement, timed, &ceilings, false);
    if (measurement->error.status) { // the client's own clock is not in doubt
        measurement->error.status = STATUS_DONE;
        return "These cores cannot run the model of -m so fast: the server has another model, or other hardware.";
    }
    struct cell *cell = &measurement->cell;
    cell_set_counters(cell, timed, &ceilings, rates, NULL);
    if (cell->key.rate || cell_is_disturbed(cell)) return ""; // at a rate, it idles between requests
    return diagnosis_text(cell_diagnose(cell, timed, &ceilings));
}

void instruments_explain_server(struct instruments *instruments, struct measurement *measurement,
                                const struct timed_work *timed, int passes) {
    struct event_rates rates = take_rates(instruments->counters, measurement);
    struct cell *cell = &measurement->cell, counted = *cell;
    cell_set_counters(&counted, timed, &(struct ceilings){0}, &rates, NULL);
    static const enum counter_kind of_sockets[] = {COUNTER_DRAM_GBS, COUNTER_PACKAGE_WATTS,
                                                   COUNTER_JOULES_PER_TOKEN};
    for (int index = 0; index < COUNT_OF(of_sockets); index++)
        cell->counters[of_sockets[index]] = counted.counters[of_sockets[index]];
    if (passes) cell->diagnosis = diagnose_server(instruments, measurement, timed, passes, &rates);
}
