// What the files of analysis/claims share.
#pragma once

#include "analysis/claims/claims.h"

// With its defaults filled in. Returns whether the engine is one that is modelled; llama.cpp stands in if
// not.
bool claim_query(const struct claim *claim, enum phase phase, const struct hardware *hardware,
                 struct query *query);

// Bytes of the claim's KV cache over those of the query's, which knows f16 and q8_0 alone.
double claim_kv_scale(const struct claim *claim);

struct interval interval_of(double median, double low, double high, enum source source);

struct least_work least_work_of(const struct interpretation *taken);
struct speed_limits speed_limits_of(const struct interpretation *taken);
struct judged_topic speed_judge(const struct claim *claim, struct claim_lookup *lookup, enum phase phase);

enum unit_family { IN_NUMBERS, IN_BYTES, IN_BANDWIDTH, IN_OPERATIONS, IN_SPEED, UNIT_FAMILY_COUNT };

// The side on which a figure is a limit of physics or arithmetic, rather than something that varies.
enum hard_side { HARD_NEVER, HARD_ABOVE, HARD_BELOW };

enum quantity_need { NEEDS_CPU = 1, NEEDS_MODEL = 2, IS_MODELLED = 4, OF_PREFILL = 8, PER_DOLLAR = 16 };

struct quantity_traits {
    enum unit_family family;
    enum hard_side hard_side;
    unsigned needs;
};

extern const char *const stated_quantity_names[STATED_COUNT];
extern const struct quantity_traits quantity_traits[STATED_COUNT];

bool quantity_work_out(const struct claim *claim, struct claim_lookup *lookup, struct worked_quantity *worked,
                       struct error *error);

bool statement_settle(struct claim *claim, struct error *error);
struct judged_topic statement_judge(const struct claim *claim, struct claim_lookup *lookup);
