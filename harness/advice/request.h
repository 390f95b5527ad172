// What the user asks of `advise` or `cost`, and the options that the two share.
#pragma once

#include "harness/options.h"
#include "kernels/formats/formats.h"
#include "results/hardware.h"
#include "results/prediction.h"
#include "results/ranking.h"

struct advice_request {
    const char *model;
    enum engine_kind engine;
    enum kv_type kv;
    struct job job;
    int depth, parallel; // 0 sequences lets each machine take the number that suits a job
    struct targets targets;
    struct terms terms;

    struct text_list cpus, record_paths;
    const char *quotes, *catalogue;
    struct fit_out fit_out;
    double price, hourly, watts, tok_s[PHASE_COUNT]; // of the one machine named; NAN where not given
    uint64_t memory_bytes;

    enum { ANSWER_TABLE, ANSWER_MARKDOWN, ANSWER_CSV } format;
    bool json;
};

struct advice_request advice_request_default(void);

// Parses `usage`'s own rows and the shared ones. The operands are the record paths.
bool advice_request_parse(int argc, char **argv, struct usage usage, struct advice_request *request,
                          struct error *error);

// Prints a record of `advise` or `cost` in the format asked for.
void advice_request_answer(const struct advice_request *request, const json_t *record);

struct option_row deployed_engine_option(enum engine_kind *engine); // --engine

// double: above 0 unless the row's `least` is 0. Takes "$", and k and M as a thousand and a million.
option_parser parse_amount;
