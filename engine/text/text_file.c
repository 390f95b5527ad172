#include "engine/text/text.h"

#include <stdlib.h>
#include <string.h>

#include "common/input_file.h"

static void unify_line_ends(char *text) {
    for (const char *from = text; *from; from++)
        if (from[0] != '\r' || from[1] != '\n') *text++ = *from == '\r' ? '\n' : *from;
    *text = '\0';
}

bool text_file_encode(const struct tokenizer *tokenizer, const char *path, unsigned flags,
                      struct tokens *tokens, struct error *error) {
    char *text = file_read_text(path, error);
    if (!text) return false;
    if (!(flags & ENCODE_KEEP_CRLF)) unify_line_ends(text);
    bool encoded =
        tokenizer_encode(tokenizer, (struct gguf_string){text, strlen(text)}, flags, tokens, error);
    if (!encoded) error_prefix(error, path);
    free(text);
    return encoded;
}

bool tokens_check_range(struct tokens tokens, int vocabulary, struct error *error) {
    for (size_t index = 0; index < tokens.count; index++)
        if (tokens.ids[index] >= vocabulary)
            return FAIL(error, STATUS_BAD_INPUT, "token %d is outside the model's vocabulary of %d",
                        tokens.ids[index], vocabulary);
    return true;
}
