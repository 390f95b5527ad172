#include "results/import/import.h"
#include "tests/support/support.h"

static struct error error;
static struct record *record;

static bool try_import(const char *text) {
    record = record_new(RECORD_IMPORT);
    return import_text(record, text, (struct import_facts){.source = SOURCE_PUBLISHED}, &error);
}

static void import(const char *text, int cells) {
    if (!try_import(text)) fail_msg("%s", error.message);
    assert_int_equal(record->sweep.cells.count, cells);
}

static const struct cell *cell_at(int index) { return &record->sweep.cells.values[index]; }

static void assert_cell(int index, const char *phase, int tokens, int depth, int parallel, double speed) {
    const struct cell *cell = cell_at(index);
    assert_string_equal(phase_names[cell->key.phase], phase);
    assert_int_equal(cell->key.tokens, tokens);
    assert_int_equal(cell->key.depth, depth);
    assert_int_equal(cell->key.parallel, parallel);
    assert_near(cell->tok_s.median, speed, 1e-9);
    assert_int_equal(cell->tok_s.source, SOURCE_PUBLISHED);
}

static void json_and_json_lines_keep_their_samples(void **state) {
    (void)state;
    const char *row =
        "{\"model_filename\": \"/home/someone/m.gguf\", \"n_threads\": 8, \"n_prompt\": 0, \"n_gen\": 32,"
        " \"n_depth\": 4096, \"avg_ts\": 12, \"samples_ts\": [10, 11, 15]}";
    import(kept_text("warning: {x}\n[\n%s,\n%s\n]\n", row, row), 2);
    assert_cell(1, "decode", 32, 4096, 1, 11);
    import(kept_text("%s\n%s\n%s\n", row, row, row), 3);
    assert_string_equal(cell_contender(record, cell_at(0))->model.name, "m.gguf");
    assert_string_equal(cell_contender(record, cell_at(0))->engine.settings.values->value.text, "m.gguf");
    assert_false(try_import(kept_text("[%s,\n%.60s", row, row)));
    assert_contains(error.message, "line 2");
}

static void markdown_tests_and_settings_are_told_apart(void **state) {
    (void)state;
    import("My results:\r\n| model | threads | fa | test | t/s |\r\n| --- | --: | -: | --: | --: |\r\n"
           "| m Q4_0 | 16 | 0 | pp512 @ d1024 | 200.50 \u00b1 1.25 |\r\n"
           "| m Q4_0 | 16 | 1 | tg128@pp2048 | **20.25 \u00b1 0.10** |\r\n"
           "| m Q4_0 | 16 | 1 | pp512+tg128 | 70.00 \u00b1 0.10 |\r\n\r\nbuild: abc (1)\r\n",
           3);
    assert_cell(0, "prefill", 512, 1024, 1, 200.5);
    assert_cell(1, "decode", 128, 2048, 1, 20.25);
    assert_int_equal(cell_at(2)->status, CELL_SKIPPED);
    assert_string_equal(cell_contender(record, cell_at(1))->label, "fa=1");
}

static void csv_reads_as_spreadsheets_save_it(void **state) {
    (void)state;
    import("cpu_info,n_threads,n_prompt,n_gen,avg_ts\n\"A, B\",\"4\",\"64\",\"0\",\"99.500000\"\n", 1);
    assert_cell(0, "prefill", 64, 0, 1, 99.5);
    assert_string_equal(record->machine.cpu, "A, B");
    import("Title;;;\nN_Threads;N_Prompt;N_Gen;AVG_TS\n;;;\n4;64;0;99,5\n", 1);
    assert_cell(0, "prefill", 64, 0, 1, 99.5);
    assert_false(try_import("n_prompt;n_gen;avg_ts\n64;0;1,234\n"));
    assert_contains(error.message, "line 2: avg_ts: '1,234' could be");
    assert_false(try_import("n_threads,n_prompt,n_gen,avg_ts\n4,64,0,99,5\n"));
    assert_contains(error.message, "line 2: 5 columns");
}

static void a_row_of_totals_is_no_result(void **state) {
    (void)state;
    import("model,n_prompt,n_gen,avg_ts\nm,512,0,100\nm,512,0,110\nTotal,1024,0,210\n", 2);
}

static void sweep_and_batched_tables_give_two_cells_a_row(void **state) {
    (void)state;
    import("main: n_kv_max = 1024, n_threads = 12, n_threads_batch = 12\n\n"
           "| PP | TG | N_KV | T_PP s | S_PP t/s | T_TG s | S_TG t/s |\n|---|---|---|---|---|---|---|\n"
           "| 512 | 128 | 512 | 2.000 | 256.00 | 8.000 | 16.00 |\n",
           2);
    assert_cell(0, "prefill", 512, 512, 1, 256);
    assert_cell(1, "decode", 128, 512, 1, 16);
    assert_near(cell_at(0)->key.threads, 12, 0);
    import("| PP | TG | B | N_KV | T_PP s | S_PP t/s | T_TG s | S_TG t/s | T s | S t/s |\n"
           "| 100 | 20 | 4 | 480 | 2.0 | 200.00 | 1.0 | 80.00 | 3.0 | 160.00 |\n",
           2);
    assert_cell(0, "prefill", 100, 0, 4, 200);
    assert_cell(1, "decode", 20, 100, 4, 80);
}

static void other_text_is_refused(void **state) {
    (void)state;
    assert_false(try_import("hello\n"));
    assert_false(try_import("| test | t/s |\n| xx12 | 3.00 |\n"));
    assert_contains(error.message, "xx12");
    assert_false(try_import("| test | t/s |\n| pp12 | 0 |\n"));
    assert_refused(MOEBENCH("import", scratch_binary("binary", "\x80\0\1", 3)), STATUS_BAD_INPUT, "UTF-8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_and_json_lines_keep_their_samples),
        cmocka_unit_test(markdown_tests_and_settings_are_told_apart),
        cmocka_unit_test(csv_reads_as_spreadsheets_save_it),
        cmocka_unit_test(a_row_of_totals_is_no_result),
        cmocka_unit_test(sweep_and_batched_tables_give_two_cells_a_row),
        cmocka_unit_test(other_text_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
