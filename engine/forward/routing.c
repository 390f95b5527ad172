#include "engine/forward/forward.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/memory.h"

enum { MAX_SKEW = 8 };

struct routing {
    const struct hparams *hparams;
    int experts, used;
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
    *opened = (struct routing){
        .experts = hparams->experts, .used = hparams->experts_used, .hparams = hparams, .seed = seed};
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
        size_t row = (size_t)(routed_layers_before(routing->hparams, layer) % trace->layers) * trace->tokens +
                     token % trace->tokens;
        memcpy(experts, trace->choices + row * routing->used, routing->used * sizeof *experts);
        return;
    }
    draw_ranks(routing, random_at(random_at(routing->seed, layer), token), experts);
    for (int choice = 0; choice < routing->used; choice++)
        experts[choice] = routing->ranked[layer * routing->experts + experts[choice]];
}

// ---- Trace files

enum { MAX_TRACED_EXPERTS = 1 << 16, MAX_TRACED_LAYERS = 1 << 12 };
static const char MAGIC[] = "MOETRC01";

struct trace_header {
    char magic[sizeof MAGIC - 1];
    int32_t experts, experts_used, layers, tokens;
};

static size_t choice_count(const struct routing_trace *trace) {
    return (size_t)trace->layers * trace->tokens * trace->experts_used;
}

static bool check_choices(const struct routing_trace *trace, struct error *error) {
    size_t *last_row = allocate(trace->experts, sizeof *last_row); // that chose each expert, from 1
    bool valid = true;
    for (size_t index = 0; valid && index < choice_count(trace); index++) {
        size_t row = index / trace->experts_used;
        int32_t expert = trace->choices[index];
        bool exists = expert >= 0 && expert < trace->experts;
        if (exists && last_row[expert] != row + 1)
            last_row[expert] = row + 1;
        else
            valid = FAIL(error, STATUS_BAD_INPUT, "token %zu of routed layer %zu chooses expert %d%s",
                         row % trace->tokens, row / trace->tokens, expert,
                         exists ? " twice" : ", which does not exist");
    }
    free(last_row);
    return valid;
}

static bool read_trace(FILE *stream, struct routing_trace *trace, struct error *error) {
    struct trace_header header;
    if (fread(&header, sizeof header, 1, stream) != 1 ||
        memcmp(header.magic, MAGIC, sizeof header.magic) != 0)
        return FAIL(error, STATUS_BAD_INPUT, "not a routing trace; `moebench trace` records one");
    *trace = (struct routing_trace){header.experts, header.experts_used, header.layers, header.tokens, NULL};
    if (trace->experts_used < 1 || trace->experts_used > trace->experts ||
        trace->experts > MAX_TRACED_EXPERTS || trace->layers < 1 || trace->layers > MAX_TRACED_LAYERS ||
        trace->tokens < 1)
        return FAIL(error, STATUS_BAD_INPUT, "impossible counts: %d of %d experts, %d layers, %d tokens",
                    trace->experts_used, trace->experts, trace->layers, trace->tokens);
    size_t count = choice_count(trace), bytes = sizeof header + count * sizeof *trace->choices;
    struct stat status;
    if (fstat(fileno(stream), &status) != 0 || (size_t)status.st_size != bytes)
        return FAIL(error, STATUS_BAD_INPUT, "truncated or damaged: its counts need %zu bytes", bytes);
    trace->choices = allocate(count, sizeof *trace->choices);
    if (fread(trace->choices, sizeof *trace->choices, count, stream) != count)
        return FAIL(error, STATUS_BAD_INPUT, "cannot read it: %s", strerror(errno));
    return check_choices(trace, error);
}

bool routing_trace_load(const char *path, struct routing_trace *trace, struct error *error) {
    *trace = (struct routing_trace){0};
    FILE *stream = fopen(path, "rbe");
    if (!stream) return FAIL(error, STATUS_BAD_INPUT, "%s: %s", path, strerror(errno));
    bool loaded = read_trace(stream, trace, error);
    fclose(stream);
    if (loaded) return true;
    routing_trace_free(trace);
    error_prefix(error, path);
    return false;
}

void routing_trace_free(struct routing_trace *trace) {
    free(trace->choices);
    *trace = (struct routing_trace){0};
}

void routing_trace_write(const struct routing_trace *trace, FILE *stream) {
    struct trace_header header = {"", trace->experts, trace->experts_used, trace->layers, trace->tokens};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    fwrite(&header, sizeof header, 1, stream);
    fwrite(trace->choices, sizeof *trace->choices, choice_count(trace), stream);
}
