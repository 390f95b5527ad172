#include "tests/kernels/emulator/tiles.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/formats/formats.h"

enum { TILES = 8, ROWS = 16, WORDS = 16, ROW_BYTES = 4 * WORDS }; // of palette 1

struct tile {
    int rows, row_bytes; // both 0 in a tile that is not configured
    uint32_t words[ROWS][WORDS];
};

bool emulated_tiles_permitted;
static _Thread_local struct tile tiles[TILES];
static _Thread_local int start_row;

static void require(bool holds, int signal_number, const char *fault) {
    if (holds) return;
    fprintf(stderr, "AMX emulator: %s\n", fault);
    raise(signal_number);
    abort();
}

void emulated_tilerelease(void) {
    memset(tiles, 0, sizeof tiles);
    start_row = 0;
}

void emulated_ldtilecfg(const void *configuration) {
    const uint8_t *bytes = configuration;
    emulated_tilerelease();
    require(bytes[0] <= 1, SIGSEGV, "no such palette");
    if (bytes[0] == 0) return;
    start_row = bytes[1];
    for (int at = 2; at < 64; at++) {
        bool is_shape = (at >= 16 && at < 16 + 2 * TILES) || (at >= 48 && at < 48 + TILES);
        require(is_shape || bytes[at] == 0, SIGSEGV, "a reserved byte of the configuration is set");
    }
    for (int index = 0; index < TILES; index++) {
        struct tile *tile = &tiles[index];
        tile->row_bytes = read_u16(bytes + 16 + 2 * index);
        tile->rows = bytes[48 + index];
        require(tile->row_bytes <= ROW_BYTES && tile->rows <= ROWS, SIGSEGV, "a tile is too large");
        require(!tile->row_bytes == !tile->rows, SIGSEGV, "a tile has only one dimension");
    }
}

static struct tile *configured(int index) {
    require(index >= 0 && index < TILES && tiles[index].rows, SIGILL, "the tile is not configured");
    require(emulated_tiles_permitted, SIGILL, "the process has not asked for tiles");
    return &tiles[index];
}

static struct tile *of_whole_words(int index) {
    require(configured(index)->row_bytes % 4 == 0, SIGILL, "a row is not whole words");
    return &tiles[index];
}

// Loads and stores resume from the start row, as after a page fault.
static int take_start_row(const struct tile *tile) {
    int row = start_row;
    require(row < tile->rows, SIGILL, "the start row is past the tile");
    start_row = 0;
    return row;
}

void emulated_tilezero(int tile) {
    memset(configured(tile)->words, 0, sizeof tiles->words);
    start_row = 0;
}

void emulated_tileloadd(int tile, const void *rows, int64_t stride) {
    struct tile *to = of_whole_words(tile);
    for (int row = take_start_row(to); row < to->rows; row++)
        memcpy(to->words[row], (const uint8_t *)rows + row * stride, to->row_bytes);
}

void emulated_tilestored(int tile, void *rows, int64_t stride) {
    const struct tile *from = of_whole_words(tile);
    for (int row = take_start_row(from); row < from->rows; row++)
        memcpy((uint8_t *)rows + row * stride, from->words[row], from->row_bytes);
}

// Words past a tile's shape are always zero, so the products below may run over whole rows.
static void check_product(int sums, int left, int right) {
    require(sums != left && sums != right && left != right, SIGILL, "a product names one tile twice");
    const struct tile *c = of_whole_words(sums), *a = of_whole_words(left), *b = of_whole_words(right);
    require(c->rows == a->rows && c->row_bytes == b->row_bytes && a->row_bytes / 4 == b->rows, SIGILL,
            "the shapes of a product's tiles do not match");
    start_row = 0;
}

// The left bytes are signed.
static void multiply_bytes(int sums, int left, int right, bool right_is_signed) {
    check_product(sums, left, right);
    int32_t widened[4 * ROWS][WORDS], sign = right_is_signed ? 0x80 : 0;
    for (int depth = 0; depth < 4 * ROWS; depth++)
        for (int lane = 0; lane < WORDS; lane++)
            widened[depth][lane] =
                ((int32_t)(tiles[right].words[depth / 4][lane] >> depth % 4 * 8 & 0xff) ^ sign) - sign;
    for (int row = 0; row < tiles[sums].rows; row++) {
        const int8_t *bytes = (const int8_t *)tiles[left].words[row];
        int32_t dots[WORDS] = {0};
        for (int depth = 0; depth < 4 * ROWS; depth++)
            for (int lane = 0; lane < WORDS; lane++) dots[lane] += bytes[depth] * widened[depth][lane];
        for (int lane = 0; lane < WORDS; lane++) tiles[sums].words[row][lane] += dots[lane];
    }
}

void emulated_tdpbssd(int sums, int left, int right) { multiply_bytes(sums, left, right, true); }
void emulated_tdpbsud(int sums, int left, int right) { multiply_bytes(sums, left, right, false); }

// Subnormals are read and written as zero.
static float normal(uint32_t bits) { return float_from_bits(bits & 0x7f800000 ? bits : bits & 0x80000000); }
static float flushed(float value) { return normal(float_bits(value)); }

// The even and the odd elements are summed apart, and then added to each other and to the tile.
void emulated_tdpbf16ps(int sums, int left, int right) {
    check_product(sums, left, right);
    for (int row = 0; row < tiles[sums].rows; row++) {
        float even[WORDS] = {0}, odd[WORDS] = {0};
        for (int depth = 0; depth < tiles[right].rows; depth++) {
            uint32_t pair = tiles[left].words[row][depth], *pairs = tiles[right].words[depth];
            for (int lane = 0; lane < WORDS; lane++) {
                even[lane] = flushed(fmaf(normal(pair << 16), normal(pairs[lane] << 16), even[lane]));
                odd[lane] =
                    flushed(fmaf(normal(pair & 0xffff0000), normal(pairs[lane] & 0xffff0000), odd[lane]));
            }
        }
        uint32_t *words = tiles[sums].words[row];
        for (int lane = 0; lane < tiles[sums].row_bytes / 4; lane++)
            words[lane] = float_bits(flushed(normal(words[lane]) + flushed(even[lane] + odd[lane])));
    }
}
