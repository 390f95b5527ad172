// What stored records show: the speed for a piece of work, and the cells that can be compared.
#pragma once

#include "results/record/record.h"

struct speed_question {
    struct model_id model;
    const char *engine, *kv;
    enum phase phase;
    int depth, tokens, sequences;
    bool is_strict; // passes over what is in doubt
};

struct found_speed {
    struct estimate tok_s;       // unavailable where nothing is known; the rest is then zero
    const struct record *record; // and the nearest cell, of those that it rests on
    const struct cell *cell;
    enum doubt doubt;
};

// From the last of `records` that has it, at the best thread count. Between two measured depths the time of a
// token is interpolated; beyond them nothing is known.
struct found_speed evidence_find(struct records records, struct speed_question question);

// The cells, from any number of records, of one machine, model, engine and source.
struct series {
    const char *machine;
    enum vendor vendor;
    const struct contender *contender; // of its first record
    enum source source;
    const char *variant;      // what else sets it apart, such as its instruction set or an engine's flags
    const char *kv, *routing; // "" where they are the usual ones
    int batch;                // 0 for the usual one
    bool is_folded;
    struct text_list commands;
    struct cell_list cells; // a newer cell replaces an older one at its place
};

struct series_list {
    LIST_OF(const struct series *);
};

// The newest first. `predictions` count as newer than `records`, and the first of them as the newest.
struct series_list series_of(struct records records, struct records predictions);

enum series_trait { SAME_MACHINE, SAME_VENDOR, SAME_MODEL, SAME_WORKLOAD, SAME_ENGINE };

struct series_groups {
    LIST_OF(struct series_list);
};

struct series_groups series_group(struct series_list all, enum series_trait trait);

// For one sequence: the depth, and in prefill the prompt length, that most of the series have, and of those
// the shallowest. Its `threads` is 0.
struct cell_key series_common_key(struct series_list all, enum phase phase);

// The fastest cell at that phase, depth, number of sequences, prompt length and, unless it is 0, thread
// count.
const struct cell *series_cell(const struct series *series, struct cell_key key);

// ---- Trends within one record

// How speed grows with threads, for each set of two or more cells that differ in nothing else. No `summary`
// is set.
struct scalings scalings_find(struct cells cells);

// For each configuration whose decode was measured with several sequences.
struct capacities capacities_find(struct cells cells, double latency_target_ms);

// The cell that has the same cores and work as one with SMT, but one thread on each; NULL where there is
// none.
const struct cell *cell_without_smt(struct cell_list cells, const struct cell *with);
