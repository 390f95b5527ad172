#include "analysis/evidence/evidence.h"
#include "reports/explain/explain.h"
#include "reports/run/run.h"
#include "tests/support/support.h"

static const struct ceilings machine = {.read_gbs = 50, .working_set_gbs = 50, .gops = {2000, 0, 500}};

static struct cell diagnosed(struct timed_work timed, struct ceilings ceilings) {
    struct cell cell = BLANK(cell);
    cell.diagnosis = diagnosis_text(cell_diagnose(&cell, &timed, &ceilings));
    return cell;
}

// One second of wall time, all in the experts or waiting.
static struct cell diagnose(double gigabytes, double gops, double waiting, struct ceilings ceilings) {
    struct work work = {0};
    work.operators[OPERATOR_EXPERTS] = (struct operator_work){gigabytes * 1e9, {gops * 1e9}, 1 - waiting};
    work.operators[OPERATOR_WAITING].seconds = waiting;
    return diagnosed((struct timed_work){work, 1, .tokens = 10}, ceilings);
}

static void assert_verdict(struct cell cell, enum bound bound, const char *words) {
    assert_int_equal(cell.bound, bound);
    assert_contains(cell.diagnosis, words);
}

static void each_limit_gets_its_verdict(void **state) {
    (void)state;
    assert_verdict(diagnose(47, 150, 0.02, machine), BOUND_MEMORY, "47.0 GB/s of the 50.0");
    assert_verdict(diagnose(63, 150, 0.02, machine), BOUND_MEMORY, "bandwidth is unsteady");
    assert_verdict(diagnose(10, 1400, 0.02, machine), BOUND_COMPUTE, "70%");
    assert_verdict(diagnose(20, 60, 0.5, machine), BOUND_COORDINATION, "50% of the time");
    assert_verdict(diagnose(5, 300, 0.02, machine), BOUND_ENGINE,
                   "15% of what this hardware allows, and loses most in the experts");
    assert_verdict(diagnose(37, 100, 0.22, machine), BOUND_MEMORY, "37.0 GB/s");
    assert_verdict(diagnose(15, 40, 0, (struct ceilings){50, 50, {2000, 0, 500}, 0.5}), BOUND_MEMORY,
                   "quieter machine");
    assert_verdict(diagnose(120, 400, 0, (struct ceilings){50, 150, {2000, 0, 500}, 0}), BOUND_MEMORY,
                   "Caches serve");
    assert_verdict(diagnose(47, 150, 0, (struct ceilings){.gops = {2000, 0, 500}}), BOUND_NONE,
                   "No diagnosis");
}

static void a_slow_moment_of_the_host_is_not_charged_to_the_engine(void **state) {
    (void)state;
    struct cell cell = diagnose(36, 100, 0, (struct ceilings){80, 40, {2000, 0, 500}, 0});
    assert_near(cell.ceiling_share, 0.9, 1e-9);
    assert_verdict(cell, BOUND_MEMORY, "36.0 GB/s of the 40.0");
}

static void operators_are_set_against_their_own_ceilings(void **state) {
    (void)state;
    struct work work = {0};
    work.operators[OPERATOR_ATTENTION] =
        (struct operator_work){1e9, {0, 100e9, 50e9}, 0.6}; // bf16 runs as fp32
    work.operators[OPERATOR_HEAD] = (struct operator_work){18e9, {40e9}, 0.4};
    struct cell cell = diagnosed((struct timed_work){work, 1, .tokens = 4}, machine);
    struct operator_time attention = cell.operators.values[OPERATOR_ATTENTION],
                         head = cell.operators.values[OPERATOR_HEAD];
    assert_int_equal(attention.limit, BOUND_COMPUTE);
    assert_near(attention.ceiling_share, 0.5, 1e-9);
    assert_near(head.ceiling_share, 0.9, 1e-9);
    assert_near(head.bytes_per_token, 4.5e9, 0);
    assert_near(cell.ceiling_share, 0.66, 1e-9);
    assert_verdict(cell, BOUND_MEMORY, "Limited by memory");
}

static void an_engine_without_operator_times_is_judged_whole(void **state) {
    (void)state;
    struct work work = {0};
    work.operators[OPERATOR_EXPERTS] = (struct operator_work){4e9, {660e9}, 0};
    struct cell cell = diagnosed((struct timed_work){work, 3.3, .tokens = 512}, machine);
    assert_int_equal(cell.operators.count, 0);
    assert_verdict(cell, BOUND_ENGINE, "only 10% of what this hardware allows.");
}

static void add_cell(struct cells *cells, enum phase phase, int threads, double speed, double margin) {
    struct cell cell = BLANK(cell);
    cell.key = (struct cell_key){.phase = phase, .threads = threads};
    cell.status = speed ? CELL_OK : CELL_SKIPPED;
    cell.tok_s = estimate_of(speed, speed - margin, speed + margin, SOURCE_MEASURED);
    LIST_ADD(*cells, cell);
}

static void scaling_finds_the_plateau_and_real_cliffs(void **state) {
    (void)state;
    struct cells cells = {0};
    add_cell(&cells, PHASE_DECODE, 128, 0, 0);
    add_cell(&cells, PHASE_DECODE, 64, 60, 2);
    add_cell(&cells, PHASE_PREFILL, 8, 100, 30);
    add_cell(&cells, PHASE_DECODE, 4, 50, 1);
    add_cell(&cells, PHASE_DECODE, 8, 91, 1);
    add_cell(&cells, PHASE_DECODE, 16, 99, 1);
    add_cell(&cells, PHASE_DECODE, 32, 100, 1);
    add_cell(&cells, PHASE_PREFILL, 16, 80, 30);
    struct scalings found = scalings_find(cells);
    assert_int_equal(found.count, 2);
    const struct scaling *decode = &found.values[0], *prefill = &found.values[1];
    assert_int_equal(decode->threads_90, 8);
    assert_int_equal(decode->threads_98, 16);
    assert_int_equal(decode->best_threads, 32);
    assert_contains(scaling_summary(decode), "loses 40% from 32 to 64 threads");
    assert_int_equal(prefill->cliffs.count, 0); // within the noise
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_limit_gets_its_verdict),
        cmocka_unit_test(a_slow_moment_of_the_host_is_not_charged_to_the_engine),
        cmocka_unit_test(operators_are_set_against_their_own_ceilings),
        cmocka_unit_test(an_engine_without_operator_times_is_judged_whole),
        cmocka_unit_test(scaling_finds_the_plateau_and_real_cliffs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
