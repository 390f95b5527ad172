#include <unistd.h>

#include "harness/cli/session.h"

struct chunking {
    int length, count;
};

struct perplexity_result {
    const char *model;
    double perplexity, standard_error;
    enum source source;
    int64_t tokens_scored;
    struct chunking chunks;
};

// clang-format off
SCHEMA(perplexity_result,
    FIELD(perplexity_result, model, ALWAYS),
    FIELD(perplexity_result, perplexity, ALWAYS),
    FIELD(perplexity_result, standard_error, ALWAYS),
    FIELD_ENUM(perplexity_result, source, source_names, ALWAYS),
    FIELD(perplexity_result, tokens_scored, ALWAYS),
    FIELD(perplexity_result, chunks.count, ALWAYS, .key = "chunks"),
    FIELD(perplexity_result, chunks.length, ALWAYS, .key = "chunk_tokens"));
// clang-format on

static void print_result(const char *model, struct chunking chunks, const struct perplexity *sums,
                         bool json) {
    struct perplexity_result result = {
        model,           perplexity_value(sums), perplexity_standard_error(sums),
        SOURCE_MEASURED, sums->tokens,           chunks};
    if (json)
        schema_print(&perplexity_result_schema, &result, 2, stdout);
    else
        printf("%s: perplexity %.4f +/- %.4f, measured on %lld tokens in %d chunks of %d\n", model,
               result.perplexity, result.standard_error, (long long)sums->tokens, chunks.count,
               chunks.length);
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
