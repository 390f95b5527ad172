#include "harness/cli/session.h"

struct generation {
    int count, seed;
    double temperature;
    bool ignores_end;
};

static void print_token(const struct tokenizer *tokenizer, int32_t token) {
    char bytes[MAX_TOKEN_BYTES];
    fwrite(bytes, 1, tokenizer_decode(tokenizer, token, bytes), stdout);
    fflush(stdout);
}

static bool generate(const struct session *session, const struct prompt *prompt, struct generation generation,
                     struct error *error) {
    double start = clock_seconds();
    struct segment segment = {0, (int)prompt->tokens.count, prompt->tokens.ids};
    const float *logits = context_prefill(session->context, session->team, segment);
    double prefilled = clock_seconds();
    int written = 0;
    while (written < generation.count && !ferror(stdout)) {
        int32_t token = sample_token(logits, session->model->hparams.vocabulary, generation.temperature,
                                     random_fraction(random_at(generation.seed, written)));
        if (token < 0) return FAIL(error, STATUS_FAILED, "the model's logits are not finite");
        if (!generation.ignores_end && tokenizer_is_end(prompt->tokenizer, token)) break;
        print_token(prompt->tokenizer, token);
        if (++written < generation.count)
            logits = context_prefill(session->context, session->team, (struct segment){0, 1, &token});
    }
    putchar('\n');
    fflush(stdout);
    fprintf(stderr, "Read %d tokens in %.2f s and wrote %d in %.2f s (measured once, cold).\n", segment.count,
            prefilled - start, written, clock_seconds() - prefilled);
    return true;
}

static bool load(struct session *session, const struct prompt *prompt, int count, struct error *error) {
    if (prompt->tokens.count + count > MAX_TOKENS)
        return FAIL(error, STATUS_BAD_INPUT, "the text and what follows it exceed %d tokens", MAX_TOKENS);
    int length = (int)prompt->tokens.count;
    struct context_size size = {.positions = length + count, .batch = MIN(session->options.batch, length)};
    return session_load(session, size, error);
}

bool generate_command(int argc, char **argv, struct error *error) {
    struct session_options options = {0};
    struct prompt prompt = {0};
    struct generation generation = {.count = DEFAULT_NEW_TOKENS, .seed = 1};
    // clang-format off
    const struct option_row rows[] = {
        SESSION_OPTION_ROWS(&options),
        prompt_text_option(&prompt),
        prompt_file_option(&prompt),
        {"n-predict", 'n', "N", "Most tokens to write (default 128)", parse_int, &generation.count,
         .least = 1, .most = MAX_TOKENS},
        {"temperature", 0, "T", "0 (default) takes the most likely token; also --temp", parse_real,
         &generation.temperature, .most = 100, .aliases = {"temp"}},
        {"seed", 's', "N", "Of the sampling (default 1)", parse_int, &generation.seed, .most = INT32_MAX},
        {"ignore-eos", 0, NULL, "Go on after a token that ends the text", parse_flag, &generation.ignores_end,
         .required = false},
        {0},
    };
    // clang-format on
    const struct usage usage = {
        "Continues a text with a trained model. Control tokens in the text count as such.",
        "  moebench generate -m model.gguf -p 'The capital of France is' -n 20\n"
        "  moebench generate -m model.gguf -f chat.txt --temperature 0.7 --seed 5",
        .rows = rows};
    if (!options_parse(argc, argv, &usage, error)) return false;
    struct session session;
    bool done = session_open(&session, options, error) &&
                prompt_open_for(&prompt, session.model, ENCODE_ADD_BEGIN | ENCODE_PARSE_SPECIAL, error) &&
                load(&session, &prompt, generation.count, error) &&
                generate(&session, &prompt, generation, error);
    prompt_close(&prompt);
    session_close(&session);
    return done;
}
