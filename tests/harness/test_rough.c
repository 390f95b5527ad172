// What the engine cannot run still gets an answer, which says that it is rough.
#include "engine/model/model.h"
#include "tests/support/support.h"

#include <stdlib.h>

static struct error error;

// The header of a catalogue model, with each `old` overwritten by `new`.
static const char *header_with(const char *name, const char *old, const char *new, size_t length) {
    struct model *model = model_open(name, 0, &error);
    uint8_t *end = model->header + model->header_bytes;
    for (uint8_t *at = model->header; (at = memmem(at, end - at, old, length));)
        at = mempcpy(at, new, length);
    const char *path = scratch_binary("new.gguf", model->header, model->header_bytes);
    model_close(model);
    return path;
}

static const char *unknown_architecture(void) {
    return header_with("glm-4.5-air:q4_k_m", "glm4moe", "glm9moe", 7);
}

static void assert_like(const char *file, const char *name, const char *cause, double tolerance) {
    json_t *rough = outcome_json(MOEBENCH("inspect", "-m", file, "-d", "8k", "--json"));
    json_t *exact = outcome_json(MOEBENCH("inspect", "-m", name, "--json"));
    static const char *const figures[] = {"parameters", "active_parameters", "weight_bytes",
                                          "bytes_per_token"};
    for (int index = 0; index < COUNT_OF(figures); index++)
        assert_near(field_number(rough, figures[index]), field_number(exact, figures[index]), tolerance);
    assert_contains(field_text(rough, "rough"), cause);
    assert_contains(field_text(rough, "rough"), "would sharpen");
    assert_true(field_equals(rough, "source", "modelled") && !field_is_true(rough, "can_run"));
    assert_true(json_is_null(field_at(rough, "kv_bytes")) && field_number(rough, "depth") == 0);
    assert_null(field_at(exact, "rough"));
    json_decref(rough);
    json_decref(exact);
}

static void a_header_gives_the_size_and_what_a_token_reads(void **state) {
    (void)state;
    assert_like(unknown_architecture(), "glm-4.5-air:q4_k_m", "unknown architecture 'glm9moe'", 0.002);
    assert_like(header_with("llama-3.2-1b:q8_0", "llama", "alpac", 5), "llama-3.2-1b:q8_0", "'alpac'", 0.002);
    // After the last dimension of each tensor of experts, 128, stands its type: Q4_K (12) becomes IQ2_S_R4
    // (222).
    const char *file = header_with("qwen3-30b-a3b:q4_k_m", "\x80\0\0\0\0\0\0\0\x0c\0\0\0",
                                   "\x80\0\0\0\0\0\0\0\xde\0\0\0", 12);
    assert_like(file, "qwen3-30b-a3b:q4_k_m", "iq2_s_r4", 0.002);
    file = header_with("llama-3.1-8b:q8_0", "rope_freqs", "hope_freqs", 10);
    assert_like(file, "llama-3.1-8b:q8_0", "hope_freqs", 0.002);
}

static void totals_give_them_within_a_seventh(void **state) {
    (void)state;
    assert_like("671b-a37b:q4_k_m", "deepseek-v3:q4_k_m", "config.json", 0.14);
    assert_like("106B-A12B:Q8_0", "glm-4.5-air:q8_0", "config.json", 0.14);
    assert_like("1t-a32b:q4_0", "kimi-k2:q4_0", "config.json", 0.14);
    assert_like("70b:q6_k", "llama-3-70b:q6_k", "config.json", 0.14);
    assert_refused(MOEBENCH("inspect", "-m", "7b-a30b:q8_0"), 2, "the active parameters");
}

static void predict_gives_decode_at_depth_0(void **state) {
    (void)state;
    const char *const models[] = {unknown_architecture(), "glm-4.5-air:q4_k_m"};
    json_t *rough = outcome_json(MOEBENCH("predict", "-m", models[0], "--cpu", "epyc-9554", "--engine",
                                          "llama.cpp", "-d", "0,16k", "--json"));
    json_t *exact = outcome_json(MOEBENCH("predict", "-m", models[1], "--cpu", "epyc-9554", "--engine",
                                          "llama.cpp", "-p", "0", "--json"));
    assert_int_equal(json_array_size(field_at(rough, "cells")), 1);
    json_t *cell = json_array_get(field_at(rough, "cells"), 0),
           *known = json_array_get(field_at(exact, "cells"), 0);
    assert_near(field_number(cell, "tok_s.median"), field_number(known, "tok_s.median"), 0.1);
    assert_true(field_number(cell, "tok_s.low") < field_number(known, "tok_s.low"));
    assert_contains(field_text(rough, "model.rough"), "glm9moe");
    json_decref(rough);
    json_decref(exact);
}

static void every_answer_says_that_it_is_rough(void **state) {
    (void)state;
    const char *const models[] = {unknown_architecture(), "397b-a17b:q4_k_m"};
    for (int index = 0; index < COUNT_OF(models); index++) {
        const char *model = models[index];
        assert_contains(MOEBENCH("inspect", "-m", model).out, "The figures are rough");
        assert_contains(MOEBENCH("predict", "-m", model, "--cpu", "epyc-9554").out, "The figures are rough");
        assert_contains(MOEBENCH("advise", "-m", model, "--cpu", "epyc-9554").out, "The figures are rough");
        assert_contains(MOEBENCH("advise", "-m", model, "--cpu", "epyc-9554", "--json").out, "\"rough\"");
        assert_refused(MOEBENCH("run", "-m", model), 2, index ? "no model to run" : "unknown architecture");
    }
}

static void a_claim_is_judged_with_a_margin(void **state) {
    (void)state;
    static const char *const verdicts[][3] = {{"12", "0", "plausible"},
                                              {"12", "65536", "underspecified"},
                                              {"52", "0", "underspecified"},
                                              {"400", "0", "impossible"}};
    for (int index = 0; index < COUNT_OF(verdicts); index++) {
        const char *table = kept_text("cpu,sockets,channels,mts,model,quant,engine,decode_tps,context_depth\n"
                                      "EPYC 9554,1,12,4800,397b-a17b,q4_k_m,moebench,%s,%s\n",
                                      verdicts[index][0], verdicts[index][1]);
        struct outcome outcome = MOEBENCH("claims", scratch_text("claims.csv", table), "--json");
        assert_contains(outcome.out, kept_text("\"%s\"", verdicts[index][2]));
        assert_contains(outcome.out, "\"rough\"");
        assert_contains(outcome.out, "This is rough");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_header_gives_the_size_and_what_a_token_reads),
        cmocka_unit_test(totals_give_them_within_a_seventh),
        cmocka_unit_test(predict_gives_decode_at_depth_0),
        cmocka_unit_test(every_answer_says_that_it_is_rough),
        cmocka_unit_test(a_claim_is_judged_with_a_margin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
