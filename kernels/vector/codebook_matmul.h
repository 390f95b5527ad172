// The i-quants on x86. One token decodes them in registers. For more, a K-panel is decoded into the L1 cache,
// and the types then share their register tiles, which keeps the code small.
#pragma once

#include "kernels/vector/quantised_matmul.h"

typedef struct unpacked_rows unpacked_panel[PANEL_ROWS / TILE_ROWS];

INLINE void decoded_tiles(struct type_traits type, const struct k_panel *k_panel, unpacked_panel weights) {
    for (struct tile_walk tiles = tiles_of(k_panel); next_tile(&tiles);)
        for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS)
            if (tiles.count == 2)
                gemm_tile(2, type, k_panel, &tiles, &weights[row / TILE_ROWS], row);
            else
                FOR_TILE_TOKENS(tiles.count, gemm_tile, type, k_panel, &tiles, &weights[row / TILE_ROWS],
                                row);
}

// Each is compiled for one type, and serves all that have its groups and its width of sums.
#define DEFINE_TILES(name, type)                                                                             \
    __attribute__((noinline)) KERNEL(name, const struct k_panel *k_panel, unpacked_panel weights) {          \
        decoded_tiles(type_traits[type], k_panel, weights);                                                  \
    }
DEFINE_TILES(matmul_groups_of_16, TYPE_IQ2_XS)
DEFINE_TILES(matmul_groups_of_32, TYPE_IQ2_XXS)
DEFINE_TILES(matmul_narrow_groups_of_16, TYPE_IQ1_M)
DEFINE_TILES(matmul_narrow_groups_of_32, TYPE_IQ1_S)

INLINE void codebook_matmul(struct type_traits type, const struct k_panel *k_panel) {
    if (k_panel->tokens == 1) {
        for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS) gemv_tile(1, type, k_panel, row);
        return;
    }
    unpacked_panel weights;
    for (int row = 0; row < PANEL_ROWS; row += TILE_ROWS) {
        struct unpacked_rows *to = &weights[row / TILE_ROWS];
        unpack_block_scales(type, k_panel->weights, row, 0, to);
        for (int span = 0; span < CHUNK_SPANS; span++) expand_span(type, k_panel->weights, row, span, to);
    }
    if (scales_in_integers(type))
        (type.group == 16 ? matmul_narrow_groups_of_16 : matmul_narrow_groups_of_32)(k_panel, weights);
    else
        (type.group == 16 ? matmul_groups_of_16 : matmul_groups_of_32)(k_panel, weights);
}

#define DEFINE_CODEBOOK_MATMUL(type, name, ...)                                                              \
    KERNEL(matmul_##name, const struct k_panel *k_panel) { codebook_matmul(type_traits[type], k_panel); }
CODEBOOK_TYPES(DEFINE_CODEBOOK_MATMUL)

KERNEL(matmul_codebook, const struct matmul *job) {
    static k_panel_kernel *const kernels[TYPE_COUNT] = {CODEBOOK_TYPES(MATMUL_OF)};
    walk_panels(job, kernels[job->type]);
}

static inline void install_codebook_matmuls(struct kernels *kernels) {
    for (int type = 0; type < TYPE_COUNT; type++)
        if (has_codebook(type_traits[type])) kernels->matmul[type] = matmul_codebook;
}
