// Single kernels, checked and timed: every operation and type, at real models' shapes.
#pragma once

#include "harness/cli/cli.h"
#include "kernels/kernels.h"
#include "results/kinds/cases.h"
#include "runtime/runtime.h"

// ---- Cases

struct kernel_shape {
    const char *name;
    int rows, columns; // of a matrix; in attention, the GQA group's size and the key size
    int tokens[3];     // the counts to time; 0 ends a shorter list
    int value_size;    // in attention; under MLA less than the key's
    bool scatters;     // adds weighted results to chosen rows, as an expert's last matrix does
};

struct kernel_case {
    const char *name; // OPERATION/TYPE/SHAPE/tTOKENS/hot or /dram
    const char *operation_name, *type_name;
    const struct kernel_operation *operation;
    const struct kernel_shape *shape;
    int type; // a tensor type, a KV type or a variant, as the operation has it
    int tokens;
    bool streams;    // each call reads another copy of the data, which no cache holds
    bool is_default; // in the gate
};

struct kernel_cases {
    LIST_OF(struct kernel_case);
};

struct kernel_cases kernel_cases_list(void);

// --cases chooses them by name, with the patterns of a shell. A pattern that matches no name is refused.
struct option_row cases_option(struct text_list *patterns);
bool case_matches(const char *name, struct text_list patterns);
bool patterns_check(struct text_list patterns, struct text_list names, struct error *error);

// ---- One case at a time

// What a case computed, cut down so that two builds can compare it.
struct output_row {
    LIST(double) numbers;
};

struct output_rows {
    LIST_OF(struct output_row);
};

// Adds evenly spaced values of a row, the first and the last among them.
void output_rows_add(struct output_rows *outputs, const float *values, int count);

// The median row's distance from the expected one, over that one's length. It is the median because one
// token's choice of experts may flip by rounding. NAN where the two differ in shape.
double output_rows_distance(struct output_rows outputs, struct output_rows expected);

// Holds every result of one call to the scalar reference; a wrong one is STATUS_FAILED. `distance` is the
// worst row's. Some rows are added to `outputs`, unless that is NULL.
bool kernel_check(const struct kernel_case *checked, const struct kernels *kernels, double *distance,
                  struct output_rows *outputs, struct error *error);

// Starts with the first three fields. Each thread has data of its own, in memory that serves case after case.
struct kernel_timer {
    const struct topology *topology;
    const struct placement *placement;
    int processes;      // that take turns on these cores, and so push each other's data out of the caches
    struct lane *lanes; // [threads]
    struct operator_work work; // of one call of the open case
};

bool kernel_timer_open(struct kernel_timer *timer, struct team *team, const struct kernel_case *timed,
                       const struct kernels *kernels, struct error *error);

// The time that a thread takes for a call, in the quickest slice of `seconds`.
double kernel_timer_sample(struct kernel_timer *timer, struct team *team, double seconds,
                           double slice_seconds);

void kernel_timer_free(struct kernel_timer *timer);

// ---- `moebench kernels`

struct kernel_survey {
    struct kernel_cases cases;
    LIST(const struct kernels *) tables;
    int threads, repetitions;
};

// Checks each case, times it and sets it against the machine's ceilings. A wrong kernel is a verdict, and no
// error.
bool kernel_survey_run(const struct kernel_survey *survey, struct record *record, struct error *error);
