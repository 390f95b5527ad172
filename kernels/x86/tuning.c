#include "kernels/x86/x86.h"

#include <math.h>

enum {
    LOOP_REPEATS = 40, // together long enough for a core to power up its wide units
    LOOP_ROUNDS = 1000,
    KERNEL_REPEATS = 5,
    MOST_ITEMS = MAX_MATMUL_TOKENS,
    ROWS = 2 * PANEL_ROWS,
    COLUMNS = 2 * CHUNK,
    HEAD_SIZE = ROWS * 2,
    POSITIONS = 2 * ATTENTION_BLOCK,
};

// 17 and 33 are the counts that fill tiles worst.
static const int item_counts[] = {MOST_ITEMS, 33, 17, 12, 8, 6, 4, 2};

// The share of the baseline's time that a candidate must stay under. The margin is for what one core in a
// brief measurement cannot see: a lower clock under sustained load, and a sibling thread.
static const double CLEAR_WIN = 0.85;

// Far above the rounding of bf16, and far below a wrong sum.
static const double MOST_DIFFERENCE = 0.05;

// Never touched, and so never paged in, unless a kernel is tuned.
static _Alignas(CACHE_LINE) struct {
    uint8_t stored[POSITIONS * HEAD_SIZE * 4]; // weights, or the cache
    float input[MOST_ITEMS + COLUMNS];         // each item starts one value later
    _Alignas(CACHE_LINE) float scratch[2][MOST_ITEMS * COLUMNS];
    float results[2][MOST_ITEMS * HEAD_SIZE];
} test_data;

double time_stamp_ticks(void) {
    __builtin_ia32_lfence();
    return (double)__builtin_ia32_rdtsc();
}

double best_loop_rate(arithmetic_loop *loop) {
    double best = 0;
    for (int repeat = 0; repeat < LOOP_REPEATS; repeat++) {
        double start = time_stamp_ticks(), operations = loop(LOOP_ROUNDS);
        best = fmax(best, operations / (time_stamp_ticks() - start));
    }
    return best;
}

// These bytes make ordinary numbers, whether read as codes or as scales of any kind.
static void fill_test_data(void) {
    if (test_data.stored[0]) return;
    for (size_t at = 0; at < sizeof test_data.stored; at++)
        test_data.stored[at] = 0x38 | (random_at(1, at) & 0x83);
    for (int at = 0; at < COUNT_OF(test_data.input); at++)
        test_data.input[at] = (float)random_fraction(random_at(2, at)) - 0.5F;
}

// Runs side 0 or 1 into its results, and gives the ticks that it took. `kind` is a tensor's or a cache's
// type.
typedef double timed_run(const struct kernels *kernels, int side, int kind, int items, bool is_first,
                         tick_source *ticks);

static double time_matmul(const struct kernels *kernels, int side, int type, int tokens, bool is_first,
                          tick_source *ticks) {
    size_t bytes = chunk_bytes(type_traits[type]);
    struct activations activations = {(uint8_t *)test_data.scratch[side], MOST_ITEMS * bytes};
    for (int token = 0; is_first && token < tokens; token++)
        kernels->quantise[type](
            type, test_data.input + token, COLUMNS,
            (struct activations){activations.chunks + token * bytes, activations.chunk_stride});
    struct matmul job = {.type = type,
                         .panels = test_data.stored,
                         .rows = ROWS,
                         .columns = COLUMNS,
                         .tokens = tokens,
                         .activations = activations,
                         .destination = {.values = test_data.results[side], .stride = ROWS, .scale = 1}};
    double start = ticks();
    kernels->matmul[type](&job);
    return ticks() - start;
}

// Beginning and finishing are left out, as they are nothing beside a long context.
static double time_attention(const struct kernels *kernels, int side, int kv, int rows, bool is_first,
                             tick_source *ticks) {
    float *scratch = test_data.scratch[side], *outputs[MOST_ITEMS];
    const float *queries[MOST_ITEMS];
    int part = MOST_ITEMS * HEAD_SIZE;
    struct attention attention = {.rows = rows,
                                  .queries = scratch,
                                  .outputs = scratch + part,
                                  .keys = scratch + 2 * part,
                                  .values = scratch + 3 * part};
    attention_describe_cache(&attention, kv, HEAD_SIZE, HEAD_SIZE, false);
    for (int row = 0; row < rows; row++) {
        queries[row] = test_data.input + row;
        outputs[row] = test_data.results[side] + row * HEAD_SIZE;
        attention.positions[row] = POSITIONS;
    }
    kernels->attention_begin(&attention, queries, kv == KV_F16 ? 0.5F : 0.005F); // scores of about 1
    double start = ticks();
    kernels->attention_update(&attention, test_data.stored, 0, POSITIONS);
    double taken = ticks() - start;
    if (is_first) kernels->attention_finish(&attention, outputs);
    return taken;
}

static bool results_agree(int count) {
    double differences = 0, squares = 0;
    for (int at = 0; at < count; at++) {
        double expected = test_data.results[1][at], difference = test_data.results[0][at] - expected;
        differences += difference * difference;
        squares += expected * expected;
    }
    return differences <= MOST_DIFFERENCE * MOST_DIFFERENCE * squares; // false for NaN
}

// The two take turns, so that both meet the same noise, and the best time of each counts.
static int least_items(const struct kernels *const sides[2], timed_run *run, int kind, int results_per_item,
                       tick_source *ticks) {
    fill_test_data();
    int least = NEVER;
    for (int index = 0; index < COUNT_OF(item_counts); index++) {
        double best[2] = {INFINITY, INFINITY};
        for (int repeat = 0; repeat < KERNEL_REPEATS; repeat++)
            for (int side = 0; side < 2; side++)
                best[side] = fmin(best[side],
                                  run(sides[side], side, kind, item_counts[index], !index && !repeat, ticks));
        if (index == 0 && !results_agree(MOST_ITEMS * results_per_item)) break;
        if (best[0] > CLEAR_WIN * best[1]) break;
        least = item_counts[index];
    }
    return least;
}

int tune_matmul(const struct kernels *candidate, const struct kernels *baseline, enum tensor_type type,
                tick_source *ticks) {
    return least_items((const struct kernels *[]){candidate, baseline}, time_matmul, type, ROWS, ticks);
}

int tune_attention(const struct kernels *candidate, const struct kernels *baseline, enum kv_type kv,
                   tick_source *ticks) {
    return least_items((const struct kernels *[]){candidate, baseline}, time_attention, kv, HEAD_SIZE, ticks);
}
