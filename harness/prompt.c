#include "harness/prompt.h"

#include <stdlib.h>
#include <string.h>

// Unlike parse_text, it takes an empty text, which has tokens too.
static bool parse_prompt(const struct option_row *row, const char *text, struct error *error) {
    (void)error;
    *(const char **)row->destination = text;
    return true;
}

// clang-format off
struct option_row prompt_text_option(struct prompt *prompt) {
    return (struct option_row){"prompt", 'p', "TEXT", "The text", parse_prompt, &prompt->text, .required = false};
}

struct option_row prompt_file_option(struct prompt *prompt) {
    return (struct option_row){"file", 'f', "FILE", "The text, from a UTF-8 file; - is standard input",
                               parse_text, &prompt->path, .aliases = {"prompt-file"}};
}
// clang-format on

bool prompt_open(struct prompt *prompt, const struct gguf *gguf, const char *model_name, unsigned flags,
                 struct error *error) {
    if (!prompt->text == !prompt->path)
        return FAIL(error, STATUS_BAD_INPUT, "give the text once, as --prompt TEXT or --file FILE");
    prompt->tokenizer = tokenizer_open(gguf, error);
    if (!prompt->tokenizer) {
        error_prefix(error, model_name);
        return false;
    }
    if (prompt->path) return text_file_encode(prompt->tokenizer, prompt->path, flags, &prompt->tokens, error);
    struct gguf_string text = {prompt->text, strlen(prompt->text)};
    return tokenizer_encode(prompt->tokenizer, text, flags, &prompt->tokens, error);
}

bool prompt_open_for(struct prompt *prompt, const struct model *model, unsigned flags, struct error *error) {
    if (!prompt_open(prompt, model->gguf, model->name, flags, error)) return false;
    if (prompt->tokens.count == 0) return FAIL(error, STATUS_BAD_INPUT, "the text is empty");
    return tokens_check_range(prompt->tokens, model->hparams.vocabulary, error);
}

void prompt_close(struct prompt *prompt) {
    tokenizer_close(prompt->tokenizer);
    free(prompt->tokens.ids);
}
