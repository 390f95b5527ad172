#include <stdlib.h>
#include <unistd.h>

#include "results/record/record.h"
#include "tests/support/support.h"

static const char *const AWKWARD_LABEL = "=1+1 <script>|`touch drawn`\"";

static void add_contender(struct record *record, const char *label, const char *model, enum source source) {
    struct contender contender = BLANK(contender);
    contender.label = label;
    contender.model.name = model;
    contender.engine.name = "engine";
    for (int threads = 1; threads <= 2; threads++) {
        struct cell cell = BLANK(cell);
        cell.key = (struct cell_key){
            record->sweep.contenders.count, PHASE_DECODE, 16, threads, .parallel = 1, .kv = "f16"};
        cell.tok_s = estimate_of(12.5 * threads, 12 * threads, 13 * threads, source);
        LIST_ADD(record->sweep.cells, cell);
    }
    LIST_ADD(record->sweep.contenders, contender);
}

static const char *saved_record(void) {
    struct record *record = record_new(RECORD_IMPORT);
    record->label = AWKWARD_LABEL;
    add_contender(record, AWKWARD_LABEL, AWKWARD_LABEL, SOURCE_MEASURED);
    add_contender(record, "other", "m", SOURCE_MODELLED);
    record->sweep.contenders.values[1].model.folded = known(true);
    record->sweep.contenders.values[1].model.fold = (struct fold){24, 1, 1};
    record->path = scratch_path("record.json");
    assert_true(record_save(record, NULL, &(struct error){0}));
    return record->path;
}

static void the_page_is_whole_and_labels_stay_text(void **state) {
    (void)state;
    const char *path = scratch_path("page.html");
    assert_succeeded(MOEBENCH("report", saved_record(), "--out", path));
    const char *page = file_contents(path, NULL);
    assert_contains(page, "<svg");
    assert_contains(page, "Decode against threads");
    assert_contains(page, "&#60;script&#62;");
    assert_contains(page, "Folded (experts 24x)");
    assert_contains(page, "other (modelled)");
    assert_contains(page, "~25.0");
    assert_null(strstr(page, "<script"));
    assert_null(strstr(page, " src="));
    assert_int_equal(access("drawn", F_OK), -1);
}

static void exports_keep_labels_as_text(void **state) {
    (void)state;
    struct outcome csv = MOEBENCH("export", saved_record(), "--format", "csv");
    assert_contains(csv.out, ",\"'=1+1 <script>|`touch drawn`\"\"\",");
    assert_contains(csv.out, ",25,24,26,\"modelled\",");
    assert_contains(MOEBENCH("export", saved_record(), "--format", "md").out,
                    "| =1+1 &lt;script&gt;\\|\\`touch drawn\\`\" |");
}

static void without_gnuplot_the_page_says_so(void **state) {
    (void)state;
    const char *search_path = kept_text("%s", getenv("PATH")), *path = scratch_path("plain.html");
    setenv("PATH", scratch_path("nothing"), 1);
    struct outcome outcome = MOEBENCH("report", saved_record(), "--out", path);
    setenv("PATH", search_path, 1);
    assert_succeeded(outcome);
    assert_contains(outcome.err, "gnuplot");
    assert_contains(file_contents(path, NULL), "This plot needs gnuplot");
    assert_contains(file_contents(path, NULL), "12.5");
}

static void only_a_report_is_replaced(void **state) {
    (void)state;
    const char *own = scratch_text("mine.html", "my page"), *again = scratch_path("again.html");
    assert_refused(MOEBENCH("report", saved_record(), "--out", own), STATUS_BAD_INPUT,
                   "not a moebench report");
    assert_string_equal(file_contents(own, NULL), "my page");
    for (int time = 0; time < 2; time++) assert_succeeded(MOEBENCH("report", saved_record(), "--out", again));
}

static void what_is_no_record_is_refused(void **state) {
    (void)state;
    assert_refused(MOEBENCH("export", scratch_text("new.json", "{\"schema\": 2}")), STATUS_BAD_INPUT,
                   "newer");
    assert_refused(MOEBENCH("export", scratch_text("cut.json", "{\"schema\": 1, \"ce")), STATUS_BAD_INPUT,
                   "cut.json:1");
    assert_refused(MOEBENCH("export", scratch_text("odd.json", "{\"schema\": 1, \"cells\": [3]}")),
                   STATUS_BAD_INPUT, "kind is missing");
    assert_refused(MOEBENCH("export", scratch_path("absent.json")), STATUS_BAD_INPUT, "No such file");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_page_is_whole_and_labels_stay_text),
        cmocka_unit_test(exports_keep_labels_as_text),
        cmocka_unit_test(without_gnuplot_the_page_says_so),
        cmocka_unit_test(only_a_report_is_replaced),
        cmocka_unit_test(what_is_no_record_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
