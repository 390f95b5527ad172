#include "engine/text/vocabulary.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SPECIAL_BYTES = 1 << 20 }; // all together; Gemma 3's 6,400 take under 100,000
enum { MAX_VOCABULARY = 1 << 20 };    // Gemma 3 has 262,208 tokens

uint64_t hash_text(struct gguf_string text) {
    // An address differs from run to run, so that no file can be made of tokens that collide.
    uint64_t hash = (uintptr_t)hash_text + text.length, tail = 0;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= text.length; at += sizeof word) {
        memcpy(&word, text.text + at, sizeof word);
        hash = random_at(hash, word);
    }
    for (; at < text.length; at++) tail = tail << 8 | (uint8_t)text.text[at];
    return random_at(hash, tail);
}

static int32_t *text_slot(const struct vocabulary *vocabulary, struct gguf_string text) {
    uint64_t mask = ((uint64_t)1 << vocabulary->slot_bits) - 1;
    for (uint64_t index = hash_text(text);; index++) {
        int32_t *slot = &vocabulary->slots[index & mask];
        if (!*slot) return slot;
        struct gguf_string held = vocabulary->texts[*slot - 1];
        if (held.length == text.length && memcmp(held.text, text.text, text.length) == 0) return slot;
    }
}

int32_t vocabulary_find(const struct vocabulary *vocabulary, struct gguf_string text) {
    return *text_slot(vocabulary, text) - 1;
}

// Byte-level BPE spells a visible Latin-1 byte as itself, and the 68 others as U+0100 onwards, in order.
static int character_of_byte(uint8_t byte) {
    if (byte <= ' ') return 0x100 + byte;
    if (byte >= 0x7f && byte <= 0xa0) return 0x121 + byte - 0x7f;
    return byte == 0xad ? 0x143 : byte;
}

static uint8_t byte_of_character(int character) {
    if (character < 0x100) return character;
    if (character < 0x121) return character - 0x100;
    return character < 0x143 ? character - 0x121 + 0x7f : 0xad;
}

int32_t vocabulary_find_bytes(const struct vocabulary *vocabulary, struct gguf_string bytes) {
    if (bytes.length > MAX_TOKEN_BYTES) return NO_TOKEN;
    char spelling[2 * MAX_TOKEN_BYTES];
    size_t length = 0;
    for (size_t at = 0; at < bytes.length; at++) {
        int character = character_of_byte(bytes.text[at]);
        if (character >= 0x80) spelling[length++] = (char)(0xc0 | character >> 6);
        spelling[length++] = (char)(character >= 0x80 ? 0x80 | (character & 0x3f) : character);
    }
    return vocabulary_find(vocabulary, (struct gguf_string){spelling, length});
}

size_t vocabulary_decode(const struct vocabulary *vocabulary, int32_t id, char bytes[MAX_TOKEN_BYTES]) {
    struct gguf_string text = vocabulary->texts[id];
    enum token_kind kind = vocabulary->kinds[id];
    if (kind == TOKEN_BYTE)
        for (int byte = 0; byte < 256; byte++)
            if (vocabulary->byte_tokens[byte] == id) return bytes[0] = (char)byte, 1;
    if (kind != TOKEN_NORMAL && kind != TOKEN_USER_DEFINED) return 0;

    size_t length = 0, mark = strlen(SPACE_MARK);
    bool spells_bytes = kind == TOKEN_NORMAL && !vocabulary->is_sentencepiece;
    for (const char *at = text.text, *end = at + text.length; at < end;) {
        if (vocabulary->is_sentencepiece && (size_t)(end - at) >= mark && memcmp(at, SPACE_MARK, mark) == 0) {
            bytes[length++] = ' ';
            at += mark;
        } else if (spells_bytes && end - at >= 2 && (at[0] & 0xe0) == 0xc0) {
            bytes[length++] = (char)byte_of_character((at[0] & 0x1f) << 6 | (at[1] & 0x3f));
            at += 2;
        } else {
            bytes[length++] = *at++;
        }
    }
    return length;
}

// An optional array with one number a token.
static bool find_numbers(const struct gguf *gguf, const char *key, int count, const struct gguf_value **value,
                         struct error *error) {
    *value = gguf_find(gguf, key);
    return !*value || ((*value)->kind != GGUF_STRING && (*value)->count == (uint64_t)count) ||
           FAIL(error, STATUS_BAD_INPUT, "%s does not hold one number for each of %d tokens", key, count);
}

static bool read_tokens(const struct gguf *gguf, struct vocabulary *vocabulary, struct error *error) {
    const struct gguf_value *texts = gguf_find(gguf, "tokenizer.ggml.tokens"), *kinds, *scores;
    if (!texts || texts->kind != GGUF_STRING || texts->count == 0)
        return FAIL(error, STATUS_BAD_INPUT, "tokenizer.ggml.tokens is not a list of strings");
    int count = vocabulary->count = (int)texts->count;
    if (count > MAX_VOCABULARY)
        return FAIL(error, STATUS_BAD_INPUT, "%d tokens; the limit is %d", count, MAX_VOCABULARY);
    if (!find_numbers(gguf, "tokenizer.ggml.token_type", count, &kinds, error) ||
        !find_numbers(gguf, "tokenizer.ggml.scores", count, &scores, error))
        return false;
    vocabulary->texts = allocate(count, sizeof *vocabulary->texts);
    vocabulary->kinds = allocate(count, sizeof *vocabulary->kinds);
    vocabulary->scores = allocate(count, sizeof *vocabulary->scores);
    vocabulary->slot_bits = table_bits(count);
    vocabulary->slots = allocate((size_t)1 << vocabulary->slot_bits, sizeof *vocabulary->slots);
    const uint8_t *cursor = texts->data;
    for (int id = 0; id < count; id++) {
        struct gguf_string text = vocabulary->texts[id] = gguf_next_string(&cursor);
        if (text.length > MAX_TOKEN_BYTES)
            return FAIL(error, STATUS_BAD_INPUT, "token %d has %zu bytes; the limit is %d", id, text.length,
                        MAX_TOKEN_BYTES);
        double kind = kinds ? gguf_number(kinds, id) : TOKEN_NORMAL;
        vocabulary->kinds[id] = kind >= TOKEN_NORMAL && kind <= TOKEN_BYTE ? (uint8_t)kind : TOKEN_UNUSED;
        vocabulary->scores[id] = scores ? (float)gguf_number(scores, id) : 0;
        *text_slot(vocabulary, text) = id + 1;
    }
    return true;
}

// `merge` is "LEFT RIGHT". One that names no tokens can never apply.
static void add_merge(struct vocabulary *vocabulary, struct gguf_string merge, int rank) {
    if (merge.length < 3 || merge.length > MAX_TOKEN_BYTES + 1) return;
    const char *space = memchr(merge.text + 1, ' ', merge.length - 1);
    if (!space) return;
    struct gguf_string first = {merge.text, space - merge.text};
    struct gguf_string second = {space + 1, merge.length - first.length - 1};
    char joined[MAX_TOKEN_BYTES];
    memcpy(mempcpy(joined, first.text, first.length), second.text, second.length);
    int32_t left = vocabulary_find(vocabulary, first), right = vocabulary_find(vocabulary, second);
    int32_t token = vocabulary_find(vocabulary, (struct gguf_string){joined, merge.length - 1});
    if (left == NO_TOKEN || right == NO_TOKEN || token == NO_TOKEN) return;
    struct pair_entry *entry = pair_slot(&vocabulary->merges, left, right);
    if (!entry->key) *entry = (struct pair_entry){pair_key(left, right), rank, token};
}

static bool index_merges(const struct gguf *gguf, struct vocabulary *vocabulary, struct error *error) {
    const struct gguf_value *merges = gguf_find(gguf, "tokenizer.ggml.merges");
    if (!merges || merges->kind != GGUF_STRING)
        return FAIL(error, STATUS_BAD_INPUT, "tokenizer.ggml.merges is not a list of strings");
    vocabulary->merges = pair_table_create(merges->count);
    const uint8_t *cursor = merges->data;
    for (int rank = 0; rank < (int)merges->count; rank++)
        add_merge(vocabulary, gguf_next_string(&cursor), rank);
    return true;
}

static void index_bytes(struct vocabulary *vocabulary) {
    for (int byte = 0; byte < 256; byte++)
        vocabulary->byte_tokens[byte] =
            vocabulary_find_bytes(vocabulary, (struct gguf_string){&(char){(char)byte}, 1});
}

static void index_sentencepiece(struct vocabulary *vocabulary) {
    for (int byte = 0; byte < 256; byte++) {
        char name[8];
        size_t length = snprintf(name, sizeof name, "<0x%02X>", byte);
        vocabulary->byte_tokens[byte] = vocabulary_find(vocabulary, (struct gguf_string){name, length});
    }
    for (int id = 0; id < vocabulary->count; id++) {
        const char *text = vocabulary->texts[id].text;
        for (size_t at = 1; at < vocabulary->texts[id].length; at++)
            vocabulary->joins[(uint8_t)text[at - 1]][(uint8_t)text[at]] = true;
    }
}

// A special token is cut out of UTF-8 text, so it has to start and end with a character.
static bool is_special(const struct vocabulary *vocabulary, int id) {
    struct gguf_string text = vocabulary->texts[id];
    return vocabulary->kinds[id] >= TOKEN_UNKNOWN && vocabulary->kinds[id] <= TOKEN_USER_DEFINED &&
           text.length > 0 && !continues_character(text.text[0]);
}

static bool index_specials(struct vocabulary *vocabulary, struct error *error) {
    size_t bytes = 0;
    for (int id = 0; id < vocabulary->count; id++)
        if (is_special(vocabulary, id)) bytes += vocabulary->texts[id].length;
    if (bytes > MAX_SPECIAL_BYTES)
        return FAIL(error, STATUS_BAD_INPUT, "the special tokens have %zu bytes; the limit is %d", bytes,
                    MAX_SPECIAL_BYTES);
    vocabulary->specials = pair_table_create(bytes);
    int32_t nodes = 0;
    for (int id = 0; id < vocabulary->count; id++) {
        if (!is_special(vocabulary, id)) continue;
        struct gguf_string text = vocabulary->texts[id];
        vocabulary->starts_special[(uint8_t)text.text[0]] = true;
        int32_t node = 0;
        for (size_t at = 0; at < text.length; at++) {
            uint8_t byte = text.text[at];
            struct pair_entry *entry = pair_slot(&vocabulary->specials, node, byte);
            if (!entry->key) *entry = (struct pair_entry){pair_key(node, byte), ++nodes, NO_TOKEN};
            if (at + 1 == text.length) entry->token = id;
            node = entry->rank;
        }
    }
    return true;
}

int32_t vocabulary_match_special(const struct vocabulary *vocabulary, struct gguf_string text,
                                 bool controls) {
    int32_t longest = NO_TOKEN, node = 0;
    for (size_t at = 0; at < text.length; at++) {
        const struct pair_entry *entry = pair_slot(&vocabulary->specials, node, (uint8_t)text.text[at]);
        if (!entry->key) break;
        node = entry->rank;
        if (entry->token == NO_TOKEN || (at + 1 < text.length && continues_character(text.text[at + 1])))
            continue;
        if (controls || vocabulary->kinds[entry->token] == TOKEN_USER_DEFINED) longest = entry->token;
    }
    return longest;
}

bool vocabulary_read(const struct gguf *gguf, struct vocabulary *vocabulary, struct error *error) {
    struct gguf_string model = gguf_text(gguf_find(gguf, "tokenizer.ggml.model"));
    if (model.length == 0 || gguf_string_equals(model, "no_vocab") || gguf_string_equals(model, "none"))
        return FAIL(error, STATUS_BAD_INPUT,
                    "the model has no vocabulary; text needs a trained model's GGUF file");
    vocabulary->lists_merges = !gguf_string_equals(model, "llama");
    vocabulary->is_sentencepiece = !vocabulary->lists_merges || gguf_string_equals(model, "gemma4");
    if (!vocabulary->is_sentencepiece && !gguf_string_equals(model, "gpt2"))
        return FAIL(error, STATUS_BAD_INPUT,
                    "unknown tokenizer '%.*s'; the known ones are gpt2, llama and gemma4",
                    (int)MIN(model.length, 40), model.text);
    if (!read_tokens(gguf, vocabulary, error) || !index_specials(vocabulary, error)) return false;
    (vocabulary->is_sentencepiece ? index_sentencepiece : index_bytes)(vocabulary);
    return !vocabulary->lists_merges || index_merges(gguf, vocabulary, error);
}

void vocabulary_free(struct vocabulary *vocabulary) {
    free(vocabulary->texts);
    free(vocabulary->kinds);
    free(vocabulary->scores);
    free(vocabulary->slots);
    free(vocabulary->merges.slots);
    free(vocabulary->specials.slots);
}
