// Wide attention on bf16 tiles, for any number of queries.
#include "kernels/x86/amx/square.h"

#define BAND_TILES "kernels/x86/amx/band_tiles.h"
#include "kernels/vector/wide_attention.h"

static struct attention_arithmetic arithmetic_on_tiles(enum kv_type kv, int rows) {
    (void)kv, (void)rows;
    return (struct attention_arithmetic){ARITHMETIC_BF16, ARITHMETIC_BF16};
}

static void begin_on_tiles(struct attention *attention, const float *const *queries, float scale) {
    int rows = (int)round_up(attention->rows, BAND);
    for (int row = 0; row < rows; row++) {
        attention->positions[row] = attention->positions[MIN(row, attention->rows - 1)];
        attention->maximums[row] = LOWEST_SCORE;
        attention->sums[row] = 0;
    }
    memset(attention->outputs, 0, sizeof(float) * rows * kv_padded(attention->value_size));
    wide_begin(attention, queries, scale);
}

static void absorb_on_tiles(struct attention *attention, const uint8_t *rows, int position, int count) {
    square_configure(STRIPE);
    wide_absorb(attention, rows, position, count);
    TILE_RELEASE();
}

void install_amx_attention(struct kernels *kernels) {
    kernels->attention_arithmetic = arithmetic_on_tiles;
    kernels->attention_begin = begin_on_tiles;
    kernels->attention_update = absorb_on_tiles;
    kernels->attention_finish = wide_finish;
}
