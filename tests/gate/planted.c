// Linked around kernels_select into a copy of the binary, to plant the fault that $PLANTED names in one
// kernel. `make gate-trials` has the gate find each. The product itself has no fault code.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/kernels.h"
#include "runtime/runtime.h"

static const double SLOWDOWN = 0.03;
enum { FEW_TOKENS = 4, FEW_QUERIES = 16, CLOCK_TRIALS = 1000 };

static struct kernels sound, planted;
static double clock_cost;

// Reading the clock and leaving the loop cost about four reads, which is 2% of the shortest call. They are
// part of the slowdown, and not added to it.
static void linger(double start) {
    double now = clock_seconds(), end = now + SLOWDOWN * (now - start) - 4 * clock_cost;
    while (now < end) now = clock_seconds();
}

static void multiply_slowly(const struct matmul *job) {
    double start = clock_seconds();
    sound.matmul[job->type](job);
    linger(start);
}

static void slow_for_few(const struct matmul *job) {
    (job->tokens <= FEW_TOKENS ? multiply_slowly : sound.matmul[job->type])(job);
}

static void slow_for_many(const struct matmul *job) {
    (job->tokens > FEW_TOKENS ? multiply_slowly : sound.matmul[job->type])(job);
}

static void slow_attention(struct attention *attention, const uint8_t *rows, int position, int count) {
    bool is_slow = attention->kv == KV_Q8_0 && attention->rows <= FEW_QUERIES;
    double start = is_slow ? clock_seconds() : 0;
    sound.attention_update(attention, rows, position, count);
    if (is_slow) linger(start);
}

static void crash(const struct matmul *job) {
    (void)job;
    raise(SIGSEGV);
}

static void hang(const struct matmul *job) {
    (void)job;
    for (;;) pause();
}

static void lose_last_row(const struct matmul *job) {
    struct matmul changed = *job;
    changed.rows--;
    sound.matmul[job->type](&changed);
}

static const struct {
    const char *name;
    enum tensor_type type;
    void (*multiply)(const struct matmul *job);
} faults[] = {
    {"q4_k-batch", TYPE_Q4_K, slow_for_many},
    {"q6_k-token", TYPE_Q6_K, slow_for_few},
    {"q8_0-batch", TYPE_Q8_0, slow_for_many},
    {"mxfp4-token", TYPE_MXFP4, slow_for_few},
    {"crash", TYPE_Q4_0, crash},
    {"hang", TYPE_Q4_0, hang},
    {"wrong", TYPE_Q4_0, lose_last_row},
};

const struct kernels *__real_kernels_select(const char *isa, struct error *error);
const struct kernels *__wrap_kernels_select(const char *isa, struct error *error);

const struct kernels *__wrap_kernels_select(const char *isa, struct error *error) {
    const struct kernels *selected = __real_kernels_select(isa, error);
    const char *fault = getenv("PLANTED");
    if (!selected || !fault || !strcmp(selected->isa, "scalar")) return selected;
    clock_cost = 1;
    for (int trial = 0; trial < CLOCK_TRIALS; trial++) {
        double start = clock_seconds(), cost = clock_seconds() - start;
        clock_cost = MIN(clock_cost, cost);
    }
    planted = sound = *selected;
    for (int index = 0; index < COUNT_OF(faults); index++)
        if (!strcmp(fault, faults[index].name)) planted.matmul[faults[index].type] = faults[index].multiply;
    if (!strcmp(fault, "q8_0-attention")) planted.attention_update = slow_attention;
    return &planted;
}
