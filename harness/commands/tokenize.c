#include "harness/cli/session.h"

// printf would take as long as the tokenizer.
static void print_id(uint32_t id) {
    char digits[10], *end = digits + sizeof digits, *first = end;
    do *--first = (char)('0' + id % 10);
    while (id /= 10);
    while (first < end) putchar_unlocked(*first++);
}

static void print_ids(struct tokens tokens, bool json) {
    if (json) putchar('[');
    for (size_t index = 0; index < tokens.count; index++) {
        if (index > 0) putchar_unlocked(json ? ',' : ' ');
        print_id(tokens.ids[index]);
    }
    puts(json ? "]" : "");
}

bool tokenize_command(int argc, char **argv, struct error *error) {
    const char *path = NULL;
    struct prompt prompt = {0};
    bool no_begin = false, no_special = false, keep_crlf = false, count = false, json = false;
    // clang-format off
    const struct option_row rows[] = {
        {"model", 'm', "FILE", "A GGUF file; it may hold a vocabulary alone", parse_text, &path, .required = true},
        prompt_text_option(&prompt),
        prompt_file_option(&prompt),
        {"no-bos", 0, NULL, "Leave out the token that the model wants first", parse_flag, &no_begin, .required = false},
        {"no-parse-special", 0, NULL, "Treat control tokens in the text as text", parse_flag, &no_special,
         .required = false},
        {"keep-crlf", 0, NULL, "Do not read a file's CRLF as LF", parse_flag, &keep_crlf, .required = false},
        {"count", 0, NULL, "Print only the number of tokens", parse_flag, &count, .required = false},
        {"json", 0, NULL, "Print the ids as a JSON array", parse_flag, &json, .required = false},
        {0},
    };
    // clang-format on
    const struct usage usage = {"Prints the token ids of a text, with the model's own vocabulary.",
                                "  moebench tokenize -m model.gguf -p 'Hello, world'\n"
                                "  moebench tokenize -m model.gguf -f book.txt --count",
                                .rows = rows};
    if (!options_parse(argc, argv, &usage, error)) return false;
    struct gguf *gguf = gguf_open(path, error);
    if (!gguf) return false;
    unsigned flags = (no_begin ? 0 : ENCODE_ADD_BEGIN) | (no_special ? 0 : ENCODE_PARSE_SPECIAL) |
                     (keep_crlf ? ENCODE_KEEP_CRLF : 0);
    bool done = prompt_open(&prompt, gguf, path, flags, error);
    if (done && count) printf("%zu\n", prompt.tokens.count);
    if (done && !count) print_ids(prompt.tokens, json);
    prompt_close(&prompt);
    gguf_close(gguf);
    return done;
}
