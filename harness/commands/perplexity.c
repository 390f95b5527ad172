#include "engine/text/text.h"

#include <jansson.h>
#include <math.h>
#include <unistd.h>

#include "harness/commands.h"
#include "harness/prompt.h"
#include "harness/session.h"

struct chunking {
    int length, count;
};

static void print_result(const char *model, struct chunking chunks, const struct perplexity *sums,
                         bool json) {
    double value = perplexity_value(sums), standard_error = perplexity_standard_error(sums);
    if (!json) {
        printf("%s: perplexity %.4f +/- %.4f, measured on %lld tokens in %d chunks of %d\n", model, value,
               standard_error, (long long)sums->tokens, chunks.count, chunks.length);
        return;
    }
    json_t *result =
        json_pack("{s:o?, s:f, s:f, s:s, s:I, s:i, s:i}", "model", json_string(model), "perplexity", value,
                  "standard_error", standard_error, "source", "measured", "tokens_scored",
                  (json_int_t)sums->tokens, "chunks", chunks.count, "chunk_tokens", chunks.length);
    json_dumpf(result, stdout, JSON_INDENT(2));
    putchar('\n');
    json_decref(result);
}

static bool measure(struct session *session, struct prompt *prompt, struct chunking chunks, bool json,
                    struct error *error) {
    chunks.count = (int)MIN((size_t)chunks.count, prompt->tokens.count / chunks.length);
    if (chunks.count == 0)
        return FAIL(error, STATUS_BAD_INPUT, "the text has %zu tokens, and one chunk needs %d; -c sets that",
                    prompt->tokens.count, chunks.length);
    int batch = MIN(session->options.batch, chunks.length / 2);
    if (!session_load(session,
                      (struct context_size){.positions = chunks.length, .batch = batch, .outputs = batch},
                      error))
        return false;
    struct perplexity sums = {0};
    int32_t begin = tokenizer_begin_token(prompt->tokenizer);
    for (int index = 0; index < chunks.count; index++) {
        int32_t *tokens = prompt->tokens.ids + (size_t)index * chunks.length;
        if (begin != NO_TOKEN) tokens[0] = begin;
        struct perplexity_chunk chunk = {tokens, chunks.length, batch, session->model->hparams.vocabulary};
        perplexity_add(&sums, session->context, session->team, chunk);
        if (!isfinite(perplexity_standard_error(&sums)))
            return FAIL(error, STATUS_FAILED, "the perplexity is not finite after chunk %d", index + 1);
        if (isatty(STDERR_FILENO))
            fprintf(stderr, "chunk %d of %d: %.4f%s", index + 1, chunks.count, perplexity_value(&sums),
                    index + 1 < chunks.count ? "  \r" : "  \n");
    }
    print_result(session->model->name, chunks, &sums, json);
    return true;
}

bool perplexity_command(int argc, char **argv, struct error *error) {
    struct session_options options = {0};
    struct prompt prompt = {0};
    struct chunking chunks = {.length = 512, .count = INT32_MAX};
    bool json = false;
    // clang-format off
    const struct option_row rows[] = {
        SESSION_OPTION_ROWS(&options),
        prompt_text_option(&prompt),
        prompt_file_option(&prompt),
        {"ctx-size", 'c', "N", "Tokens in a chunk (default 512)", parse_int, &chunks.length,
         .least = 8, .most = MAX_TOKENS},
        {"chunks", 0, "N", "Stop after N chunks", parse_int, &chunks.count, .least = 1, .most = INT32_MAX},
        json_option(&json),
        {0},
    };
    // clang-format on
    const struct usage usage = {
        "Measures a trained model's perplexity on a text, by llama-perplexity's method.",
        "  moebench perplexity -m model.gguf -f wiki.test.raw --chunks 20", .rows = rows};
    if (!options_parse(argc, argv, &usage, error)) return false;
    struct session session;
    bool done = session_open(&session, options, error) &&
                prompt_open_for(&prompt, session.model, ENCODE_ADD_BEGIN, error) &&
                measure(&session, &prompt, chunks, json, error);
    prompt_close(&prompt);
    session_close(&session);
    return done;
}
