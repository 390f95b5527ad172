// `run --users` on our own engine.
#include "tests/support/support.h"

#define RUN(...) outcome_json(MOEBENCH("run", "-t", "1", "--counters", "off", "--json", __VA_ARGS__))

static const json_t *cell_at(const json_t *record, int index) {
    return json_array_get(field_at(record, "cells"), index);
}

static void every_request_is_answered_and_the_work_is_counted(void **state) {
    (void)state;
    json_t *record =
        RUN("-m", tiny_model(), "--users", "1,5", "-d", "70", "-p", "11", "-n", "6", "-r", "2", "-ub", "8");
    for (int index = 0; index < 2; index++) {
        const json_t *cell = cell_at(record, index);
        int users = index ? 5 : 1;
        assert_string_equal(field_text(cell, "phase"), "requests");
        assert_near(field_number(cell, "users"), users, 0);
        assert_near(field_number(cell, "ttft_ms.count"), 2 * users, 0);
        assert_near(field_number(cell, "token_ms.count"), 2 * users * 5, 0);
        assert_near(field_number(cell, "tok_s.median"),
                    2 * users * 6 / field_number(cell, "requests.seconds"), 1e-3);
        assert_string_equal(field_text(cell, "cold_ttft_ms.source"), "measured");
    }
    // Users share the weights that a pass reads.
    assert_true(field_number(cell_at(record, 1), "work.bytes_per_token") <
                field_number(cell_at(record, 0), "work.bytes_per_token"));
    json_decref(record);
}

static void a_cold_first_token_that_takes_too_long_is_derived(void **state) {
    (void)state;
    static const char *const fills[][2] = {{"direct", "derived"}, {"prefill", "measured"}};
    for (int index = 0; index < COUNT_OF(fills); index++) {
        json_t *record = RUN("-m", tiny_model(), "--users", "2", "-d", "90", "-p", "4", "-n", "2", "-r", "1",
                             "-ub", "8", "--cell-seconds", "0.000001", "--fill", fills[index][0]);
        assert_string_equal(field_text(cell_at(record, 0), "cold_ttft_ms.source"), fills[index][1]);
        json_decref(record);
    }
}

static void a_hybrid_goes_back_to_its_context_for_each_request(void **state) {
    (void)state;
    const char *config = scratch_text(
        "hybrid.json",
        "{\"model_type\": \"qwen3_5_moe\", \"full_attention_interval\": 2, \"linear_conv_kernel_dim\": 4, \"linear_key_head_dim\": 16,"
        "\"linear_value_head_dim\": 16, \"linear_num_key_heads\": 2, \"linear_num_value_heads\": 4, \"shared_expert_intermediate_size\": 32,"
        "\"num_hidden_layers\": 2, \"hidden_size\": 64, \"vocab_size\": 128, \"num_attention_heads\": 2, \"num_key_value_heads\": 1,"
        "\"head_dim\": 32, \"n_routed_experts\": 4, \"num_experts_per_tok\": 2, \"moe_intermediate_size\": 32}");
    json_t *record = RUN("-m", kept_text("%s:f32", config), "--users", "3", "-d", "0,300", "-p", "9", "-n",
                         "4", "--rate", "200");
    for (int index = 0; index < 2; index++)
        assert_near(field_number(cell_at(record, index), "requests.answer_tokens"), 36, 0);
    json_decref(record);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_is_answered_and_the_work_is_counted),
        cmocka_unit_test(a_cold_first_token_that_takes_too_long_is_derived),
        cmocka_unit_test(a_hybrid_goes_back_to_its_context_for_each_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
