// What the two files of the command `claims` share.
#pragma once

#include "analysis/claims/claims.h"

struct reproduce_options {
    const char *program;            // a llama-bench; NULL runs our own engine
    const char *engine_flags;       // for it, or NULL
    const char *url;                // of a server to ask in place of either, or NULL
    const char *memory;             // the most to use, as `run` takes it, or NULL
    int repetitions;                // 0 is `run`'s default
    struct machine_config declared; // `channels` and `mts` of this machine by the user's word, or 0
};

// Runs the record's claims of speed on this machine. The whole built-in set would take days, so unless they
// `were_chosen`, only those about this CPU are run. Fails where none could be; the record says why.
bool claims_reproduce(const struct reproduce_options *options, bool were_chosen, struct claim_lookup *lookup,
                      struct record *record, struct error *error);
