#include "engine/text/text.h"
#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>

// A GGUF header that holds a vocabulary alone.
struct header {
    char *bytes;
    size_t size;
    FILE *stream;
};

struct token_entry {
    const char *text;
    int32_t kind; // 1 normal, 3 control, 4 user-defined, 6 byte
    float score;
};

static void put(struct header *header, uint64_t value, size_t bytes) {
    fwrite(&value, bytes, 1, header->stream);
}

static void put_string(struct header *header, const char *text) {
    put(header, strlen(text), 8);
    fputs(text, header->stream);
}

static void put_text_key(struct header *header, const char *key, const char *text) {
    put_string(header, key);
    put(header, GGUF_STRING, 4);
    put_string(header, text);
}

static void put_array_key(struct header *header, const char *key, enum gguf_kind kind, int count) {
    put_string(header, key);
    put(header, GGUF_ARRAY, 4);
    put(header, kind, 4);
    put(header, count, 8);
}

static const char *const merges[] = {"b c", "a b", "Ġ a", "a a", "Ã ©", "1 2", "12 1", "x y"};

static const char *write_vocabulary(const char *model, const char *pre, const struct token_entry *entries,
                                    int count) {
    struct header header;
    header.stream = open_memstream(&header.bytes, &header.size);
    put(&header, GGUF_MAGIC, 4);
    put(&header, GGUF_VERSION, 4);
    put(&header, 0, 8);
    put(&header, 6, 8);
    put_text_key(&header, "tokenizer.ggml.model", model);
    put_text_key(&header, "tokenizer.ggml.pre", pre);
    put_array_key(&header, "tokenizer.ggml.tokens", GGUF_STRING, count);
    for (int id = 0; id < count; id++) put_string(&header, entries[id].text);
    put_array_key(&header, "tokenizer.ggml.token_type", GGUF_I32, count);
    for (int id = 0; id < count; id++) put(&header, entries[id].kind, 4);
    put_array_key(&header, "tokenizer.ggml.scores", GGUF_F32, count);
    for (int id = 0; id < count; id++) fwrite(&entries[id].score, sizeof(float), 1, header.stream);
    put_array_key(&header, "tokenizer.ggml.merges", GGUF_STRING, COUNT_OF(merges));
    for (int rank = 0; rank < COUNT_OF(merges); rank++) put_string(&header, merges[rank]);
    fclose(header.stream);
    const char *path = scratch_binary(kept_text("%s-%s.gguf", model, pre), header.bytes, header.size);
    free(header.bytes);
    return path;
}

// clang-format off
static const struct token_entry bpe_entries[] = {
    /*  0 */ {"a", 1, 0}, {"b", 1, 0}, {"c", 1, 0}, {"Ġ", 1, 0}, {"Ċ", 1, 0},
    /*  5 */ {"bc", 1, 0}, {"ab", 1, 0}, {"Ġa", 1, 0}, {"aa", 1, 0}, {"Ã", 1, 0},
    /* 10 */ {"©", 1, 0}, {"Ã©", 1, 0}, {"1", 1, 0}, {"2", 1, 0}, {"12", 1, 0},
    /* 15 */ {"121", 1, 0}, {"cab", 1, 0}, {"<|im_end|>", 3, 0}, {"<u>", 4, 0}, {"<u>>", 4, 0},
    /* 20 */ {"č", 1, 0},
};
static const struct token_entry piece_entries[] = {
    /*  0 */ {"<unk>", 2, 0}, {"<s>", 3, 0}, {"▁", 1, -9}, {"a", 1, -9}, {"b", 1, -9},
    /*  5 */ {"▁a", 1, -2}, {"ab", 1, -1}, {"▁▁", 1, -3}, {"<0xC3>", 6, 0}, {"<0xA9>", 6, 0},
    /* 10 */ {"b▁", 1, -4},
};
// clang-format on

static const char *bpe(const char *pre) {
    return write_vocabulary("gpt2", pre, bpe_entries, COUNT_OF(bpe_entries));
}
static const char *pieces(void) {
    return write_vocabulary("llama", "", piece_entries, COUNT_OF(piece_entries));
}

static void assert_ids(struct outcome outcome, const char *ids) {
    assert_succeeded(outcome);
    assert_string_equal(outcome.out, kept_text("%s\n", ids));
}

static void assert_tokens(const char *model, const char *text, const char *ids) {
    assert_ids(MOEBENCH("tokenize", "-m", model, "-p", text), ids);
}

static void merges_go_by_rank_then_from_the_left(void **state) {
    (void)state;
    const char *model = bpe("gpt-2");
    assert_tokens(model, "abc", "0 5");
    assert_tokens(model, "aaa", "8 0");
    assert_tokens(model, "é a  ab\nabc abc abc", "11 7 3 3 6 4 0 5 7 5 7 5");
    assert_tokens(model, "", "");
}

static void each_family_cuts_words_its_own_way(void **state) {
    (void)state;
    assert_tokens(bpe("gpt-2"), "11212", "12 14 14");
    assert_tokens(bpe("glm4"), "22121", "13 13 12 13 12");
    assert_tokens(bpe("qwen2"), "121", "12 13 12");
    assert_tokens(bpe("llama-bpe"), "cab", "16");
    assert_tokens(bpe("glm4"), "cab", "16");
    assert_tokens(bpe("dbrx"), "cab", "2 6");
}

// The scores would merge "ab" first, and the list of merges has "b c" first.
static void gemma_4_merges_characters_by_its_list(void **state) {
    (void)state;
    static const struct token_entry entries[] = {
        {"<pad>", 3, 0}, {"<bos>", 3, 0}, {"a", 1, 0}, {"b", 1, 0},      {"c", 1, 0},
        {"ab", 1, 9},    {"bc", 1, 0},    {"▁", 1, 0}, {"<0xC3>", 6, 0}, {"<0xA9>", 6, 0},
    };
    assert_tokens(write_vocabulary("gemma4", "", entries, COUNT_OF(entries)), "abc abé", "1 2 6 7 5 8 9");
}

static void the_longest_special_token_wins(void **state) {
    (void)state;
    const char *model = bpe("gpt-2"), *text = "a<|im_end|><u><u>>b";
    assert_tokens(model, text, "0 17 18 19 1");
    assert_ids(MOEBENCH("tokenize", "-m", model, "-p", text, "--no-parse-special"), "0 18 19 1");
}

static void sentencepiece_merges_by_score_and_falls_back_to_bytes(void **state) {
    (void)state;
    assert_tokens(pieces(), "ab", "1 2 6");
    assert_tokens(pieces(), "a  b é", "1 5 7 10 8 9");
    assert_ids(MOEBENCH("tokenize", "-m", pieces(), "-p", "b<s>a", "--no-bos", "--json"), "[2,4,1,5]");
}

static void assert_round_trip(const char *model, const char *text, const char *expected) {
    struct error error;
    struct gguf *gguf = gguf_open(model, &error);
    struct tokenizer *tokenizer = tokenizer_open(gguf, &error);
    assert_non_null(tokenizer);
    struct tokens tokens = {0};
    assert_true(tokenizer_encode(tokenizer, (struct gguf_string){text, strlen(text)}, ENCODE_PARSE_SPECIAL,
                                 &tokens, &error));
    char *decoded = calloc(strlen(text) + MAX_TOKEN_BYTES + 2, 1), *end = decoded;
    for (size_t index = 0; index < tokens.count; index++)
        end += tokenizer_decode(tokenizer, tokens.ids[index], end);
    assert_string_equal(decoded, expected);
    free(decoded);
    free(tokens.ids);
    tokenizer_close(tokenizer);
    gguf_close(gguf);
}

static void random_texts_decode_to_themselves(void **state) {
    (void)state;
    static const char *const parts[] = {"a", "b",  " ", "é", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
                                        "c", "\n", "1", "2", "<u>"};
    static char text[1 << 16];
    for (int parts_used = 5; parts_used <= COUNT_OF(parts); parts_used += 5) {
        char *end = text;
        for (int index = 0; index < 2000; index++) end = stpcpy(end, parts[random_at(1, index) % parts_used]);
        assert_round_trip(bpe("kimi-k2"), text, text);
        assert_round_trip(bpe("deepseek-llm"), text, text);
        if (parts_used == 5) assert_round_trip(pieces(), text, kept_text(" %s", text));
    }
    assert_round_trip(bpe("gpt-2"), "a<|im_end|>b", "ab");
}

static void a_file_from_windows_reads_like_a_clean_one(void **state) {
    (void)state;
    const char *model = bpe("gpt-2"), *saved = scratch_text("windows.txt", "\xef\xbb\xbf"
                                                                           "a\r\nb\r\n");
    assert_ids(MOEBENCH("tokenize", "-m", model, "-f", saved), "0 4 1 4");
    assert_ids(MOEBENCH("tokenize", "-m", model, "-f", scratch_text("mac.txt", "a\rb\r")), "0 4 1 4");
    assert_ids(MOEBENCH("tokenize", "-m", model, "-f", saved, "--keep-crlf"), "0 20 4 1 20 4");
}

static void bad_input_is_named(void **state) {
    (void)state;
    const char *model = bpe("gpt-2");
    assert_refused(MOEBENCH("tokenize", "-m", bpe("martian"), "-p", "a"), 2,
                   "unknown pre-tokenizer 'martian'");
    assert_refused(MOEBENCH("tokenize", "-m", write_vocabulary("bert", "", bpe_entries, 2), "-p", "a"), 2,
                   "'bert'");
    assert_refused(MOEBENCH("tokenize", "-m", write_vocabulary("no_vocab", "", NULL, 0), "-p", "a"), 2,
                   "no vocabulary");
    assert_refused(MOEBENCH("tokenize", "-m", model), 2, "--prompt TEXT or --file FILE");
    assert_refused(MOEBENCH("tokenize", "-m", model, "-f", scratch_path("absent.txt")), 2,
                   "absent.txt: No such file");
    assert_refused(MOEBENCH("tokenize", "-m", model, "-f", scratch_text("latin1.txt", "a\n\xe9\n")), 2,
                   "UTF-8");
    assert_refused(MOEBENCH("tokenize", "-m", model, "-p", "a\n\xe9\n"), 2, "line 2 is not UTF-8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(merges_go_by_rank_then_from_the_left),
        cmocka_unit_test(each_family_cuts_words_its_own_way),
        cmocka_unit_test(gemma_4_merges_characters_by_its_list),
        cmocka_unit_test(the_longest_special_token_wins),
        cmocka_unit_test(sentencepiece_merges_by_score_and_falls_back_to_bytes),
        cmocka_unit_test(random_texts_decode_to_themselves),
        cmocka_unit_test(a_file_from_windows_reads_like_a_clean_one),
        cmocka_unit_test(bad_input_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
