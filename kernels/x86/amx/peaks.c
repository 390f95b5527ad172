#include "kernels/peaks.h"

#include "kernels/x86/amx/square.h"

// One product a round, with no loads between. Operands are not zeros, on which the unit draws less power.
INLINE double multiply_tiles(int rounds, enum word_format format, int operand_bytes) {
    _Alignas(CACHE_LINE) uint16_t words[STRIPE][VECTOR_BYTES / 2];
    for (int at = 0; at < STRIPE * VECTOR_BYTES / 2; at++)
        words[at % STRIPE][at / STRIPE] = 0x3c00 | (at * 0x9e37 & 0x81ff); // as bf16, about 0.01
    square_configure(STRIPE);
    TILE_LOAD(UPPER_ITEMS, words, VECTOR_BYTES);
    TILE_LOAD(LOWER_ITEMS, words, VECTOR_BYTES);
    TILE_LOAD(LEFT_WORDS, words, VECTOR_BYTES);
    TILE_LOAD(RIGHT_WORDS, words, VECTOR_BYTES);
    int done = 0;
    for (; done < rounds; done += 4) {
        SQUARE_DOT(format, UPPER_LEFT, UPPER_ITEMS, LEFT_WORDS);
        SQUARE_DOT(format, UPPER_RIGHT, UPPER_ITEMS, RIGHT_WORDS);
        SQUARE_DOT(format, LOWER_LEFT, LOWER_ITEMS, LEFT_WORDS);
        SQUARE_DOT(format, LOWER_RIGHT, LOWER_ITEMS, RIGHT_WORDS);
    }
    TILE_RELEASE();
    return 2.0 * done * STRIPE * LANES * VECTOR_BYTES / operand_bytes;
}

double peak_int8_amx(int rounds) { return multiply_tiles(rounds, SIGNED_BYTES, 1); }
double peak_bf16_amx(int rounds) { return multiply_tiles(rounds, BF16_PAIRS, 2); }
