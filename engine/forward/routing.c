#include "engine/forward/forward.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/memory.h"

enum { MAX_SKEW = 8 };

struct routing {
    int experts, used, dense_layers;
    uint64_t seed;
    double *weights; // [experts], by rank; NULL for a trace
    double *tails;   // [experts]: the weight of all later ranks
    int32_t *ranked; // [layers][experts]: each layer has its own favourites
    struct routing_trace trace;
};

static void rank_experts(struct routing *routing, int layers, double skew) {
    int experts = routing->experts;
    routing->weights = allocate(experts, sizeof *routing->weights);
    for (int rank = 0; rank < experts; rank++) routing->weights[rank] = pow(rank + 1, -skew);
    routing->tails = allocate(experts, sizeof *routing->tails);
    for (int rank = experts - 1; rank > 0; rank--)
        routing->tails[rank - 1] = routing->tails[rank] + routing->weights[rank];
    routing->ranked = allocate((size_t)layers * experts, sizeof *routing->ranked);
    for (int layer = 0; layer < layers; layer++)
        for (int32_t rank = 0, *ranked = routing->ranked + layer * experts; rank < experts; rank++) {
            uint64_t other = random_at(~routing->seed, (uint64_t)layer * experts + rank) % (rank + 1);
            ranked[rank] = ranked[other];
            ranked[other] = rank;
        }
}

static bool configure(struct routing *routing, const char *kind, const struct hparams *hparams,
                      struct error *error) {
    if (strncmp(kind, "trace:", 6) == 0) {
        const struct routing_trace *trace = &routing->trace;
        if (!routing_trace_load(kind + 6, &routing->trace, error)) return false;
        return (trace->experts == hparams->experts && trace->experts_used == hparams->experts_used) ||
               FAIL(error, STATUS_BAD_INPUT, "%s: a trace of %d of %d experts, but the model uses %d of %d",
                    kind + 6, trace->experts_used, trace->experts, hparams->experts_used, hparams->experts);
    }
    double skew = 0;
    if (strncmp(kind, "zipf:", 5) == 0) {
        char *end;
        skew = strtod(kind + 5, &end);
        if (end == kind + 5 || *end || !(skew >= 0 && skew <= MAX_SKEW))
            return FAIL(error, STATUS_BAD_INPUT, "--routing %s: the exponent must be a number from 0 to %d",
                        kind, MAX_SKEW);
    } else if (strcmp(kind, "uniform") != 0) {
        return FAIL(error, STATUS_BAD_INPUT, "--routing %s: use model, uniform, zipf:S or trace:FILE", kind);
    }
    rank_experts(routing, hparams->layers, skew);
    return true;
}

bool routing_open(const char *kind, const struct hparams *hparams, uint64_t seed, struct routing **routing,
                  struct error *error) {
    *routing = NULL;
    if (strcmp(kind, "model") == 0) return true;
    struct routing *opened = allocate(1, sizeof *opened);
    *opened = (struct routing){.experts = hparams->experts,
                               .used = hparams->experts_used,
                               .dense_layers = hparams->dense_layers,
                               .seed = seed};
    if (configure(opened, kind, hparams, error))
        *routing = opened;
    else
        routing_close(opened);
    return *routing;
}

void routing_close(struct routing *routing) {
    if (!routing) return;
    routing_trace_free(&routing->trace);
    free(routing->weights);
    free(routing->tails);
    free(routing->ranked);
    free(routing);
}

// The first rank whose tail is at most `target`.
static int rank_at(const struct routing *routing, double target) {
    int low = 0, high = routing->experts - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (routing->tails[middle] <= target)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

// Draws without replacement. `ranks` stays sorted, last rank first, so a draw from the weight that is left
// can step over the ranks already taken.
static void draw_ranks(const struct routing *routing, uint64_t stream, int32_t *ranks) {
    double left = routing->tails[0] + routing->weights[0];
    for (int count = 0; count < routing->used; count++) {
        double target = random_fraction(random_at(stream, count)) * left;
        for (int taken = 0; taken < count && routing->tails[ranks[taken]] <= target; taken++)
            target += routing->weights[ranks[taken]];
        int rank = rank_at(routing, target), place = count;
        for (int taken = 0; taken < count; taken++) // rounding may land on one that is taken
            if (ranks[taken] == rank) rank = (rank + 1) % routing->experts, taken = -1;
        for (; place > 0 && ranks[place - 1] < rank; place--) ranks[place] = ranks[place - 1];
        ranks[place] = rank;
        left -= routing->weights[rank];
    }
}

void routing_choose(const struct routing *routing, int layer, uint64_t token, int32_t *experts) {
    if (!routing->weights) { // a trace repeats, over tokens and over layers
        const struct routing_trace *trace = &routing->trace;
        size_t row =
            (size_t)((layer - routing->dense_layers) % trace->layers) * trace->tokens + token % trace->tokens;
        memcpy(experts, trace->choices + row * routing->used, routing->used * sizeof *experts);
        return;
    }
    draw_ranks(routing, random_at(random_at(routing->seed, layer), token), experts);
    for (int choice = 0; choice < routing->used; choice++)
        experts[choice] = routing->ranked[layer * routing->experts + experts[choice]];
}
