#include "harness/cli/cli.h"
#include "kernels/formats/formats.h"
#include "tests/support/support.h"

static struct error error;

static bool parse_list(const char *text, struct int_list *list) {
    *list = (struct int_list){0};
    return parse_int_list(&(struct option_row){.destination = list, .most = 1 << 20}, text, &error);
}

static void assert_list(const char *text, const int *expected, int count) {
    struct int_list list;
    assert_true(parse_list(text, &list));
    assert_int_equal(list.count, count);
    assert_memory_equal(list.values, expected, count * sizeof *expected);
}

static void lists_take_commas_ranges_and_suffixes(void **state) {
    (void)state;
    assert_list("0, 16k,1M", (int[]){0, 16384, 1048576}, 3);
    assert_list("2-4,1.5K", (int[]){2, 3, 4, 1536}, 4);
    assert_list("4-13+4", (int[]){4, 8, 12}, 3);
    assert_list("1k-8k*2", (int[]){1024, 2048, 4096, 8192}, 4);
}

static void bad_lists_are_refused(void **state) {
    (void)state;
    const char *bad[] = {"",   "1,",    ",1",    "-1",  "1.5",  "4-2", "1-4+0",
                         "2M", "0-8*2", "1-8*1", "1e3", "0x10", "8 8", "99999999999999999999999T"};
    for (int index = 0; index < COUNT_OF(bad); index++) {
        struct int_list list;
        if (parse_list(bad[index], &list)) fail_msg("'%s' was accepted", bad[index]);
        assert_int_equal(error.status, STATUS_BAD_INPUT);
    }
}

static void gb_is_decimal_and_g_is_not(void **state) {
    (void)state;
    struct bytes_list sizes = {0};
    assert_true(parse_bytes_list(&(struct option_row){.destination = &sizes, .most = INT64_MAX},
                                 "4.1GB, 4G, 4GiB", &error));
    assert_memory_equal(sizes.values, ((uint64_t[]){4100000000, 4ULL << 30, 4ULL << 30}),
                        3 * sizeof(uint64_t));
}

static void llama_bench_spellings_work(void **state) {
    (void)state;
    enum kv_type kv = KV_F16;
    int batch = 0, threads = 0;
    const char *model = NULL;
    const struct option_row rows[] = {
        kv_option(&kv), batch_option(&batch), threads_option(&threads), model_option(&model), {0}};
    struct usage usage = {.summary = "", .examples = "", .rows = rows};
    char *argv[] = {"test", "-ctk", "Q8_0", "-ub", "1k", "-t3", "-m", "a.gguf"};
    assert_true(options_parse(COUNT_OF(argv), argv, &usage, &error));
    assert_int_equal(kv, KV_Q8_0);
    assert_int_equal(batch, 1024);
    assert_int_equal(threads, 3);
    assert_string_equal(model, "a.gguf");

    assert_false(options_parse(5, argv, &usage, &error));
    assert_string_equal(error.message, "--model MODEL is required");
}

static void the_binary_names_itself_and_refuses_unknown_commands(void **state) {
    (void)state;
    assert_contains(MOEBENCH("--version").out, "moebench 0.");
    assert_contains(MOEBENCH("--help").out, "Examples:");
    assert_refused(MOEBENCH("frobnicate"), STATUS_BAD_INPUT, "frobnicate");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_take_commas_ranges_and_suffixes),
        cmocka_unit_test(bad_lists_are_refused),
        cmocka_unit_test(gb_is_decimal_and_g_is_not),
        cmocka_unit_test(llama_bench_spellings_work),
        cmocka_unit_test(the_binary_names_itself_and_refuses_unknown_commands),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
