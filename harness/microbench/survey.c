#include <unistd.h>

#include "analysis/work.h"
#include "harness/microbench/internal.h"
#include "probes/ceilings/ceilings.h"
#include "probes/machine/machine.h"
#include "results/statistics/statistics.h"

static const double SAMPLE_SECONDS = 2e-3, SLICE_SECONDS = 2.5e-4;

// A variant's name holds measured choices, which may differ in the next record.
static const char *table_name(const struct kernel_survey *survey, const struct kernels *kernels) {
    int alike = 0;
    FOR_EACH (table, survey->tables) alike += text_equals((*table)->isa, kernels->isa);
    return alike > 1 ? kernels->variant : kernels->isa;
}

static struct case_result measure_case(const struct kernel_survey *survey, struct kernel_timer *timer,
                                       struct team *team, const struct kernel_case *timed,
                                       const struct kernels *kernels) {
    struct case_result result = BLANK(case_result);
    result.name =
        survey->tables.count > 1 ? kept_text("%s/%s", table_name(survey, kernels), timed->name) : timed->name;
    result.operation = timed->operation_name;
    result.type = timed->type_name;
    result.shape = timed->shape->name;
    result.tokens = timed->tokens;
    result.from = timed->streams ? FROM_DRAM : FROM_CACHE;
    result.isa = kernels->isa;
    struct error error;
    if (!kernel_check(timed, kernels, &result.distance, NULL, &error) ||
        !kernel_timer_open(timer, team, timed, kernels, &error)) {
        result.verdict = error.status == STATUS_FAILED ? CASE_FAILED : CASE_SKIPPED;
        result.reason = without_paths(kept_text("%s", error.message));
        return result;
    }
    struct samples seconds = {0};
    while (seconds.count < survey->repetitions)
        LIST_ADD(seconds, kernel_timer_sample(timer, team, SAMPLE_SECONDS, SLICE_SECONDS));
    result.verdict = CASE_OK;
    result.seconds =
        samples_estimate(seconds, samples_run_noise(seconds, RUN_NOISE_PERCENT / 100), SOURCE_MEASURED);
    result.work = timer->work;
    return result;
}

static void add_rates(struct case_result *result, int threads, struct ceilings ceilings) {
    double seconds = result->seconds.median / threads; // for one call, with all threads at work
    if (result->from == FROM_DRAM) ceilings.working_set_gbs = 0;
    struct least_seconds least = roofline_seconds(&result->work, &ceilings);
    result->gbs = result->work.bytes / seconds / 1e9;
    result->gops = work_operations(result->work) ? work_operations(result->work) / seconds / 1e9 : NAN;
    result->ceiling_share = fmax(least.memory, least.compute) / seconds;
    result->ceiling = least.compute > least.memory ? LIMIT_COMPUTE
                      : ceilings.working_set_gbs   ? LIMIT_CACHE
                                                   : LIMIT_MEMORY;
}

// The ceilings are the better of those before and after, since another VM may have held down either.
static void measure(const struct kernel_survey *survey, struct kernel_timer *timer, struct team *team,
                    struct cases *cases) {
    double hot_bytes = (double)survey->threads * HOT_BYTES;
    ceilings_raise(&cases->ceiling.of, timer->topology, team, timer->placement, hot_bytes, SLICE_SECONDS);
    FOR_EACH (timed, survey->cases) {
        if (isatty(STDERR_FILENO))
            fprintf(stderr, "\rCase %td of %d", timed - survey->cases.values + 1, survey->cases.count);
        FOR_EACH (table, survey->tables)
            LIST_ADD(cases->results, measure_case(survey, timer, team, timed, *table));
    }
    if (isatty(STDERR_FILENO)) fputs("\r\033[K", stderr);
    kernel_timer_free(timer);
    ceilings_raise(&cases->ceiling.of, timer->topology, team, timer->placement, hot_bytes, SLICE_SECONDS);
    cases->ceiling.source = SOURCE_MEASURED;
    FOR_EACH (result, cases->results)
        if (result->verdict == CASE_OK) add_rates(result, survey->threads, cases->ceiling.of);
}

bool kernel_survey_run(const struct kernel_survey *survey, struct record *record, struct error *error) {
    struct topology *topology = topology_open(error);
    if (!topology) return false;
    struct cases *cases = record->cases;
    record->machine = machine_read(topology, THIS_MACHINE);
    record->settings = settings_read(topology, THIS_MACHINE);
    cases->workload.threads = survey->threads;
    FOR_EACH (table, survey->tables) {
        LIST_ADD(cases->workload.isas, (*table)->isa);
        LIST_ADD(cases->variants, (*table)->variant);
        if ((*table)->caveat) LIST_ADD(cases->warnings, (*table)->caveat);
    }
    struct placement placement = {0};
    struct team *team =
        placement_choose(topology, survey->threads, false, PLACEMENT_SPREAD, &placement, error)
            ? team_create(topology, &placement, error)
            : NULL;
    bool has_team = team != NULL;
    if (has_team) measure(survey, &(struct kernel_timer){topology, &placement, .processes = 1}, team, cases);
    team_destroy(team);
    placement_free(&placement);
    topology_close(topology);
    return has_team;
}
