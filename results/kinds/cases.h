// The body of a record of `kernels`, `gate` or `compare`: named cases, each with its times and a verdict.
#pragma once

#include "results/kinds/evidence.h"

enum { BASE, HEAD, SIDE_COUNT }; // the build or record compared with, and the one under test

// In the order of a report. A record's verdict is its first case's, where that is down to CASE_FASTER.
enum case_verdict {
    CASE_FAILED,
    CASE_SLOWER,
    CASE_INCONCLUSIVE,
    CASE_FASTER,
    CASE_BASE_ONLY,
    CASE_HEAD_ONLY,
    CASE_SKIPPED,
    CASE_SAME,
    CASE_OK, // a kernel that agrees with the scalar reference
    CASE_VERDICT_COUNT,
};

// What a time is for: a kernel's call, or a whole model's token.
enum time_unit { PER_CALL, PER_TOKEN, TIME_UNIT_COUNT };

// Where a kernel's data comes from.
enum kernel_data { FROM_CACHE, FROM_DRAM, KERNEL_DATA_COUNT };

enum kernel_limit { LIMIT_NONE, LIMIT_MEMORY, LIMIT_CACHE, LIMIT_COMPUTE, KERNEL_LIMIT_COUNT };

extern const char *const side_names[SIDE_COUNT], *const case_verdict_names[CASE_VERDICT_COUNT];
extern const char *const time_unit_names[TIME_UNIT_COUNT], *const kernel_data_names[KERNEL_DATA_COUNT];
extern const char *const kernel_limit_names[KERNEL_LIMIT_COUNT];

// Start it as BLANK(case_result).
struct case_result {
    const char *name;
    enum case_verdict verdict;
    const char *reason; // where a fault left it without a time

    // Of `kernels`.
    const char *operation, *type, *shape, *isa;
    int tokens;
    enum kernel_data from;
    struct estimate seconds;
    struct operator_work work; // of one call
    double distance;           // from the scalar reference
    double gbs, gops, ceiling_share;
    enum kernel_limit ceiling;

    // Of `gate` and `compare`.
    enum objection objection; // to either side's time
    enum time_unit per;
    struct estimate side_seconds[SIDE_COUNT], time_ratio;
    double detectable_percent;
    int rounds, pairs;
    struct culprit { // the operator that adds the most time to a slower model, or NULL
        enum operator_kind name;
        double added_percent;
    } * culprit;
};

struct side_facts {
    // Of a gate's program.
    const char *program, *warning;
    struct build build;
    struct engine_facts engine;

    // Of a compared record.
    enum record_kind kind;
    const char *started, *label, *revision;
    bool is_virtual, is_unfinished, had_other_load;
};

struct cases {
    LIST(struct case_result) results;
    enum case_verdict verdict;
    const char *summary;
    struct case_workload {
        int threads, layers;
        const char *model;
        struct text_list isas;
    } workload;

    // Of `kernels`.
    struct text_list variants, warnings;
    struct kernel_ceilings {
        enum source source;
        struct ceilings of; // `working_set_gbs` is for the data of a hot case
    } ceiling;

    // Of `gate` and `compare`.
    struct side_facts sides[SIDE_COUNT];
    double margin_percent, resolution_percent, model_resolution_percent, run_noise_percent;
    double budget_seconds, seconds;
    int seed, rounds;
    struct text_list differences;
};

int cases_count(const struct cases *cases, enum case_verdict verdict);

extern const struct schema case_result_schema;
