// What a forward pass reads and computes, and the fastest that a machine can do so. The engine counts the
// work, probes/ measures the ceilings, and analysis/ sets one against the other.
#pragma once

// PHASE_COUNT counts the two kinds of forward pass. A cell of requests mixes them.
enum phase { PHASE_PREFILL, PHASE_DECODE, PHASE_COUNT, PHASE_REQUESTS = PHASE_COUNT };

static const char *const phase_names[] = {"prefill", "decode", "requests"};
static const char *const pass_phase_names[PHASE_COUNT] = {"prefill", "decode"};

// llama-bench's tests and batch, which are the defaults of every command.
enum { DEFAULT_PROMPT_TOKENS = 512, DEFAULT_NEW_TOKENS = 128, DEFAULT_BATCH = 512 };

enum operator_kind {
    OPERATOR_EMBEDDING,
    OPERATOR_PROJECTIONS, // the matrices around attention, with their norms and RoPE
    OPERATOR_ATTENTION,   // scores and values over the KV cache
    OPERATOR_ROUTER,
    OPERATOR_EXPERTS, // routed and shared experts, and dense feed-forward layers
    OPERATOR_HEAD,
    OPERATOR_WAITING, // at barriers: time alone
    OPERATOR_COUNT,
};

// The number format that multiply-adds run in; each has its own peak.
enum arithmetic { ARITHMETIC_INT8, ARITHMETIC_BF16, ARITHMETIC_FP32, ARITHMETIC_INT16, ARITHMETIC_COUNT };

struct operator_work {
    double bytes;                        // of weights or KV cache, each counted once a pass
    double operations[ARITHMETIC_COUNT]; // a multiply-add is two
    double seconds;                      // mean over the threads; 0 in work that was computed, not run
};

struct work {
    struct operator_work operators[OPERATOR_COUNT];
    double routed_layers;    // one for each MoE layer of each pass
    double distinct_experts; // summed over the routed layers
};

extern const char *const operator_names[OPERATOR_COUNT];
extern const char *const arithmetic_names[ARITHMETIC_COUNT];

// The sum over all operators.
struct operator_work work_total(const struct work *work);

// sum += factor * work
void work_add(struct work *sum, const struct work *work, double factor);

// In every number format together.
double work_operations(struct operator_work work);

// Of a set of threads. A figure that could not be measured is 0.
struct ceilings {
    double read_gbs;               // from DRAM, at its best
    double working_set_gbs;        // re-reading as many bytes as a pass does, which caches may hold
    double gops[ARITHMETIC_COUNT]; // 0 where the CPU has no such instruction
    double lost_share;             // of these best figures, that other VMs of a shared host take on average
};
