// The sweep's planning and sampling, on simulated machines and a null engine that reports scripted times.
#include <stdlib.h>

#include "analysis/evidence/evidence.h"
#include "harness/run/internal.h"
#include "tests/support/support.h"

struct timing_script {
    char name;
    double seconds, growth; // of the first sample, and the factor to each next
    enum status refusal;
    int fails_at, samples;
    const char
        *disturbed; // an x for each sample that a neighbour halves; the last mark holds for all after it
};

static char turns[256];

static bool null_begin(struct measurement *measurement) {
    const struct timing_script *script = measurement->runner->state;
    return !script->refusal || FAIL(&measurement->error, script->refusal, "scripted in /home/someone/engine");
}

static bool null_sample(struct measurement *measurement, struct sample *sample) {
    struct timing_script *script = measurement->runner->state;
    turns[strlen(turns)] = script->name;
    sample->seconds = script->seconds * pow(script->growth, script->samples++);
    const char *marks = script->disturbed;
    if (marks && marks[MIN(script->samples, (int)strlen(marks)) - 1] == 'x') {
        sample->seconds *= 2;
        sample->disturbances = 1 << FLAG_CONTENDED;
    }
    return script->samples != script->fails_at || FAIL(&measurement->error, STATUS_FAILED, "scripted");
}

static void null_end(struct measurement *measurement) { (void)measurement; }

static const struct engine_operations null_engine = {
    .begin = null_begin, .sample = null_sample, .end = null_end};

static const struct cell *measure(struct timing_script *scripts, int count, int repetitions) {
    struct workload workload = {
        .repetitions = repetitions, .batch = 512, .cell_seconds = 1e6, .run_noise_percent = 2};
    struct placed_point at = {.point = {PHASE_DECODE, .tokens = 10, .threads = 1, .parallel = 4}};
    struct runners runners = {0};
    for (int index = 0; index < count; index++)
        LIST_ADD(runners, {&null_engine, &workload, .state = &scripts[index]});
    memset(turns, 0, sizeof turns);
    struct cells cells = {0};
    measure_point(&at, runners, NULL, NULL, &cells);
    assert_int_equal(cells.count, count);
    return cells.values;
}

static void alternation_cancels_a_shared_drift(void **state) {
    (void)state;
    const struct cell *cells =
        measure((struct timing_script[]){{'a', 2, .growth = 1.1}, {'b', 0.5, .growth = 1.1}}, 2, 6);
    assert_string_equal(turns, "abbaabbaabba");
    assert_near(cells[0].tok_s.samples.values[0], 20, 1e-9);
    assert_near(cells[0].tok_s_per_sequence, cells[0].tok_s.median / 4, 1e-9);
    assert_true(cell_has(&cells[0], FLAG_DRIFT));
    assert_near(cells[1].ratio.median, 4, 1e-9);
    assert_near(cells[1].ratio.high, 4 * exp(1.96 * 0.01), 1e-6);
}

static void sampling_stops_when_the_interval_is_tight(void **state) {
    (void)state;
    measure((struct timing_script[]){{'a', 1, .growth = 1}}, 1, 0);
    assert_int_equal(strlen(turns), SURE_ROUNDS);
    measure((struct timing_script[]){{'a', 1, .growth = 1.05}}, 1, 0);
    assert_int_equal(strlen(turns), MOST_ROUNDS);
}

static void a_brief_cell_goes_on_until_its_load_is_sustained(void **state) {
    (void)state;
    measure((struct timing_script[]){{'a', 0x1p-5, .growth = 1}}, 1, 0);
    assert_int_equal(strlen(turns), 64);
    measure((struct timing_script[]){{'a', 0x1p-5, .growth = 1}}, 1, 4);
    assert_int_equal(strlen(turns), 4);
}

static void a_disturbed_round_is_taken_again_by_all(void **state) {
    (void)state;
    const struct cell *cells = measure(
        (struct timing_script[]){{'a', 1, .growth = 1.5}, {'b', 0.25, 1.5, .disturbed = "-xxx-"}}, 2, 3);
    assert_string_equal(turns, "abbabababaab");
    for (int index = 0; index < 2; index++) {
        assert_int_equal(cells[index].tok_s.samples.count, 3);
        assert_int_equal(cells[index].dropped_samples, 3);
        assert_false(cell_is_disturbed(&cells[index]));
    }
    FOR_EACH (ratio, cells[1].ratio.samples) assert_near(*ratio, 4, 1e-9);
}

static void a_cell_that_stays_disturbed_is_flagged(void **state) {
    (void)state;
    const struct cell *cell = measure((struct timing_script[]){{'a', 1, 1, .disturbed = "-x"}}, 1, 3);
    assert_int_equal(strlen(turns), 2 + 3 * RETAKES_PER_ROUND);
    assert_int_equal(cell->tok_s.samples.count, 3);
    assert_true(cell_has(cell, FLAG_CONTENDED));

    cell = measure((struct timing_script[]){{'a', 1, 1, .disturbed = "x--x"}}, 1, 3);
    assert_near(cell->tok_s.median, 40, 1e-9);
    assert_false(cell_is_disturbed(cell));
}

static void one_contender_failing_loses_no_other(void **state) {
    (void)state;
    const struct cell *cells = measure((struct timing_script[]){{'a', 1, 1, .fails_at = 2},
                                                                {'b', .refusal = STATUS_UNABLE},
                                                                {'c', 1, .growth = 1}},
                                       3, 3);
    assert_int_equal(cells[0].status, CELL_FAILED);
    assert_int_equal(cells[0].tok_s.source, SOURCE_NONE);
    assert_int_equal(cells[1].status, CELL_SKIPPED);
    assert_string_equal(cells[1].reason, "scripted in engine");
    assert_int_equal(cells[2].tok_s.samples.count, 3);
    assert_int_equal(cells[2].ratio.source, SOURCE_NONE);
}

// The thread counts of the default sweep's decode at depth 0, with an "s" for SMT.
static const char *default_threads(const char *machine, int cpus) {
    setenv("HWLOC_SYNTHETIC", machine, 1);
    struct error error;
    struct topology *topology = topology_open(&error);
    unsetenv("HWLOC_SYNTHETIC");
    assert_non_null(topology);
    struct workload workload = {0};
    struct points points;
    assert_true(workload_plan(&workload, topology, cpus, true, &points, &error));
    const char *text = "";
    FOR_EACH (point, points)
        if (point->phase == PHASE_DECODE && point->depth == 0)
            text = kept_text("%s %d%s", text, point->threads, point->smt ? "s" : "");
    topology_close(topology);
    return text;
}

static void the_default_sweep_follows_the_machine_and_the_quota(void **state) {
    (void)state;
    assert_string_equal(default_threads("pack:2 l3:4 core:8 pu:2", 128), " 64 32 16 8 128s");
    assert_string_equal(default_threads("pack:2 l3:4 core:8 pu:2", 6), " 6 3 1 6s");
    assert_string_equal(default_threads("pack:1 l3:1 core:2 pu:1", 2), " 2 1");
}

static void capacity_is_the_most_sequences_within_the_target(void **state) {
    (void)state;
    struct cells cells = {0};
    for (int sequences = 1; sequences <= 8; sequences *= 2) {
        struct cell cell = BLANK(cell);
        cell.key = point_key((struct point){PHASE_DECODE, 8, .threads = 2, .parallel = sequences}, 0);
        cell.token_ms = (struct latencies){20.0 * sequences, 24.0 * sequences, 8, SOURCE_MEASURED};
        cell.tok_s = estimate_of(10.0 * sequences, NAN, NAN, SOURCE_MEASURED);
        LIST_ADD(cells, cell);
    }
    struct capacities found = capacities_find(cells, 100, 0);
    assert_int_equal(found.count, 1);
    assert_int_equal(found.values->largest_parallel, 4);
    assert_near(found.values->tok_s, 40, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(alternation_cancels_a_shared_drift),
        cmocka_unit_test(sampling_stops_when_the_interval_is_tight),
        cmocka_unit_test(a_brief_cell_goes_on_until_its_load_is_sustained),
        cmocka_unit_test(a_disturbed_round_is_taken_again_by_all),
        cmocka_unit_test(a_cell_that_stays_disturbed_is_flagged),
        cmocka_unit_test(one_contender_failing_loses_no_other),
        cmocka_unit_test(the_default_sweep_follows_the_machine_and_the_quota),
        cmocka_unit_test(capacity_is_the_most_sequences_within_the_target),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
