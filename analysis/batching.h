// Continuous batching with chunked prefill: which tokens the next forward pass holds. It knows no engine and
// no clock, so that measured and predicted passes can both be scheduled by it.
#pragma once

#include "common/memory.h"

struct batched_request {
    int sequence, prompt_left, answer_left;
};

// The requests under way, the oldest first. Start it with `batch` alone.
struct batcher {
    int batch; // most tokens in one pass; at least the most requests under way
    LIST(struct batched_request) requests;
};

// Both lengths are positive, and the sequence has no other request under way.
void batcher_admit(struct batcher *batcher, int sequence, int prompt_tokens, int answer_tokens);

// One sequence's part of a pass.
struct pass_chunk {
    int sequence, tokens;
    bool gives_token, ends_answer;
};

// Takes the next pass from the requests, and returns how many chunks it has. Every request that is answering
// gets its token, and the prompts share the rest of the batch in the order that they came. So only the last
// chunk can fail to give a token. `chunks` has room for every request.
int batcher_next_pass(struct batcher *batcher, struct pass_chunk *chunks);
