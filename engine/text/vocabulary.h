// What the files of the tokenizer share.
#pragma once

#include "common/base.h"
#include "common/memory.h"
#include "engine/text/text.h"

// ---- A hash table from two small numbers to two others, whose size is fixed when it is made.

struct pair_entry {
    uint64_t key; // 0 in a free slot
    int32_t rank, token;
};

struct pair_table {
    struct pair_entry *slots;
    int bits;
};

// The bits of an index into a table that stays at most half full.
static inline int table_bits(size_t entries) { return 65 - __builtin_clzll(entries | 1); }

static inline struct pair_table pair_table_create(size_t entries) {
    int bits = table_bits(entries);
    return (struct pair_table){allocate((size_t)1 << bits, sizeof(struct pair_entry)), bits};
}

static inline uint64_t pair_key(int32_t left, int32_t right) {
    return 1ULL << 63 | (uint64_t)(uint32_t)left << 31 | (uint32_t)right;
}

// The pair's entry, or the free slot where it belongs. Neither number is negative.
static inline struct pair_entry *pair_slot(const struct pair_table *table, int32_t left, int32_t right) {
    uint64_t key = pair_key(left, right), mask = ((uint64_t)1 << table->bits) - 1;
    uint64_t index = random_at((uintptr_t)table->slots, key) & mask; // a seed that no file can foresee
    while (table->slots[index].key && table->slots[index].key != key) index = (index + 1) & mask;
    return &table->slots[index];
}

// ---- The tokens of a GGUF header, indexed for encoding.

// The values are those of `tokenizer.ggml.token_type`.
enum token_kind {
    TOKEN_NORMAL = 1,
    TOKEN_UNKNOWN,
    TOKEN_CONTROL,
    TOKEN_USER_DEFINED,
    TOKEN_UNUSED,
    TOKEN_BYTE
};

#define SPACE_MARK "\xe2\x96\x81" // U+2581, SentencePiece's spelling of a space

struct vocabulary {
    bool is_sentencepiece; // spelled in characters, with SPACE_MARK and byte tokens; else in bytes
    bool lists_merges;     // BPE; else the scores decide. Gemma 4 has SentencePiece's spelling and a list.
    int count;
    struct gguf_string *texts; // as the file spells them
    uint8_t *kinds;
    float *scores;  // SentencePiece: the highest merges first
    int32_t *slots; // hash table of 1 + id, by text
    int slot_bits;
    int32_t byte_tokens[256];
    struct pair_table merges; // BPE: (left, right) to the rank of the merge and its result

    // The special tokens as a trie: (node, byte) to the next node, in `rank`, and the token that ends there.
    struct pair_table specials;
    bool starts_special[256];

    // SentencePiece: whether any token has a character that ends in the first byte before one that starts
    // with the second. Where none has, the text can be cut without changing its tokens.
    bool joins[256][256];
};

// On failure the vocabulary still needs vocabulary_free.
bool vocabulary_read(const struct gguf *gguf, struct vocabulary *vocabulary, struct error *error);
void vocabulary_free(struct vocabulary *vocabulary);

int32_t vocabulary_find(const struct vocabulary *vocabulary, struct gguf_string text);

// The token that spells these raw bytes in a byte-level vocabulary, or NO_TOKEN.
int32_t vocabulary_find_bytes(const struct vocabulary *vocabulary, struct gguf_string bytes);

// The longest special token that `text` starts with, or NO_TOKEN. User-defined ones count in any case.
int32_t vocabulary_match_special(const struct vocabulary *vocabulary, struct gguf_string text, bool controls);

size_t vocabulary_decode(const struct vocabulary *vocabulary, int32_t id, char bytes[MAX_TOKEN_BYTES]);

uint64_t hash_text(struct gguf_string text);

static inline bool continues_character(char byte) { return (byte & 0xc0) == 0x80; }

// ---- One word to tokens: neighbouring symbols merge, best pair first, until none can.

// Scratch space, and the words already merged in one text.
struct merger;

// `tokens` only grows while the merger lives. With `whole_words`, a word that is a token skips merging.
struct merger *merger_create(const struct vocabulary *vocabulary, bool whole_words, struct tokens *tokens);
void merger_free(struct merger *merger);

// Appends the word's tokens. It is raw bytes for BPE, and has SPACE_MARK for spaces in SentencePiece.
void merger_add_word(struct merger *merger, struct gguf_string word);

// ---- Cuts text into the words that BPE merges within, by each model family's own patterns.

struct pre_tokenizer;

// `name` is the value of `tokenizer.ggml.pre`.
struct pre_tokenizer *pre_tokenizer_open(struct gguf_string name, struct error *error);
void pre_tokenizer_close(struct pre_tokenizer *pre);

// What the family's name implies and a file may not say.
bool pre_tokenizer_keeps_whole_words(const struct pre_tokenizer *pre);
bool pre_tokenizer_adds_begin(const struct pre_tokenizer *pre);

// Hands each word of `text`, which has passed check_utf8, to the merger.
bool pre_tokenizer_split(const struct pre_tokenizer *pre, struct gguf_string text, struct merger *merger,
                         struct error *error);

bool check_utf8(struct gguf_string text, struct error *error);
