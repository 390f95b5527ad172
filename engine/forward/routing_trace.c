#include "engine/forward/forward.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/memory.h"

enum { MAX_TRACED_EXPERTS = 1 << 16, MAX_TRACED_LAYERS = 1 << 12 };
static const char MAGIC[] = "MOETRC01";

struct header {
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
    struct header header;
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
    struct header header = {"", trace->experts, trace->experts_used, trace->layers, trace->tokens};
    memcpy(header.magic, MAGIC, sizeof header.magic);
    fwrite(&header, sizeof header, 1, stream);
    fwrite(trace->choices, sizeof *trace->choices, choice_count(trace), stream);
}
