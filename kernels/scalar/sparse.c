// The parts of sparse attention that are the same for every ISA: they arrange data for its attention kernels.
#include <string.h>

#include "kernels/kernels.h"

void indexer_begin(const struct kernels *kernels, struct attention *attention, const struct indexer *job) {
    const float *queries[MAX_ATTENTION_ROWS];
    int per_token = indexer_token_rows(job);
    attention->rows = indexer_rows(job->tokens * per_token);
    for (int row = 0; row < attention->rows; row++)
        queries[row] = job->queries + MIN(row / per_token, job->tokens - 1) * job->query_stride +
                       MIN(row % per_token, job->heads - 1) * attention->key_size;
    kernels->attention_begin(attention, queries, 1);
}

// Copying a row costs a hundredth of what 64 heads then do with it.
void attention_update_listed(const struct kernels *kernels, struct attention *attention,
                             const uint8_t *const *rows, int count, uint8_t *gathered) {
    for (int first = 0; first < count; first += ATTENTION_BLOCK) {
        int block = MIN(ATTENTION_BLOCK, count - first);
        for (int row = 0; row < round_up(block, ATTENTION_STEP); row++)
            memcpy(gathered + row * attention->row_bytes, rows[first + MIN(row, block - 1)],
                   attention->row_bytes);
        for (int row = 0; row < round_up(attention->rows, ATTENTION_STEP); row++)
            attention->positions[row] = block - 1;
        attention->upcoming =
            (struct listed_rows){rows + first + block, MIN(ATTENTION_BLOCK, count - first - block)};
        kernels->attention_update(attention, gathered, 0, block);
    }
}
