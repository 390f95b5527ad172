#include "engine/text/vocabulary.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

enum { MAX_PATTERNS = 6, MAX_NAMES = 4 };

// Each pattern cuts the pieces left by the one before: its matches and the gaps between them are all pieces.
struct split_rules {
    const char *names[MAX_NAMES];
    const char *patterns[MAX_PATTERNS];
    bool whole_words, adds_begin;
};

// The patterns are those of the publishers' tokenizers.
// clang-format off
#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define SYMBOLS " ?[^\\s\\p{L}\\p{N}]+"
#define SPACES "\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define GPT2 "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+|" SYMBOLS "|\\s+(?!\\S)|\\s+"
#define GPT4(digits) CONTRACTION "|" LEAD "\\p{L}+|" digits "|" SYMBOLS "[\\r\\n]*|" SPACES

// Words that end where a capital follows a small letter. The classes are letters and marks, written as
// complements so that `excluded` can be taken out.
#define UPPER(excluded) "[^\\p{Ll}\\p{N}\\p{P}\\p{S}\\p{Z}\\p{C}" excluded "]"
#define LOWER(excluded) "[^\\p{Lu}\\p{Lt}\\p{N}\\p{P}\\p{S}\\p{Z}\\p{C}" excluded "]"
#define CASED_WORDS(excluded, ending) LEAD UPPER(excluded) "*" LOWER(excluded) "+" ending "|" \
                                      LEAD UPPER(excluded) "+" LOWER(excluded) "*" ending

// The Han script. From PCRE2 10.40 on, \p{Han} also takes in CJK punctuation.
#define HAN "\\x{2e80}-\\x{2fd5}\\x{3005}\\x{3007}\\x{3021}-\\x{3029}\\x{3038}-\\x{303b}\\x{3400}-\\x{4dbf}" \
            "\\x{4e00}-\\x{9fff}\\x{f900}-\\x{fad9}\\x{20000}-\\x{323af}"

// DeepSeek LLM lists its letters: the cased ones, less these blocks.
#define DEEPSEEK_LETTER "[^\\P{L&}\\x{560}-\\x{588}\\x{10c7}-\\x{10ff}\\x{2d00}-\\x{2d2d}\\x{a790}-\\x{ab68}" \
                        "\\x{10570}-\\x{105bc}\\x{16e40}-\\x{16e7f}\\x{1d400}-\\x{1df2a}]"

// NOLINTBEGIN(bugprone-suspicious-missing-comma): patterns are put together from the parts above
static const struct split_rules families[] = {
    {.names = {"gpt-2", "olmo"}, .patterns = {GPT2}},
    {.names = {"smollm", "refact", "starcoder"}, .patterns = {"\\p{N}", GPT2}}, // Granite 3 is "refact"
    {.names = {"llama-bpe", "llama3", "llama-v3"}, .patterns = {GPT4("\\p{N}{1,3}")},
     .whole_words = true, .adds_begin = true},
    {.names = {"glm4", "glm5"}, .patterns = {GPT4("\\p{N}{1,3}")}, .whole_words = true},
    {.names = {"chatglm-bpe", "dbrx"}, .patterns = {GPT4("\\p{N}{1,3}")}},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {GPT4("\\p{N}")}},
    {.names = {"qwen35"},
     .patterns = {CONTRACTION "|" LEAD "[\\p{L}\\p{M}]+|\\p{N}| ?[^\\s\\p{L}\\p{M}\\p{N}]+[\\r\\n]*|" SPACES}},
    {.names = {"tekken", "pixtral"}, .patterns = {CASED_WORDS("", "") "|\\p{N}|" SYMBOLS "[\\r\\n/]*|" SPACES},
     .whole_words = true, .adds_begin = true},
    {.names = {"gpt-4o", "minimax-m2"},
     .patterns = {CASED_WORDS("", CONTRACTION "?") "|\\p{N}{1,3}|" SYMBOLS "[\\r\\n/]*|" SPACES}},
    {.names = {"kimi-k2"},
     .patterns = {"[" HAN "]+|" CASED_WORDS(HAN, CONTRACTION "?") "|\\p{N}{1,3}|" SYMBOLS "[\\r\\n]*|" SPACES}},
    {.names = {"deepseek-v3", "joyai-llm"},
     .patterns = {"\\p{N}{1,3}", "[\\x{4e00}-\\x{9fa5}\\x{3040}-\\x{30ff}]+",
                  "[!-/:-@\\[-`{-~][A-Za-z]+|[^\\r\\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+|"
                  " ?[\\p{P}\\p{S}]+[\\r\\n]*|" SPACES}},
    {.names = {"deepseek-llm"},
     .patterns = {"[\\r\\n]", "\\s?" DEEPSEEK_LETTER "+",
                  "\\s?[!-/:-~\\x{ff01}-\\x{ff0f}\\x{ff1a}-\\x{ff5e}\\x{2018}-\\x{201f}\\x{3000}-\\x{3002}]+",
                  "\\s+(*SKIP)\\z", "[\\x{800}-\\x{9fa5}\\x{ac00}-\\x{d7ff}]+", "\\p{N}+"}},
};
// NOLINTEND(bugprone-suspicious-missing-comma)
// clang-format on

struct pre_tokenizer {
    const struct split_rules *family;
    pcre2_code *patterns[MAX_PATTERNS + 1]; // ends with NULL
};

static const struct split_rules *find_family(struct gguf_string name) {
    for (const struct split_rules *family = families; family < families + COUNT_OF(families); family++)
        for (int index = 0; index < MAX_NAMES && family->names[index]; index++)
            if (gguf_string_equals(name, family->names[index])) return family;
    return NULL;
}

static pcre2_code *compile(const char *pattern, struct error *error) {
    int cause;
    PCRE2_SIZE offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_UCP,
                                     &cause, &offset, NULL);
    if (code)
        pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    else
        error_set(error, STATUS_UNABLE, "this PCRE2 cannot compile a Unicode pattern (error %d)", cause);
    return code;
}

struct pre_tokenizer *pre_tokenizer_open(struct gguf_string name, struct error *error) {
    const struct split_rules *family = find_family(name);
    if (!family) {
        error_set(error, STATUS_BAD_INPUT, "unknown pre-tokenizer '%.*s' in tokenizer.ggml.pre",
                  (int)MIN(name.length, 40), name.text);
        return NULL;
    }
    struct pre_tokenizer *pre = allocate(1, sizeof *pre);
    pre->family = family;
    for (int index = 0; index < MAX_PATTERNS && family->patterns[index]; index++) {
        pre->patterns[index] = compile(family->patterns[index], error);
        if (pre->patterns[index]) continue;
        pre_tokenizer_close(pre);
        return NULL;
    }
    return pre;
}

void pre_tokenizer_close(struct pre_tokenizer *pre) {
    if (!pre) return;
    for (pcre2_code **pattern = pre->patterns; *pattern; pattern++) pcre2_code_free(*pattern);
    free(pre);
}

bool pre_tokenizer_keeps_whole_words(const struct pre_tokenizer *pre) { return pre->family->whole_words; }
bool pre_tokenizer_adds_begin(const struct pre_tokenizer *pre) { return pre->family->adds_begin; }

// Returns 0 or PCRE2's error. No pattern matches an empty string.
static int split(pcre2_code *const *patterns, pcre2_match_data *match, struct gguf_string text,
                 struct merger *merger) {
    if (text.length == 0) return 0;
    if (!*patterns || text.length == 1) {
        merger_add_word(merger, text);
        return 0;
    }
    const PCRE2_SIZE *found = pcre2_get_ovector_pointer(match);
    for (size_t at = 0; at < text.length;) {
        int status =
            pcre2_match(*patterns, (PCRE2_SPTR)text.text, text.length, at, PCRE2_NO_UTF_CHECK, match, NULL);
        if (status < PCRE2_ERROR_NOMATCH) return status;
        size_t start = status < 0 ? text.length : found[0], end = status < 0 ? text.length : found[1];
        status = split(patterns + 1, match, (struct gguf_string){text.text + at, start - at}, merger);
        if (!status)
            status = split(patterns + 1, match, (struct gguf_string){text.text + start, end - start}, merger);
        if (status) return status;
        at = end;
    }
    return 0;
}

bool pre_tokenizer_split(const struct pre_tokenizer *pre, struct gguf_string text, struct merger *merger,
                         struct error *error) {
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    int status = split(pre->patterns, match, text, merger);
    pcre2_match_data_free(match);
    if (!status) return true;
    PCRE2_UCHAR message[128];
    pcre2_get_error_message(status, message, sizeof message);
    return FAIL(error, STATUS_BAD_INPUT, "cannot cut the text into words: %s", (const char *)message);
}

bool check_utf8(struct gguf_string text, struct error *error) {
    pcre2_code *anything = compile("", error);
    if (!anything) return false;
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    bool valid = pcre2_match(anything, (PCRE2_SPTR)text.text, text.length, 0, 0, match, NULL) >= 0;
    size_t fault = valid ? 0 : pcre2_get_startchar(match), line = 1;
    for (size_t at = 0; at < fault; at++) line += text.text[at] == '\n';
    pcre2_match_data_free(match);
    pcre2_code_free(anything);
    return valid || FAIL(error, STATUS_BAD_INPUT, "line %zu is not UTF-8", line);
}
