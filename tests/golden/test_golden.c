// Each architecture's logits against those that llama.cpp gave.
#include <stdbool.h>

#include "tests/golden/golden.h"

static const double TOLERANCE = 5e-3; // for F32 weights; docs/correctness.md has the method

static double golden_logit(const struct golden *golden, size_t index) {
    int half = golden->logits[2 * index] | golden->logits[2 * index + 1] << 8;
    int exponent = half >> 10 & 31, fraction = half & 1023;
    return (half >> 15 ? -1 : 1) * (exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24));
}

static int ascending(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

struct token_errors {
    double median, worst;
};

// `option` is one more word for `moebench logits`.
static struct token_errors measure(const struct golden *golden, const char *model, const char *option) {
    size_t tokens = golden->counts.tokens, vocabulary = golden->counts.vocabulary, size = 0;
    const char *ids = kept_text("%d", golden->ids[0]), *out = scratch_path("logits.f32");
    for (size_t token = 1; token < tokens; token++) ids = kept_text("%s,%d", ids, golden->ids[token]);
    remove(out);
    assert_succeeded(MOEBENCH("logits", "-m", model, "--tokens", ids, "--out", out, "-t", "1", option));
    const float *ours = (const float *)file_contents(out, &size);
    assert_int_equal(size, tokens * vocabulary * sizeof *ours);

    double errors[MAX_TOKENS];
    for (size_t token = 0; token < tokens; token++) {
        double distance = 0, length = 0;
        for (size_t index = token * vocabulary; index < (token + 1) * vocabulary; index++) {
            distance = hypot(distance, ours[index] - golden_logit(golden, index));
            length = hypot(length, golden_logit(golden, index));
        }
        errors[token] = distance / length;
        assert_true(isfinite(errors[token]));
    }
    qsort(errors, tokens, sizeof *errors, ascending);
    struct token_errors result = {errors[tokens / 2], errors[tokens - 1]};
    if (getenv("GOLDEN_VERBOSE"))
        print_message("%s %s: median %.1e, worst %.1e\n", golden->name, option, result.median, result.worst);
    return result;
}

// A near tie in a router may send one token to another expert, so only the other models bound every token.
static bool agrees(const struct golden *golden, struct token_errors errors) {
    return errors.median <= TOLERANCE && (golden->counts.chooses_experts || errors.worst <= 2 * TOLERANCE);
}

static void check_agreement(const struct golden *golden) {
    const char *model = write_model(golden);
    const char *const paths[] = {"--ubatch-size=512", "--ubatch-size=1", "--isa=scalar"};
    for (size_t index = 0; index < sizeof paths / sizeof *paths; index++) {
        struct token_errors errors = measure(golden, model, paths[index]);
        if (!agrees(golden, errors))
            fail_msg("%s with %s: the median error is %.2e and the worst %.2e, where the tolerance is %.0e",
                     golden->name, paths[index], errors.median, errors.worst, TOLERANCE);
    }
}

static void every_architecture_agrees_with_llama_cpp(void **state) {
    (void)state;
    for_each_model(check_agreement);
}

// Adds `step` to the four bytes of a key's value, which follow the key and its type, and expects that to
// show.
static void check_that_a_change_shows(const struct golden *golden, const char *key, int step) {
    char *found = memmem(golden->header, golden->counts.header_bytes, key, strlen(key));
    assert_non_null(found);
    char *value = found + strlen(key) + sizeof(uint32_t);
    uint32_t right = 0;
    memcpy(&right, value, sizeof right);
    memcpy(value, &(uint32_t){right + step}, sizeof right);
    const char *model = write_model(golden);
    memcpy(value, &right, sizeof right);
    if (agrees(golden, measure(golden, model, "--kv=f16")))
        fail_msg("%s hides a wrong %s", golden->name, key);
}

static void check_sharpness(const struct golden *golden) {
    enum { DOUBLING = 1 << 23 };                         // of an f32
    bool has_kda = header_holds(golden, "kda.head_dim"); // and so no RoPE
    if (!has_kda) check_that_a_change_shows(golden, "rope.freq_base", DOUBLING);
    if (header_holds(golden, "kda.gate_lower_bound"))
        check_that_a_change_shows(golden, "kda.gate_lower_bound", DOUBLING);
    if (header_holds(golden, "indexer.top_k")) check_that_a_change_shows(golden, "indexer.top_k", 64);
    if (golden->counts.chooses_experts && !header_holds(golden, "hash_layer_count"))
        check_that_a_change_shows(golden, "expert_used_count", -1);
}

static void a_wrong_rope_base_or_a_dropped_expert_disagrees(void **state) {
    (void)state;
    for_each_model(check_sharpness);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_architecture_agrees_with_llama_cpp),
        cmocka_unit_test(a_wrong_rope_base_or_a_dropped_expert_disagrees),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
