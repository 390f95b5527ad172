#include "engine/text/vocabulary.h"

#include <stdlib.h>
#include <string.h>

enum { RECENT_WORDS = 1 << 16, RECENT_WORD_BYTES = 54 }; // an entry is a cache line

// A word met before, whose tokens are already in the output.
struct recent_word {
    size_t first;
    uint8_t count, length;
    char text[RECENT_WORD_BYTES];
};

// Indexed by the byte of the word at which it starts.
struct symbol {
    int32_t token;
    int previous, length; // the length is 0 once it has merged into the one before
};

struct pending_merge {
    float rank; // the lowest merges first, then the leftmost
    int left, length;
    int32_t token;
};

struct merger {
    const struct vocabulary *vocabulary;
    bool whole_words;
    struct tokens *tokens;
    struct gguf_string word;
    struct symbol *symbols;     // [capacity]
    struct pending_merge *heap; // [2 * capacity]: a merge takes one and offers two
    size_t capacity, heap_size;
    struct recent_word recent[RECENT_WORDS];
};

struct merger *merger_create(const struct vocabulary *vocabulary, bool whole_words, struct tokens *tokens) {
    struct merger *merger = allocate(1, sizeof *merger);
    merger->vocabulary = vocabulary;
    merger->whole_words = whole_words;
    merger->tokens = tokens;
    return merger;
}

void merger_free(struct merger *merger) {
    free(merger->symbols);
    free(merger->heap);
    free(merger);
}

static bool precedes(struct pending_merge first, struct pending_merge second) {
    return first.rank < second.rank || (first.rank == second.rank && first.left < second.left);
}

static void push(struct merger *merger, struct pending_merge merge) {
    size_t at = merger->heap_size++;
    for (; at > 0 && precedes(merge, merger->heap[(at - 1) / 2]); at = (at - 1) / 2)
        merger->heap[at] = merger->heap[(at - 1) / 2];
    merger->heap[at] = merge;
}

static struct pending_merge pop(struct merger *merger) {
    struct pending_merge *heap = merger->heap, best = heap[0], last = heap[--merger->heap_size];
    size_t at = 0;
    for (size_t child = 1; child < merger->heap_size; at = child, child = 2 * at + 1) {
        child += child + 1 < merger->heap_size && precedes(heap[child + 1], heap[child]);
        if (!precedes(heap[child], last)) break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return best;
}

// The symbol after the one at `left`, or NULL.
static struct symbol *next_symbol(const struct merger *merger, int left) {
    size_t right = (size_t)left + merger->symbols[left].length;
    return right < merger->word.length ? &merger->symbols[right] : NULL;
}

// Queues the merge of the symbol at `left` with the next, if the vocabulary has one.
static void offer(struct merger *merger, int left) {
    const struct vocabulary *vocabulary = merger->vocabulary;
    const struct symbol *first = &merger->symbols[left], *second = next_symbol(merger, left);
    if (!second) return;
    int length = first->length + second->length;
    if (!vocabulary->lists_merges) {
        int32_t token = vocabulary_find(vocabulary, (struct gguf_string){merger->word.text + left, length});
        if (token != NO_TOKEN)
            push(merger, (struct pending_merge){-vocabulary->scores[token], left, length, token});
    } else if (first->token != NO_TOKEN && second->token != NO_TOKEN) {
        const struct pair_entry *merge = pair_slot(&vocabulary->merges, first->token, second->token);
        if (merge->key) push(merger, (struct pending_merge){(float)merge->rank, left, length, merge->token});
    }
}

// BPE starts from bytes, SentencePiece from characters.
static void start_symbols(struct merger *merger) {
    const struct vocabulary *vocabulary = merger->vocabulary;
    struct gguf_string word = merger->word;
    if (word.length > merger->capacity) {
        merger->capacity = 2 * word.length;
        merger->symbols = reallocate(merger->symbols, merger->capacity, sizeof *merger->symbols);
        merger->heap = reallocate(merger->heap, 2 * merger->capacity, sizeof *merger->heap);
    }
    for (int at = 0, previous = -1; at < (int)word.length;) {
        int length = 1;
        int32_t token = vocabulary->byte_tokens[(uint8_t)word.text[at]];
        if (vocabulary->is_sentencepiece) {
            while (at + length < (int)word.length && continues_character(word.text[at + length])) length++;
            token = vocabulary_find(vocabulary, (struct gguf_string){word.text + at, length});
        }
        merger->symbols[at] = (struct symbol){token, previous, length};
        if (previous >= 0) offer(merger, previous);
        previous = at;
        at += length;
    }
}

static void merge_symbols(struct merger *merger) {
    while (merger->heap_size > 0) {
        struct pending_merge best = pop(merger);
        struct symbol *first = &merger->symbols[best.left];
        struct symbol *second = first->length ? next_symbol(merger, best.left) : NULL;
        if (!second || first->length + second->length != best.length) continue; // one has merged since
        first->token = best.token;
        first->length = best.length;
        second->length = 0;
        struct symbol *third = next_symbol(merger, best.left);
        if (third) third->previous = best.left;
        if (first->previous >= 0) offer(merger, first->previous);
        offer(merger, best.left);
    }
}

// A symbol that is no token is written as bytes; a byte that is no token is dropped, as the publishers do.
static void append_symbols(struct merger *merger) {
    for (size_t at = 0; at < merger->word.length; at += merger->symbols[at].length) {
        struct symbol symbol = merger->symbols[at];
        if (symbol.token != NO_TOKEN) tokens_append(merger->tokens, symbol.token);
        for (int offset = 0; symbol.token == NO_TOKEN && offset < symbol.length; offset++) {
            int32_t token = merger->vocabulary->byte_tokens[(uint8_t)merger->word.text[at + offset]];
            if (token != NO_TOKEN) tokens_append(merger->tokens, token);
        }
    }
}

static void append_word(struct merger *merger, struct gguf_string word) {
    int32_t whole = merger->whole_words ? vocabulary_find_bytes(merger->vocabulary, word) : NO_TOKEN;
    if (whole != NO_TOKEN) {
        tokens_append(merger->tokens, whole);
        return;
    }
    merger->word = word;
    start_symbols(merger);
    merge_symbols(merger);
    append_symbols(merger);
}

void merger_add_word(struct merger *merger, struct gguf_string word) {
    struct tokens *tokens = merger->tokens;
    if (word.length > RECENT_WORD_BYTES) {
        append_word(merger, word);
        return;
    }
    struct recent_word *recent = &merger->recent[hash_text(word) % RECENT_WORDS];
    if (recent->length == word.length && memcmp(recent->text, word.text, word.length) == 0) {
        for (int index = 0; index < recent->count; index++)
            tokens_append(tokens, tokens->ids[recent->first + index]);
        return;
    }
    recent->first = tokens->count;
    append_word(merger, word);
    recent->count = (uint8_t)(tokens->count - recent->first);
    recent->length = (uint8_t)word.length;
    memcpy(recent->text, word.text, word.length);
}
