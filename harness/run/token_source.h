// The tokens that timed passes are fed. A repeated token would choose the same experts again, and they
// would come from the cache.
#pragma once

#include "engine/text/text.h"

struct token_source {
    int32_t *cycle;
    size_t length, next;
};

// Goes round `text`, or where that is NULL, round the vocabulary in a random order.
struct token_source token_source_open(const struct tokens *text, int vocabulary, uint64_t seed);
void token_source_take(struct token_source *source, int32_t *tokens, int count);
void token_source_close(struct token_source *source);
