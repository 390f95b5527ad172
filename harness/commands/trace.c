#include <stdlib.h>

#include "common/files.h"
#include "harness/cli/session.h"

enum { MAX_TRACED_TOKENS = 1 << 20 };

struct choice_log {
    struct routing_trace trace;
    const struct hparams *hparams;
    int first_token; // of the pass that is running
};

static void record_choices(void *state, int layer, int tokens, const int32_t *experts) {
    const struct choice_log *log = state;
    const struct routing_trace *trace = &log->trace;
    size_t row = (size_t)routed_layers_before(log->hparams, layer) * trace->tokens + log->first_token;
    memcpy(trace->choices + row * trace->experts_used, experts,
           sizeof *experts * tokens * trace->experts_used);
}

// Every token gets logits, or the last layer would route only the last one.
static bool record(struct session *session, const int32_t *tokens, int window, struct choice_log *log,
                   struct error *error) {
    int total = log->trace.tokens, batch = MIN(session->options.batch, window);
    if (!session_load(session, (struct context_size){.positions = window, .batch = batch, .outputs = batch},
                      error))
        return false;
    context_observe(session->context, (struct observer){.routed = record_choices, .state = log});
    for (int at = 0, count; at < total; at += count) {
        if (at % window == 0) context_truncate(session->context, 0, 0);
        count = MIN(batch, MIN(total - at, window - at % window));
        log->first_token = at;
        context_forward(session->context, session->team, &(struct segment){0, count, tokens + at}, 1,
                        OUTPUTS_ALL);
    }
    return true;
}

static void print_summary(const struct routing_trace *trace, const char *path) {
    size_t per_layer = (size_t)trace->tokens * trace->experts_used;
    double distinct = 0, busiest = 0;
    for (int layer = 0; layer < trace->layers; layer++) {
        int *counts = allocate(trace->experts, sizeof *counts), most = 0;
        for (size_t index = 0; index < per_layer; index++) {
            int count = ++counts[trace->choices[layer * per_layer + index]];
            distinct += count == 1;
            most = MAX(most, count);
        }
        busiest += (double)most / trace->tokens;
        free(counts);
    }
    printf(
        "%s: %d tokens through %d routed layers.\n"
        "Measured, as means over the layers: %.1f of %d experts were chosen, the busiest by %.0f%% of the tokens\n"
        "(uniform routing would give %.0f%%).\n",
        path, trace->tokens, trace->layers, distinct / trace->layers, trace->experts,
        100 * busiest / trace->layers, 100.0 * trace->experts_used / trace->experts);
}

static bool write_trace(struct session *session, const struct prompt *prompt, int most, int window,
                        const char *path, struct error *error) {
    const struct hparams *hparams = &session->model->hparams;
    struct choice_log log = {.hparams = hparams};
    struct routing_trace *trace = &log.trace;
    *trace = (struct routing_trace){hparams->experts, hparams->experts_used, routed_layers(hparams),
                                    (int)MIN(prompt->tokens.count, (size_t)most), NULL};
    if (trace->layers < 1)
        return FAIL(error, STATUS_BAD_INPUT, "%s has no layer with experts", session->model->name);
    struct output_file out;
    static const struct output_kind kind = {"a routing trace", .mark = "MOETRC"};
    if (!output_file_open(&out, path, &kind, error)) return false;
    trace->choices =
        allocate((size_t)trace->layers * trace->tokens * trace->experts_used, sizeof *trace->choices);
    bool done = record(session, prompt->tokens.ids, MIN(window, trace->tokens), &log, error);
    if (done) routing_trace_write(trace, out.stream);
    done = output_file_close(&out, done, error);
    if (done) print_summary(trace, path);
    routing_trace_free(trace);
    return done;
}

bool trace_command(int argc, char **argv, struct error *error) {
    struct session_options options = {0};
    struct prompt prompt = {0};
    const char *path = NULL;
    int most = 8192, window = 2048;
    // clang-format off
    const struct option_row rows[] = {
        SESSION_OPTION_ROWS(&options),
        prompt_text_option(&prompt),
        prompt_file_option(&prompt),
        {"out", 'o', "FILE", "Where the trace goes", parse_text, &path, .required = true},
        {"tokens", 'n', "N", "Most tokens to record (default 8k)", parse_int, &most,
         .least = 1, .most = MAX_TRACED_TOKENS},
        {"ctx-size", 'c', "N", "Start from an empty cache every N tokens (default 2k)", parse_int, &window,
         .least = 1, .most = MAX_TRACED_TOKENS},
        {0},
    };
    // clang-format on
    const struct usage usage = {
        "Records the experts that a trained model chooses for a text, for `run --routing`.",
        "  moebench trace -m model.gguf -f book.txt --out book.trace\n"
        "  moebench run -m model.gguf --routing trace:book.trace",
        .rows = rows};
    if (!options_parse(argc, argv, &usage, error)) return false;
    struct session session;
    bool done = session_open(&session, options, error) &&
                prompt_open_for(&prompt, session.model, ENCODE_ADD_BEGIN | ENCODE_PARSE_SPECIAL, error) &&
                write_trace(&session, &prompt, most, window, path, error);
    prompt_close(&prompt);
    session_close(&session);
    return done;
}
