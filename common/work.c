#include "common/work.h"

const char *const operator_names[OPERATOR_COUNT] = {"embedding", "projections", "attention", "router",
                                                    "experts",   "head",        "waiting"};
const char *const arithmetic_names[ARITHMETIC_COUNT] = {"int8", "bf16", "fp32", "int16"};

static void add_operator(struct operator_work *sum, const struct operator_work *part, double factor) {
    sum->bytes += factor * part->bytes;
    sum->seconds += factor * part->seconds;
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++)
        sum->operations[kind] += factor * part->operations[kind];
}

struct operator_work work_total(const struct work *work) {
    struct operator_work total = {0};
    for (int kind = 0; kind < OPERATOR_COUNT; kind++) add_operator(&total, &work->operators[kind], 1);
    return total;
}

void work_add(struct work *sum, const struct work *work, double factor) {
    for (int kind = 0; kind < OPERATOR_COUNT; kind++)
        add_operator(&sum->operators[kind], &work->operators[kind], factor);
    sum->routed_layers += factor * work->routed_layers;
    sum->distinct_experts += factor * work->distinct_experts;
}

double work_operations(struct operator_work work) {
    double operations = 0;
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++) operations += work.operations[kind];
    return operations;
}
