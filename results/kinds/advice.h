// The body of the records of `advise` and `cost`. docs/advise.md describes the fields.
#pragma once

#include "results/kinds/evidence.h"

static const double HOURS_A_YEAR = 8760, GIB = 1 << 30;

// ---- The question

// `requests` alike. The first `prefix` of each one's `input` tokens are shared, and computed once. Where the
// user has no job there are no requests, and `prefix` is the depth.
struct batch_job {
    double requests;
    int input, output, prefix;
};

// 0 is no target.
struct targets {
    double min_decode;      // tok/s of one sequence
    double max_first_token; // seconds
    double max_hours;       // of the job
    double budget;          // the purchase price; or the rent for the job, or without one for the lifetime
};

// What a cost rests on besides the machine. results/data/prices.json has the defaults.
enum assumed {
    ASSUMED_ELECTRICITY,
    ASSUMED_LIFETIME,
    ASSUMED_UTILISATION,
    ASSUMED_IDLE_POWER,
    ASSUMED_MEMORY_PRICE,
    ASSUMED_PLATFORM_PRICE,
    ASSUMED_MEMORY_WATTS,
    ASSUMED_PLATFORM_WATTS,
    ASSUMED_COUNT,
};

struct assumptions {
    struct assumption {
        double value;
        const char *title, *unit, *dated, *origin;
    } of[ASSUMED_COUNT];
};

// ---- Candidates

enum basis { BASIS_BUY, BASIS_RENT, BASIS_COUNT };

// The best first.
enum standing {
    STANDING_MEETS,     // the targets, over its whole range
    STANDING_LIKELY,    // at its best estimate, but not at the bad end of its range
    STANDING_UNPRICED,  // fast enough, at a cost that is not known
    STANDING_MISSES,    // a target or the budget
    STANDING_TOO_SMALL, // in memory
    STANDING_UNKNOWN,   // in speed or memory
    STANDING_COUNT,
};

// What set a standing.
enum shortfall {
    SHORTFALL_NONE,
    LACKS_MEMORY,
    UNKNOWN_PREFILL,
    UNKNOWN_DECODE,
    UNKNOWN_MEMORY,
    UNKNOWN_PRICE,
    UNKNOWN_POWER,
    SLOW_DECODE,
    SLOW_FIRST_TOKEN,
    SLOW_JOB,
    OVER_BUDGET,
    OVER_BUDGET_IN_RENT, // for the whole lifetime
    SHORTFALL_COUNT,
};

struct speed {
    struct estimate tok_s;               // over all sequences
    const char *caution, *extrapolation; // of a measurement, and of a prediction
    int threads;
    bool folded;
    const char *command; // that repeats it

    // Of a measurement. They are not written: `caution` words them.
    const struct contender *contender;
    enum objection doubt;
    int most_threads, cores; // that were tried, and that the machine has; 0 where they are not known
    bool ran_slower_isa, had_other_load;
};

// One machine's speed, memory and cost for one model on one engine. Start it as BLANK(candidate).
struct candidate {
    const char *name, *model, *engine, *dated;
    enum basis basis;
    const char *family;      // the same for the variants of one CPU that we offer ourselves, else ""
    struct machine *machine; // NULL where nothing can be predicted for it
    int sockets, parallel;
    double memory_gib, needed_bytes;
    struct maybe fits_in_memory;
    struct figure price, hourly, watts[PHASE_COUNT];
    struct speed speeds[PHASE_COUNT], headroom[PHASE_COUNT]; // on its engine, and on ours

    struct figure dollars_per_hour;
    struct estimate decode_tok_s_per_sequence, first_token_seconds;
    struct estimate dollars_per_million[PHASE_COUNT], joules_per_million[PHASE_COUNT];
    struct estimate dollars_per_million_tokens, job_hours, job_dollars, job_kwh;

    enum standing standing;
    const char *reason;
    int rank; // within its basis; 0 where it is not ranked
    bool shortlisted;

    // Of an entry of `models`.
    struct maybe is_moe;
    double parameters, active_parameters;

    // Not written. `reason` words the first two.
    enum shortfall shortfall;
    bool is_shortfall_sure; // over its whole range
    bool lacks_memory_price;
    const struct offer *offer;
};

struct candidates {
    LIST_OF(struct candidate);
};

static inline bool candidate_is_ranked(const struct candidate *candidate) {
    return candidate->standing <= STANDING_LIKELY;
}

// ---- The answer

// The shortlist names the cheapest candidate and all whose range of cost overlaps its range. The winner is ""
// unless that is one, which is sure to meet the targets.
struct recommendation {
    enum basis basis;
    const char *winner;
    struct text_list shortlist;
};

enum reference_class { REFERENCE_GPU_OR_MAC, REFERENCE_CPU };

// Somebody else's figure, which is shown beside the advice and never ranked.
struct reference {
    struct row_origin origin;
    enum reference_class class;
    const char *machine, *model, *variant, *engine, *conditions, *url;
    double prefill_tok_s, decode_tok_s, price;
    enum source source;
    struct maybe is_other_model;
};

struct references {
    LIST_OF(struct reference);
};

struct advice {
    struct batch_job job;
    int parallel; // 0 lets each machine take the number of sequences that suits the job
    const char *kv;
    struct targets targets;
    struct assumptions assumptions;
    struct candidates candidates; // those to buy, then those to rent, each in the order of its ranking
    struct set_asides set_aside;

    // Of `advise` alone.
    struct advised_model {
        const char *name;
        double weight_bytes;
        int trained_context;
        const char *rough; // as in model_facts
    } model;
    const char *engine;
    LIST(struct recommendation) recommendations;
    struct text_list shortened_models;
    struct references references;
    struct candidates models;  // large and small ones on one machine
    struct records comparison; // predicted and published sweeps of a few machines
};

extern const char *const assumed_names[ASSUMED_COUNT]; // of their options too
extern const char *const basis_names[BASIS_COUNT];
extern const struct schema assumptions_schema, speed_schema, candidate_schema, reference_schema,
    advice_schema;
