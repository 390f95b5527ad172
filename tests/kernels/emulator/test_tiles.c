// The AMX emulator itself, and what only an emulator can show about the choice of tiles.
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "kernels/x86/x86.h"
#include "tests/kernels/emulator/tiles.h"
#include "tests/kernels/harness.h"

// Tile 0 is 1 row of 2 words, 1 is 1 of 2, and 2 is 2 of 2.
static const uint8_t small[64] = {[0] = 1, [16] = 8, [18] = 8, [20] = 8, [48] = 1, [49] = 1, [50] = 2};

static void multiply_small(void (*product)(int, int, int), const void *left, const void *right, void *sums) {
    emulated_ldtilecfg(small);
    emulated_tileloadd(0, sums, 8);
    emulated_tileloadd(1, left, 8);
    emulated_tileloadd(2, right, 8);
    product(0, 1, 2);
    emulated_tilestored(0, sums, 8);
}

static void products_match_sums_worked_by_hand(void **state) {
    (void)state;
    const int8_t left[] = {1, 2, 3, 4, -1, 0, 0, -128},
                 right[] = {1, 1, 1, 1, -1, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, -128};
    int32_t sums[] = {100, 0, 7};
    multiply_small(emulated_tdpbssd, left, right, sums);
    assert_memory_equal(sums, ((int32_t[]){105, -1 + 16384, 7}), sizeof sums);
    multiply_small(emulated_tdpbsud, left, right, sums);
    assert_memory_equal(sums, ((int32_t[]){110, 16383 + 255 - 16384, 7}), sizeof sums);

    enum { ONE = 0x3f80, TWO = 0x4000, THREE = 0x4040, HUGE_BF16 = 0x7e80, SUBNORMAL = 0x0040 };
    float floats[] = {0.5F, 0};
    multiply_small(emulated_tdpbf16ps, (uint16_t[]){ONE, TWO, THREE, SUBNORMAL},
                   (uint16_t[]){ONE, THREE, 0, 0, TWO, 0, 0, HUGE_BF16}, floats);
    assert_memory_equal(floats, ((float[]){13.5F, 0}), sizeof floats);
}

enum misuse { NONE, RELEASED, UNPERMITTED, SAME_TILE };

// The signal that ends a product under the small configuration with one byte changed, or 0.
static int fault_of(int byte, uint8_t value, enum misuse misuse) {
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGILL, SIG_DFL);
        signal(SIGSEGV, SIG_DFL);
        close(STDERR_FILENO);
        uint8_t configuration[64];
        memcpy(configuration, small, sizeof small);
        configuration[byte] = value;
        emulated_ldtilecfg(configuration);
        if (misuse == RELEASED) emulated_tilerelease();
        if (misuse == UNPERMITTED) emulated_tiles_permitted = false;
        emulated_tdpbssd(0, misuse == SAME_TILE ? 0 : 1, 2);
        _exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static void the_emulator_faults_where_hardware_does(void **state) {
    (void)state;
    static const int refused[][2] = {{0, 2},  {2, 1},   {32, 4}, {56, 1}, {16, 68},
                                     {17, 1}, {48, 17}, {22, 4}, {51, 1}};
    static const int mismatched[][2] = {{0, 0}, {48, 2}, {16, 4}, {50, 1}, {18, 9}};
    assert_int_equal(fault_of(0, 1, NONE), 0);
    for (int index = 0; index < COUNT_OF(refused); index++)
        assert_int_equal(fault_of(refused[index][0], refused[index][1], NONE), SIGSEGV);
    for (int index = 0; index < COUNT_OF(mismatched); index++)
        assert_int_equal(fault_of(mismatched[index][0], mismatched[index][1], NONE), SIGILL);
    for (int misuse = RELEASED; misuse <= SAME_TILE; misuse++)
        assert_int_equal(fault_of(0, 1, misuse), SIGILL);
}

static void the_ceilings_are_the_tiles_and_count_their_work(void **state) {
    (void)state;
    struct peaks peaks = peaks_fastest();
    assert_true(peaks.has_tiles);
    assert_true(peaks.arithmetic[ARITHMETIC_INT8](8) == 8 * 2 * 16 * 16 * 64);
    assert_true(peaks.arithmetic[ARITHMETIC_BF16](8) == 8 * 2 * 16 * 16 * 32);
    assert_string_equal(peaks_of_vectors().isa, "avx512");
}

static int vector_calls;

static void count_call(const struct matmul *job) {
    (void)job;
    vector_calls++;
}

static void tiles_take_over_at_the_chosen_count(void **state) {
    (void)state;
    struct kernels kernels = *kernels_select("avx512:dot=fp32", &(struct error){0});
    kernels.matmul[TYPE_Q4_K] = kernels.matmul[TYPE_Q6_K] = count_call;
    struct isa_choices choices = {0};
    list_tile_choices(&choices);
    assert_true(choices_parse(&choices, "amx", ":all=never:q4_k=7", &(struct error){0}));
    settle_tile_choices(&kernels, choices.of);
    assert_int_equal(kernels.bf16_arithmetic, ARITHMETIC_FP32);
    static const int cases[][3] = {{TYPE_Q4_K, 6, 1}, {TYPE_Q4_K, 7, 0}, {TYPE_Q6_K, MAX_MATMUL_TOKENS, 1}};
    for (int index = 0; index < COUNT_OF(cases); index++) {
        vector_calls = 0;
        struct matmul job = {.type = cases[index][0], .columns = CHUNK, .tokens = cases[index][1]};
        kernels.matmul[job.type](&job); // of no rows
        assert_int_equal(vector_calls, cases[index][2]);
    }
}

// Tuning is given a clock that these kernels move.
static double now;
static float candidate_result;

static double fake_ticks(void) { return now; }

static void take(const struct matmul *job, double ticks, float result) {
    now += ticks;
    for (int at = 0; at < job->tokens * job->rows; at++) job->destination.values[at] = result;
}

static void baseline(const struct matmul *job) { take(job, 10 * job->tokens, 1); }
static void costly_start(const struct matmul *job) { take(job, 70 + job->tokens, candidate_result); }
static void small_win(const struct matmul *job) { take(job, 9 * job->tokens, 1); }
static void loses_at_17(const struct matmul *job) { take(job, job->tokens == 17 ? 200 : 1, 1); }

static int threshold_of(void (*matmul)(const struct matmul *job), float result) {
    struct kernels sides[] = {*reference(), *reference()};
    sides[0].matmul[TYPE_Q4_K] = matmul;
    sides[1].matmul[TYPE_Q4_K] = baseline;
    candidate_result = result;
    return tune_matmul(&sides[0], &sides[1], TYPE_Q4_K, fake_ticks);
}

static void a_candidate_must_be_right_and_clearly_faster(void **state) {
    (void)state;
    assert_int_equal(threshold_of(costly_start, 1), 12);
    assert_int_equal(threshold_of(loses_at_17, 1), 33);
    assert_int_equal(threshold_of(small_win, 1), NEVER);
    assert_int_equal(threshold_of(costly_start, 1.1F), NEVER);
    assert_int_equal(threshold_of(costly_start, NAN), NEVER);
}

// Each run reads the clock twice. The first run takes no time, so the candidate wins at one count alone.
static int reads;

static double favouring_ticks(void) { return now += reads++ != 1; }

// Otherwise tuning's check of results would turn tiles off for good, in silence.
static void the_real_tiles_pass_the_tuning_check(void **state) {
    (void)state;
    struct kernels vectors = *kernels_select("avx512:dot=fp32", &(struct error){0}), tiles = vectors;
    install_avx512bf16(&tiles);
    install_amx_matmuls(&tiles);
    install_amx_attention(&tiles);
    for (int type = TYPE_BF16; type < TYPE_COUNT; type++, reads = 0)
        assert_int_not_equal(tune_matmul(&tiles, &vectors, type, favouring_ticks), NEVER);
    for (int kv = 0; kv < KV_TYPE_COUNT; kv++, reads = 0)
        assert_int_not_equal(tune_attention(&tiles, &vectors, kv, favouring_ticks), NEVER);
}

static void the_emulated_binary_reports_no_speed(void **state) {
    (void)state;
    static const char *const commands[] = {"run", "probe", "kernels", "gate", "generate", "claims"};
    for (int index = 0; index < COUNT_OF(commands); index++)
        assert_refused(MOEBENCH(commands[index]), 3, "emulates its instructions");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_match_sums_worked_by_hand),
        cmocka_unit_test(the_emulator_faults_where_hardware_does),
        cmocka_unit_test(the_ceilings_are_the_tiles_and_count_their_work),
        cmocka_unit_test(tiles_take_over_at_the_chosen_count),
        cmocka_unit_test(a_candidate_must_be_right_and_clearly_faster),
        cmocka_unit_test(the_real_tiles_pass_the_tuning_check),
        cmocka_unit_test(the_emulated_binary_reports_no_speed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
