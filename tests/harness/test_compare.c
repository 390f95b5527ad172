// Stored records: two compared, and many as a history.
#include <sys/stat.h>

#include "results/kinds/cases.h"
#include "tests/support/support.h"

static const char *released(const char *name) {
    return kept_text("tests/release/0.1.0/records/%s.json", name);
}

static struct record *load(const char *path) {
    struct error error;
    struct record *record = record_load(path, &error);
    if (!record) fail_msg("%s", error.message);
    return record;
}

static const char *save(struct record *record, const char *name) {
    record->path = scratch_path(name);
    assert_true(record_save(record, NULL, &(struct error){0}));
    return record->path;
}

// `day` orders the records, and names the commit. A speed of 0 leaves its cell out.
static struct record *run_on(int day, const char *cpu, double prefill, double decode) {
    struct record *record = load(released("run-sweep"));
    record->started = kept_text("2027-01-%02dT00:00:00Z", day);
    record->build.commit = kept_text("c%02d", day);
    record->machine.cpu = cpu;
    record->sweep.contenders.values->model.name = "m";
    record->sweep.cells.count = 0;
    for (enum phase phase = 0; phase < PHASE_COUNT; phase++) {
        double speed = phase == PHASE_PREFILL ? prefill : decode;
        struct cell cell = BLANK(cell);
        cell.key = (struct cell_key){.phase = phase, .tokens = 16, .threads = 2, .parallel = 1, .kv = "f16"};
        cell.tok_s = estimate_of(speed, speed * 0.99, speed * 1.01, SOURCE_MEASURED);
        if (speed) LIST_ADD(record->sweep.cells, cell);
    }
    return record;
}

static const char *base(void) { return save(run_on(1, "A", 400, 50), "base.json"); }
static const char *head(double decode) { return save(run_on(2, "A", 0, decode), "head.json"); }

static void the_noise_between_runs_is_allowed_for(void **state) {
    (void)state;
    json_t *record = outcome_json(MOEBENCH("compare", base(), head(48.5), "--json"));
    assert_string_equal(field_text(json_array_get(field_at(record, "cases"), 0), "verdict"), "base_only");
    assert_near(field_number(json_array_get(field_at(record, "cases"), 1), "time_ratio.median"), 50 / 48.5,
                1e-6);
    json_decref(record);
    assert_int_equal(MOEBENCH("compare", base(), head(48.5), "--run-noise", "0").status, 1);
    assert_int_equal(MOEBENCH("compare", base(), head(48.5), "--run-noise", "10").status, 4);
    assert_contains(MOEBENCH("compare", base(), head(60)).out, "compare: faster");
    struct outcome outcome = MOEBENCH("compare", base(), head(40));
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "slower: decode/t16/2-threads/depth-0/f16 (+25.0% in time)");
}

static void a_failed_cell_fails_the_comparison(void **state) {
    (void)state;
    struct record *failed = run_on(2, "A", 0, 50);
    failed->sweep.cells.values->status = CELL_FAILED;
    failed->sweep.cells.values->reason = "NaN logits";
    failed->sweep.cells.values->tok_s = BLANK(estimate);
    struct outcome outcome = MOEBENCH("compare", base(), save(failed, "head.json"));
    assert_int_equal(outcome.status, 1);
    assert_contains(outcome.err, "(head: NaN logits)");
}

static void unlike_records_are_refused_with_what_differs(void **state) {
    (void)state;
    struct record *unlike = run_on(2, "B", 0, 50);
    unlike->sweep.contenders.values->model.name = "n";
    const char *other = save(unlike, "other.json");
    struct outcome outcome = MOEBENCH("compare", base(), other);
    assert_int_equal(outcome.status, 2);
    assert_string_equal(outcome.out, "");
    assert_contains(outcome.err, "machine.cpu: A and B\nmodel.name: m and n\n");
    outcome = MOEBENCH("compare", base(), other, "--force");
    assert_succeeded(outcome);
    assert_contains(outcome.out, "The records differ in machine.cpu: A and B.");
    assert_refused(MOEBENCH("compare", base(), head(0)), 2, "no case in common");
    assert_refused(MOEBENCH("compare", base(), released("probe")), 2, "is a record of `probe`");
    assert_refused(MOEBENCH("compare", base(), other, "--markdown", other), 2, "is not a summary");
}

static void machines_differ_in_their_modules_and_not_in_wording(void **state) {
    (void)state;
    struct record *record = run_on(2, "A", 400, 50);
    record->machine.dimms.reason = "in other words";
    assert_succeeded(MOEBENCH("compare", base(), save(record, "reworded.json")));
    record->machine.dimms = (struct dimms){DIMMS_FIRMWARE, .filled = 8};
    assert_contains(MOEBENCH("compare", base(), save(record, "refitted.json")).err,
                    "machine.dimms.filled: none and 8");
}

// The weaker of two times gives the ratio its source.
static void published_speeds_stay_published(void **state) {
    (void)state;
    const char *measured = released("import-xeon");
    struct record *quoted = load(measured);
    FOR_EACH (cell, quoted->sweep.cells) cell->tok_s.source = SOURCE_PUBLISHED;
    const char *published = save(quoted, "published.json");
    struct record *record =
        record_parse(MOEBENCH("compare", measured, published, "--json").out, "", &(struct error){0});
    assert_non_null(record);
    const struct case_result *result = record->cases->results.values;
    assert_int_equal(result->side_seconds[BASE].source, SOURCE_MEASURED);
    assert_int_equal(result->side_seconds[HEAD].source, SOURCE_PUBLISHED);
    assert_int_equal(result->time_ratio.source, SOURCE_PUBLISHED);
    assert_contains(MOEBENCH("export", save(record, "compared.json"), "--format", "csv").out,
                    "\"measured\",\"published\",\"published\"");
    const char *text = MOEBENCH("compare", measured, published).out;
    assert_contains(text, " 2.43 ms  \u20202.43 ms  \u2020+0.0%");
    assert_contains(text, "marks them as published");
    assert_contains(MOEBENCH("compare", measured, measured, "--json").out, "\"derived\"");
}

static void a_simulated_topology_on_either_side_is_warned_of(void **state) {
    (void)state;
    struct record *simulated = run_on(2, "A", 400, 50);
    simulated->machine.simulated_topology = true;
    const char *path = save(simulated, "simulated.json"), *warning = "topology was simulated";
    assert_null(strstr(MOEBENCH("compare", base(), base()).out, warning));
    assert_contains(MOEBENCH("compare", base(), path).out, warning);
    const char *stored = scratch_text("stored.json", MOEBENCH("compare", path, base(), "--json").out);
    assert_contains(MOEBENCH("report", stored, "--format", "md", "--out", "-").out, warning);
}

// The files' names run against time. One record of another machine, and one slow run, make no change point.
static void a_history_marks_the_commit_of_a_step(void **state) {
    (void)state;
    assert_int_equal(mkdir(scratch_path("history"), 0700), 0);
    for (int day = 1; day <= 12; day++)
        save(run_on(day, "A", day == 4 ? 200 : 400 + day % 3, day < 8 ? 50 : 40),
             kept_text("history/%02d.json", 20 - day));
    save(run_on(13, "B", 0, 5), "history/other.json");
    const char *text =
        MOEBENCH("report", scratch_path("history"), "--no-advice", "--format", "md", "--out", "-").out;
    assert_contains(text, "12 revisions, from c01 to c12");
    assert_contains(
        text, "--:|\n| decode/t16/2-threads/depth-0/f16 | c07 | c08 | 20.0 ms | 25.0 ms | +25.0% |\n\n");
    assert_null(strstr(text, "History: run of m on B"));
    assert_contains(MOEBENCH("report", scratch_path("history"), "--no-advice", "--out", "-").out, "c08 +25%");
}

static const char *gate_record(int day, double base_seconds, double ratio, enum case_verdict verdict) {
    struct record *record = load(released("gate"));
    record->started = kept_text("2027-01-0%dT00:00:00Z", day);
    for (int side = 0; side < SIDE_COUNT; side++)
        record->cases->sides[side].build.commit = kept_text("c%d", day - 1 + side);
    record->cases->results.count = 1;
    struct case_result *result = record->cases->results.values;
    result->name = "=k";
    result->verdict = verdict;
    result->side_seconds[BASE].median = base_seconds;
    result->time_ratio.median = ratio;
    return save(record, kept_text("gate-%d.json", day));
}

// The host halves its speed after the first gate.
static void gates_are_chained_by_their_ratios(void **state) {
    (void)state;
    const char *text =
        MOEBENCH("report", gate_record(1, 1, 1, CASE_SAME), gate_record(2, 2, 1.03, CASE_SLOWER),
                 gate_record(3, 2, 1, CASE_SAME), "--format", "md", "--out", "-")
            .out;
    assert_contains(text, "--:|\n| =k | c1 | c2 | 1.00 s | 1.03 s | +3.0% |\n\n");
    assert_contains(text, "| =k | 4 | 1.00 s | 1.03 s | +3.0% |");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_noise_between_runs_is_allowed_for),
        cmocka_unit_test(a_failed_cell_fails_the_comparison),
        cmocka_unit_test(unlike_records_are_refused_with_what_differs),
        cmocka_unit_test(machines_differ_in_their_modules_and_not_in_wording),
        cmocka_unit_test(published_speeds_stay_published),
        cmocka_unit_test(a_simulated_topology_on_either_side_is_warned_of),
        cmocka_unit_test(a_history_marks_the_commit_of_a_step),
        cmocka_unit_test(gates_are_chained_by_their_ratios),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
