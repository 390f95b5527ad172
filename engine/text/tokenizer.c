#include "engine/text/vocabulary.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/files.h"

// Tokens that end a turn in chat models whose header names only the end of the text.
static const char *const turn_ends[] = {"<|im_end|>", "<|eot_id|>",    "<|endoftext|>",
                                        "<|return|>", "<end_of_turn>", "<|end_of_text|>",
                                        "<turn|>",    "<eos>",         "[e~["};
static const char *const end_keys[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                       "tokenizer.ggml.eom_token_id"};

struct tokenizer {
    struct vocabulary vocabulary;
    struct pre_tokenizer *pre; // NULL for SentencePiece
    int32_t begin, ends[COUNT_OF(end_keys) + COUNT_OF(turn_ends) + 1];
    bool prefixes_space;        // SentencePiece: to the text, and after each special token
    bool strips_after_specials; // Phi-3: white space after its chat tokens
};

void tokens_append(struct tokens *tokens, int32_t id) {
    if (tokens->count == tokens->capacity) {
        tokens->capacity = MAX(2 * tokens->capacity, 256);
        tokens->ids = reallocate(tokens->ids, tokens->capacity, sizeof *tokens->ids);
    }
    tokens->ids[tokens->count++] = id;
}

static int32_t token_or(const struct gguf *gguf, const char *key, int32_t absent, int count) {
    double id = gguf_number_or(gguf, key, absent);
    return id >= 0 && id < count ? (int32_t)id : NO_TOKEN;
}

static int32_t find_text(const struct vocabulary *vocabulary, const char *text) {
    return vocabulary_find(vocabulary, (struct gguf_string){text, strlen(text)});
}

static void read_conventions(const struct gguf *gguf, struct tokenizer *tokenizer) {
    const struct vocabulary *vocabulary = &tokenizer->vocabulary;
    bool pieces = vocabulary->is_sentencepiece;
    bool is_phi3 = gguf_string_equals(gguf_text(gguf_find(gguf, "general.architecture")), "phi3");
    bool adds_begin = pieces || pre_tokenizer_adds_begin(tokenizer->pre);
    bool is_gemma4 = pieces && vocabulary->lists_merges; // whose first files wrongly ask for no first token
    tokenizer->begin =
        is_gemma4 || gguf_number_or(gguf, "tokenizer.ggml.add_bos_token", adds_begin) != 0
            ? token_or(gguf, "tokenizer.ggml.bos_token_id", pieces ? 1 : NO_TOKEN, vocabulary->count)
            : NO_TOKEN;
    tokenizer->prefixes_space = gguf_number_or(gguf, "tokenizer.ggml.add_space_prefix", !is_gemma4) != 0;
    tokenizer->strips_after_specials = pieces && is_phi3;
    int32_t *end = tokenizer->ends;
    for (int index = 0; index < COUNT_OF(end_keys); index++)
        *end++ = token_or(gguf, end_keys[index], NO_TOKEN, vocabulary->count);
    for (int index = 0; index < COUNT_OF(turn_ends); index++)
        *end++ = find_text(vocabulary, turn_ends[index]);
    *end = is_phi3 ? find_text(vocabulary, "<|end|>") : NO_TOKEN; // in gpt-oss it ends only a message
}

struct tokenizer *tokenizer_open(const struct gguf *gguf, struct error *error) {
    struct tokenizer *tokenizer = allocate(1, sizeof *tokenizer);
    bool opened = vocabulary_read(gguf, &tokenizer->vocabulary, error);
    if (opened && !tokenizer->vocabulary.is_sentencepiece) {
        tokenizer->pre = pre_tokenizer_open(gguf_text(gguf_find(gguf, "tokenizer.ggml.pre")), error);
        opened = tokenizer->pre != NULL;
    }
    if (!opened) {
        tokenizer_close(tokenizer);
        return NULL;
    }
    read_conventions(gguf, tokenizer);
    return tokenizer;
}

void tokenizer_close(struct tokenizer *tokenizer) {
    if (!tokenizer) return;
    vocabulary_free(&tokenizer->vocabulary);
    pre_tokenizer_close(tokenizer->pre);
    free(tokenizer);
}

static void split_sentencepiece(const struct tokenizer *tokenizer, struct gguf_string text,
                                struct merger *merger) {
    size_t mark = strlen(SPACE_MARK);
    char *spelled = reallocate(NULL, text.length + 1, mark), *end = spelled;
    if (tokenizer->prefixes_space) end = mempcpy(end, SPACE_MARK, mark);
    for (size_t at = 0; at < text.length; at++)
        if (text.text[at] == ' ')
            end = mempcpy(end, SPACE_MARK, mark);
        else
            *end++ = text.text[at];
    for (const char *start = spelled, *at = start + 1; at <= end; at++) {
        if (at < end &&
            (continues_character(*at) || tokenizer->vocabulary.joins[(uint8_t)at[-1]][(uint8_t)*at]))
            continue;
        merger_add_word(merger, (struct gguf_string){start, at - start});
        start = at;
    }
    free(spelled);
}

// Text that has no special token in it.
static bool encode_plain(const struct tokenizer *tokenizer, struct gguf_string text, struct merger *merger,
                         struct error *error) {
    if (text.length == 0) return true;
    if (tokenizer->pre) return pre_tokenizer_split(tokenizer->pre, text, merger, error);
    split_sentencepiece(tokenizer, text, merger);
    return true;
}

static bool strips_space_after(const struct tokenizer *tokenizer, struct gguf_string special) {
    return tokenizer->strips_after_specials && !gguf_string_equals(special, "<s>") &&
           !gguf_string_equals(special, "<unk>") && !gguf_string_equals(special, "<|endoftext|>");
}

static bool encode_with_specials(const struct tokenizer *tokenizer, struct gguf_string text, bool controls,
                                 struct merger *merger, struct tokens *tokens, struct error *error) {
    const struct vocabulary *vocabulary = &tokenizer->vocabulary;
    const char *start = text.text, *end = start + text.length;
    for (const char *at = start; at < end;) {
        int32_t special =
            vocabulary->starts_special[(uint8_t)*at]
                ? vocabulary_match_special(vocabulary, (struct gguf_string){at, end - at}, controls)
                : NO_TOKEN;
        if (special == NO_TOKEN) {
            at++;
            continue;
        }
        if (!encode_plain(tokenizer, (struct gguf_string){start, at - start}, merger, error)) return false;
        tokens_append(tokens, special);
        at += vocabulary->texts[special].length;
        if (strips_space_after(tokenizer, vocabulary->texts[special]))
            while (at < end && isascii(*at) && isspace(*at)) at++;
        start = at;
    }
    return encode_plain(tokenizer, (struct gguf_string){start, end - start}, merger, error);
}

bool tokenizer_encode(const struct tokenizer *tokenizer, struct gguf_string text, unsigned flags,
                      struct tokens *tokens, struct error *error) {
    if (text.length > MAX_TEXT_BYTES)
        return FAIL(error, STATUS_BAD_INPUT, "the text is longer than the limit of %d MiB",
                    MAX_TEXT_BYTES >> 20);
    if (!check_utf8(text, error)) return false;
    if (flags & ENCODE_ADD_BEGIN && tokenizer->begin != NO_TOKEN) tokens_append(tokens, tokenizer->begin);
    bool whole_words = tokenizer->pre && pre_tokenizer_keeps_whole_words(tokenizer->pre);
    struct merger *merger = merger_create(&tokenizer->vocabulary, whole_words, tokens);
    bool encoded = encode_with_specials(tokenizer, text, flags & ENCODE_PARSE_SPECIAL, merger, tokens, error);
    merger_free(merger);
    return encoded;
}

size_t tokenizer_decode(const struct tokenizer *tokenizer, int32_t id, char bytes[MAX_TOKEN_BYTES]) {
    return id >= 0 && id < tokenizer->vocabulary.count ? vocabulary_decode(&tokenizer->vocabulary, id, bytes)
                                                       : 0;
}

int32_t tokenizer_begin_token(const struct tokenizer *tokenizer) { return tokenizer->begin; }

bool tokenizer_is_end(const struct tokenizer *tokenizer, int32_t id) {
    for (int index = 0; index < COUNT_OF(tokenizer->ends); index++)
        if (tokenizer->ends[index] == id) return true;
    return false;
}

// ---- Text files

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
