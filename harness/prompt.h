// The text that a command runs on, given on the command line or as a file.
#pragma once

#include "engine/model/model.h"
#include "engine/text/text.h"
#include "harness/options.h"

struct prompt {
    const char *text, *path; // from the options
    struct tokenizer *tokenizer;
    struct tokens tokens;
};

struct option_row prompt_text_option(struct prompt *prompt); // -p
struct option_row prompt_file_option(struct prompt *prompt); // -f

// Opens the header's tokenizer and encodes the text; `flags` are encode_flags. Errors name `model_name`.
// Call prompt_close whether or not it succeeds.
bool prompt_open(struct prompt *prompt, const struct gguf *gguf, const char *model_name, unsigned flags,
                 struct error *error);

// The same for a model that will run the tokens: there is at least one, and the model has a row for each.
bool prompt_open_for(struct prompt *prompt, const struct model *model, unsigned flags, struct error *error);

void prompt_close(struct prompt *prompt);
