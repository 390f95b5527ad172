#include "results/import/import.h"
#include "tests/support/support.h"

static struct error error;
static struct record *record;

static bool try_import(const char *text) {
    record = record_new(RECORD_IMPORT);
    return import_text(record, text, (struct import_facts){.source = SOURCE_PUBLISHED}, &error);
}

static void refuse(const char *text, const char *cause) {
    assert_false(try_import(text));
    assert_contains(error.message, cause);
}

// Through the command, which knows the catalogue.
#define IMPORT(text, ...) MOEBENCH("import", scratch_text("paste.md", text), "--json", __VA_ARGS__)

static void take_record(struct outcome outcome) {
    assert_int_equal(outcome.status, STATUS_DONE);
    assert_non_null(record = record_parse(outcome.out, "output", &error));
}

#define SWEEP_HEADER                                                                                         \
    "| PP | TG | N_KV | T_PP s | S_PP t/s | T_TG s | S_TG t/s |\n|---|---|---|---|---|---|---|\n"
#define SWEEP SWEEP_HEADER "| 256 | 64 | 0 | 3.200 | 80.00 | 5.120 | 12.50 |\n"
#define MAIN(layers, threads)                                                                                \
    "main: n_kv_max = 512, n_gpu_layers = " #layers ", n_threads = " #threads ", n_threads_batch = 40\n"
#define BENCH_HEADER "| model | size | params | backend | threads | test | t/s |\n|-|-|-|-|-|-|-|\n"
#define SMALL_ROW                                                                                            \
    "| qwen3moe 30B.A3B Q4_K - Medium | 17.35 GiB | 30.53 B | CPU | 24 | tg64 | 41.50 \u00b1 0.20 |\n"
#define LARGE_ROW                                                                                            \
    "| qwen3moe 235B.A22B Q4_K - Medium | 132.40 GiB | 235.09 B | CPU | 24 | tg64 | 7.25 \u00b1 0.01 |\n"

static void import(const char *text, int cells) {
    if (!try_import(text)) fail_msg("%s", error.message);
    assert_int_equal(record->sweep.cells.count, cells);
}

static const struct cell *cell_at(int index) { return &record->sweep.cells.values[index]; }

static const struct contender *run_of(int index) { return cell_contender(record, cell_at(index)); }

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

static void each_table_build_and_engine_is_its_own_run(void **state) {
    (void)state;
    import(SWEEP "\nAnother model:\n" SWEEP "| 256 | 64 | 0 | 1.000 | 256.00 | 1.000 | 64.00 |\n", 6);
    assert_int_equal(record->sweep.contenders.count, 3);
    assert_string_not_equal(run_of(0)->label, run_of(2)->label);
    import(BENCH_HEADER SMALL_ROW "\nbuild: 0a1b2c3 (10)\n" BENCH_HEADER SMALL_ROW "build: 4d5e6f7 (11)\n",
           2);
    assert_string_equal(run_of(0)->label, "build_commit=0a1b2c3");
    assert_string_equal(run_of(1)->label, "build_commit=4d5e6f7");
    import("| test | t/s |\n| pp8 | 9.00 |\n| pp8 @ d64 | 8.00 |\n| tg8@pp64 | 2.00 |\n", 3);
    assert_string_equal(cell_at(0)->engine, "llama.cpp");
    assert_string_equal(cell_at(2)->engine, "ik_llama.cpp");
    const char *engines =
        "| test | t/s |\n| tg32 @ d256 | 5.00 |\n\n| fmoe | test | t/s |\n| 1 | tg32 | 6.00 |\n";
    import(engines, 2);
    assert_string_equal(cell_at(0)->engine, "llama.cpp");
    assert_string_equal(cell_at(1)->engine, "ik_llama.cpp");
    take_record(IMPORT(engines, "--engine", "llama.cpp"));
    assert_string_equal(cell_at(1)->engine, "ik_llama.cpp");
    assert_refused(IMPORT(engines, "--engine", "sglang"), STATUS_BAD_INPUT, "output of llama.cpp");
    refuse("cpu_info,test,t/s\nOne,tg8,3.5\nOther,tg8,4.5\n", "of one machine");
}

static void a_given_model_names_only_its_own_rows(void **state) {
    (void)state;
    struct outcome outcome = IMPORT(BENCH_HEADER SMALL_ROW LARGE_ROW, "-m", "qwen3-235b-a22b:q4_k_m");
    take_record(outcome);
    assert_contains(outcome.err, "keeps its own name");
    assert_string_equal(run_of(0)->model.name, "qwen3moe 30B.A3B Q4_K - Medium");
    assert_string_equal(run_of(1)->model.name, "qwen3-235b-a22b:q4_k_m");
    const char *others[] = {"deepseek-r1:q4_k_m", "qwen3-30b-a3b:q8_0", "qwen3-30b-a3b:q4_0", "house-70B"};
    for (int index = 0; index < COUNT_OF(others); index++)
        assert_refused(IMPORT(BENCH_HEADER SMALL_ROW, "-m", others[index]), STATUS_BAD_INPUT,
                       "another model's");
    assert_refused(IMPORT(BENCH_HEADER SMALL_ROW LARGE_ROW, "-m", "mine"), STATUS_BAD_INPUT,
                   "several models");
    assert_refused(IMPORT("print_info: model params = 8.03 B\n" SWEEP, "-m", "qwen3-30b-a3b:q4_k_m"),
                   STATUS_BAD_INPUT, "another model's");
    assert_refused(
        IMPORT(SWEEP SWEEP_HEADER "| 256 | 64 | 0 | 1.000 | 256.00 | 1.000 | 64.00 |\n", "-m", "mine"),
        STATUS_BAD_INPUT, "two models or machines");
    take_record(IMPORT(BENCH_HEADER SMALL_ROW, "-m", "qwen3-30b-a3b"));
    assert_string_equal(run_of(0)->model.id.quant, "q4_k_m");
    take_record(IMPORT(
        BENCH_HEADER "| deepseek2 671B Q8_0 | 1016.1 GiB | 1026.41 B | CPU | 8 | tg8 | 2.00 |\n", "-t", "8"));
    assert_null(strstr(run_of(0)->model.id.base, "671"));
}

static void gpu_use_is_seen_wherever_it_is_printed(void **state) {
    (void)state;
    static const struct {
        bool uses_gpu;
        const char *text;
    } cases[] = {
        {true, MAIN(63, 4) SWEEP},
        {true, "ggml_vulkan: Found 1 Vulkan devices:\n" MAIN(0, 4) SWEEP},
        {true, "load_tensors: ROCm0 model buffer size = 900.00 MiB\n" MAIN(-1, 4) SWEEP},
        {true, "./llama-sweep-bench \\\n  -m a.gguf \\\n  -ngl 20\n" SWEEP},
        {true, "On my RTX 3060:\n" SWEEP},
        {true, "| backend | ngl | test | t/s |\n| Metal,BLAS | 99 | tg8 | 70.00 |\n"},
        {true, "| test | t/s (CUDA) |\n| tg8 | 70.00 |\n"},
        {true,
         "{\"n_gpu_layers\": 30, \"pp\": 8, \"tg\": 2, \"n_kv\": 0, \"speed_pp\": 9.0, \"speed_tg\": 3.0}"},
        {true, "{\"cuda\": true, \"n_gpu_layers\": 99, \"n_gen\": 8, \"avg_ts\": 3.0}"},
        {false, "{\"cuda\": false, \"n_gpu_layers\": 99, \"n_gen\": 8, \"avg_ts\": 3.0}"},
        {false, "{\"backends\": \"CPU\", \"n_gpu_layers\": -1, \"n_gen\": 8, \"avg_ts\": 3.0}"},
        {false, "llm_load_tensors: CPU buffer size = 900.00 MiB\n" MAIN(99, 4) SWEEP},
        {false, "warning: no usable GPU found, --gpu-layers option will be ignored\n" MAIN(99, 4) SWEEP},
        {false, MAIN(-1, 4) SWEEP},
        {false, "> My 4090 is faster.\n\nHere is mine:\n" SWEEP},
        {true, "With 16 experts offloaded:\n" SWEEP},
        {false, "It has no kernel for Vulkan.\nThese are on my Ryzen CPU:\n" SWEEP},
        {false, "I own a GPU.\n" BENCH_HEADER SMALL_ROW},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        assert_true(try_import(cases[index].text));
        if (run_of(0)->uses_gpu.is_true != cases[index].uses_gpu) fail_msg("%s", cases[index].text);
        assert_int_equal(run_of(0)->engine.warnings.count, cases[index].uses_gpu);
    }
    import(MAIN(0, 4) SWEEP MAIN(50, 4) SWEEP, 4);
    assert_true(is_known_false(run_of(0)->uses_gpu) && run_of(2)->uses_gpu.is_true);
    take_record(IMPORT(cases[0].text, "--no-gpu"));
    assert_true(is_known_false(run_of(0)->uses_gpu));
    assert_refused(IMPORT(cases[2].text, "--no-gpu"), STATUS_BAD_INPUT, "on a GPU");
}

static void fewer_experts_are_recorded(void **state) {
    (void)state;
    import("| ser | test | t/s |\n| 5,1 | tg8 | 9.00 |\n| -1,0 | tg8 | 7.00 |\n", 2);
    assert_int_equal(run_of(0)->experts_used, 5);
    assert_int_equal(run_of(1)->experts_used, 0);
    import("llama_new_context_with_model: ser        = 6, 1\n" SWEEP SWEEP, 4);
    assert_int_equal(run_of(0)->experts_used, 6);
    assert_int_equal(run_of(2)->experts_used, 0);
    import("llama-sweep-bench -m a.gguf --override-kv qwen3moe.expert_used_count=int:3\n" SWEEP, 2);
    assert_int_equal(run_of(0)->experts_used, 3);
    import("validate_override: Using metadata override (  int) 'deepseek2.expert_used_count' = 2\n" SWEEP, 2);
    assert_int_equal(run_of(0)->experts_used, 2);
}

static void threads_belong_to_one_phase_and_one_table(void **state) {
    (void)state;
    import(MAIN(0, 10) SWEEP "\n| test | t/s |\n| tg8 | 3.00 |\n" SWEEP, 5);
    int expected[] = {40, 10, 0, 0, 0};
    for (int index = 0; index < COUNT_OF(expected); index++)
        assert_int_equal(cell_at(index)->key.threads, expected[index]);
    import("llama-sweep-bench -m a.gguf -t 6 -tb 12\n" SWEEP, 2);
    assert_int_equal(cell_at(0)->key.threads, 12);
    import("llama-server -m a.gguf -t 6\n" SWEEP, 2);
    assert_int_equal(cell_at(0)->key.threads, 0);
    import("llama-sweep-bench -m a.gguf -t 6\nllama-sweep-bench -m b.gguf -t 9\n" SWEEP, 2);
    assert_int_equal(cell_at(0)->key.threads, 0);
    assert_string_equal(run_of(0)->model.name, "unnamed model");
}

static void the_kv_type_comes_from_the_log_the_option_or_the_default(void **state) {
    (void)state;
    const char *cases[][2] = {
        {"", "f16"},
        {"x: KV self size = 9.00 MiB, K (q8_0): 6.00 MiB, V (q4_0): 3.00 MiB\n", "q8_0/q4_0"},
        {"x: KV self size = 9.00 MiB, c^KV (q8_0): 9.00 MiB, kv^T: not used\n", "q8_0"},
        {"llama-sweep-bench -m a.gguf -ctk q8_0 -ctv q8_0\n", "q8_0"},
        {"This is with a Q8_0 cache:\n", ""},
    };
    for (int index = 0; index < COUNT_OF(cases); index++) {
        import(kept_text("%s" SWEEP, cases[index][0]), 2);
        assert_string_equal(cell_at(1)->key.kv, cases[index][1]);
    }
    import("| test | type_k | t/s |\n| tg8 | fp16 | 5.00 |\n| tg8 | q4_0 | 6.00 |\n| tg9 | | 7.00 |\n", 3);
    assert_string_equal(cell_at(0)->key.kv, "f16");
    assert_string_equal(cell_at(2)->key.kv, "q4_0/f16");
    take_record(IMPORT(SWEEP, "--kv", "Q8_0"));
    assert_string_equal(cell_at(1)->key.kv, "q8_0");
    assert_refused(IMPORT(kept_text("%s" SWEEP, cases[2][0]), "--kv", "f16"), STATUS_BAD_INPUT, "shows q8_0");
    assert_refused(IMPORT(SWEEP, "--kv", "big"), STATUS_BAD_INPUT, "no KV type");
}

static void a_sweep_is_evidence(void **state) {
    (void)state;
    const char *folder = scratch_path("sweep");
    assert_succeeded(IMPORT(MAIN(0, 32) SWEEP, "-m", "qwen3-30b-a3b:q4_k_m", "--cpu", "EPYC 9354", "--engine",
                            "ik_llama.cpp", "--out", folder));
    struct outcome cost = MOEBENCH("cost", folder, "--price", "4000", "--watts", "300");
    assert_succeeded(cost);
    assert_contains(cost.out, "12.5");
}

static void tables_are_read_as_people_paste_them(void **state) {
    (void)state;
    const char *texts[] = {
        "> > | PP | TG | N_KV | S_PP t/s | S_TG t/s |\n> > |--|--|--|--|--|\n> > | 256 | 64 | 0 | 80.00 | 12.50 |\n",
        "PP | TG | N_KV | S_PP t/s | S_TG t/s\n--|--|--|--|--\n256 | 64 | 0 | 80.00 | 12.50\n",
        "PP\tTG\tN_KV\tS_PP t/s\tS_TG t/s\n256\t64\t0\t80,00\t12,50\n",
        SWEEP_HEADER "| 256 | 64 | 0 | 3.200 | 80.00 | 5.120 | 12.50 \n",
        SWEEP_HEADER "AVX = 1 | AVX2 = 1 | FMA = 1 | NEON = 0 | SVE = 0 |\n"
                     "| 256 | 64 | 0 | 3.200 | 80.00 | 5.120 | 12.50 | <- cold\n",
        SWEEP "-ot \"blk\\.(7|8|9|10|11|12|13)\\.ffn=CPU\"\n",
        SWEEP "\n| item | a | b | c | d | e | f |\n|-|-|-|-|-|-|-|\n| fan | 1.00 | 2.00 | 3 | 4 | 5 | 6 |\n",
        "| threads | pp256 | TG-64 |\n|-|-|-|\n| 4 | 80.00 | 12.50 |\n",
    };
    for (int index = 0; index < COUNT_OF(texts); index++) {
        import(texts[index], 2);
        assert_cell(0, "prefill", 256, 0, 1, 80);
        assert_cell(1, "decode", 64, 0, 1, 12.5);
    }
    refuse(SWEEP_HEADER "| 256 | 64 | 0 | 3.200 | 80.00 | 5.120 | 1\n", "cut off");
    refuse("model,test,t/s\n\"two\nlines\",tg8,4.5\n", "line break");
    refuse("| Cores | tok/s |\n|---|---|\n| 12 | 4.5 |\n", "no 'test' column");
}

static void each_speed_column_is_a_run(void **state) {
    (void)state;
    import("| model | test | t/s (mainline) | t/s (ik) | Speedup |\n|-|-|-|-|-|\n"
           "| m | pp64 | 30.00 | 45.00 | 1.5 |\n| | tg16 | 4.00 | 4.40 | 1.1 |\n",
           4);
    assert_int_equal(record->sweep.contenders.count, 2);
    assert_cell(3, "decode", 16, 0, 1, 4.4);
    assert_string_equal(cell_at(2)->engine, "llama.cpp");
    assert_string_equal(cell_at(3)->engine, "ik_llama.cpp");
    import("| model | test | t/s (Q4_0) | t/s (Q8_0) |\n| llama 8B | tg16 | 9.00 | 5.00 |\n", 2);
    assert_string_equal(run_of(1)->model.id.quant, "q8_0");
}

#define TIMINGS(prefix)                                                                                      \
    prefix                                                                                                   \
        "prompt eval time = 4000.00 ms / 300 tokens ( 13.33 ms per token, 75.00 tokens per second)\n" prefix \
        "       eval time = 5000.00 ms / 60 tokens ( 83.33 ms per token, 12.00 tokens per second)\n"

static void timing_lines_count_cached_tokens_as_depth(void **state) {
    (void)state;
    import("system_info: n_threads = 6 (n_threads_batch = 12) / 12 | AVX = 1 |\n" TIMINGS(
               "llama_perf_context_print: "),
           2);
    assert_cell(0, "prefill", 300, 0, 1, 75);
    assert_cell(1, "decode", 60, 300, 1, 12);
    assert_int_equal(cell_at(0)->key.threads, 12);
    import("slot print_timing: id 0 | task 7 |\n" TIMINGS(
               "") "slot release: id 0 | task 7 | stop processing: n_tokens = 2359, truncated = 0\n",
           2);
    assert_cell(0, "prefill", 300, 2000, 1, 75);
    assert_cell(1, "decode", 60, 2300, 1, 12);
    import("kv cache rm [p0, end) | id_slot=0 id_task=3 p0=900\n" TIMINGS(""), 2);
    assert_cell(1, "decode", 60, 1200, 1, 12);
    import(
        "{\"timings\": {\"cache_n\": 50, \"prompt_n\": 20, \"prompt_per_second\": 40.0, \"predicted_n\": 9,"
        " \"predicted_ms\": 1000, \"predicted_per_second\": 9.0}}",
        2);
    assert_cell(1, "decode", 9, 70, 1, 9);
    import(TIMINGS("") TIMINGS(""), 4);
    assert_int_equal(record->sweep.contenders.count, 2);
    import(TIMINGS("") "draft acceptance rate = 0.70\n", 2);
    assert_contains(cell_at(1)->reason, "speculative");
    import(SWEEP TIMINGS("llama_print_timings: "), 2); // the totals of the sweep
    refuse("[ Prompt: 31.0 t/s | Generation: 6.2 t/s ]\n", "no counts of tokens");
}

static void ollamas_cached_tokens_are_no_prefill(void **state) {
    (void)state;
    const char *form =
        "$ ollama run qwen3:30b --verbose\nload duration: %s\nprompt eval count: 500 token(s)\n%s"
        "prompt eval duration: 2s\nprompt eval rate: 1.00 tokens/s\neval count: 650 token(s)\n"
        "eval duration: 1m5s\neval rate: 10.00 tokens/s\n";
    import(kept_text(form, "6.5s", ""), 2);
    assert_cell(0, "prefill", 500, 0, 1, 250);
    assert_cell(1, "decode", 650, 500, 1, 10);
    assert_string_equal(cell_at(0)->engine, "ollama");
    assert_string_equal(run_of(0)->model.name, "qwen3:30b");
    import(kept_text(form, "21.5ms", "prompt eval cached: 400 token(s)\n"), 2);
    assert_cell(0, "prefill", 100, 400, 1, 50);
    import(kept_text(form, "21.5ms", ""), 2);
    assert_contains(cell_at(0)->reason, "cached");
    assert_cell(1, "decode", 650, 500, 1, 10);
}

static void serving_benchmarks_give_their_concurrency(void **state) {
    (void)state;
    import("==== Serving Benchmark Result ====\nSuccessful requests: 4\nBenchmark duration (s): 47.6\n"
           "Total input tokens: 2000\nTotal generated tokens: 800\nOutput token throughput (tok/s): 16.81\n"
           "---- Time to First Token ----\nMean TTFT (ms): 2000.00\nMean TPOT (ms): 50.00\n=========\n",
           2);
    assert_cell(0, "prefill", 500, 0, 1, 250);
    assert_cell(1, "decode", 200, 500, 1, 20);
    assert_string_equal(cell_at(0)->engine, "vllm");
    import(
        "{\"backend\": \"sglang\", \"request_rate\": Infinity, \"max_concurrency\": 4, \"duration\": 32.0,"
        " \"completed\": 8, \"total_input_tokens\": 800, \"total_output_tokens\": 960, \"output_throughput\": 30.0,"
        " \"mean_ttft_ms\": 1100.0, \"mean_tpot_ms\": 125.0}\n",
        2);
    assert_contains(cell_at(0)->reason, "waiting");
    assert_cell(1, "decode", 120, 100, 4, 30);
    assert_near(cell_at(1)->tok_s_per_sequence, 8, 1e-9);
    assert_string_equal(cell_at(1)->engine, "sglang");
    refuse("Successful requests: 3\nMean TTFT (ms): 700\nMean TPOT (ms): 80\n", "claims --ttft --tpot");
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
        cmocka_unit_test(each_table_build_and_engine_is_its_own_run),
        cmocka_unit_test(a_given_model_names_only_its_own_rows),
        cmocka_unit_test(gpu_use_is_seen_wherever_it_is_printed),
        cmocka_unit_test(fewer_experts_are_recorded),
        cmocka_unit_test(threads_belong_to_one_phase_and_one_table),
        cmocka_unit_test(the_kv_type_comes_from_the_log_the_option_or_the_default),
        cmocka_unit_test(a_sweep_is_evidence),
        cmocka_unit_test(tables_are_read_as_people_paste_them),
        cmocka_unit_test(each_speed_column_is_a_run),
        cmocka_unit_test(timing_lines_count_cached_tokens_as_depth),
        cmocka_unit_test(ollamas_cached_tokens_are_no_prefill),
        cmocka_unit_test(serving_benchmarks_give_their_concurrency),
        cmocka_unit_test(other_text_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
