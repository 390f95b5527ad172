#include "kernels/formats/formats.h"
#include "tests/kernels/harness.h"

struct weights_case {
    enum tensor_type type;
    int rows, columns;
    uint8_t *panels;
    float *values; // [rows][columns], read from the stored rows and not from the panels
};

static uint8_t *random_rows(enum tensor_type type, int rows, int columns) {
    struct gguf_tensor tensor = {
        .name = "test", .type_id = type_traits[type].gguf_id, .dimensions = {columns, rows, 1, 1}};
    struct synthetic_tensor synthetic =
        synthetic_open(&(struct hparams){.architecture = &(struct architecture){0}}, &tensor);
    uint8_t *stored = guarded(rows * stored_bytes(type, columns));
    synthetic_rows(&synthetic, 0, rows, stored);
    synthetic_close(&synthetic);
    return stored;
}

static struct weights_case pack_weights(enum tensor_type type, const uint8_t *stored, int rows, int columns) {
    size_t row_bytes = stored_bytes(type, columns), bytes = panel_bytes(type_traits[type], columns);
    struct weights_case weights = {type, rows, columns, guarded(divide_up(rows, PANEL_ROWS) * bytes),
                                   guarded(sizeof(float) * rows * columns)};
    for (int row = 0; row < rows; row += PANEL_ROWS)
        pack_panel(type, stored + row * row_bytes, MIN(PANEL_ROWS, rows - row), columns,
                   weights.panels + row / PANEL_ROWS * bytes);
    dequantise(type, stored, (size_t)rows * columns, weights.values);
    return weights;
}

static struct weights_case make_weights(enum tensor_type type, int rows, int columns) {
    return pack_weights(type, random_rows(type, rows, columns), rows, columns);
}

static void matmul(const struct kernels *kernels, const struct weights_case *weights, const float *input,
                   int tokens, struct destination to) {
    size_t bytes = chunk_bytes(type_traits[weights->type]);
    struct activations activations = {guarded_stale(divide_up(weights->columns, CHUNK) * tokens * bytes),
                                      tokens * bytes};
    for (int token = 0; token < tokens; token++)
        kernels->quantise[weights->type](
            weights->type, input + token * weights->columns, weights->columns,
            (struct activations){activations.chunks + token * bytes, activations.chunk_stride});
    kernels->matmul[weights->type](&(struct matmul){weights->type, weights->panels, .rows = weights->rows,
                                                    weights->columns, tokens, activations, to});
}

static int awkward_columns(enum tensor_type type) {
    return type_traits[type].block == 1 ? 301 : type_traits[type].block == 32 ? 352 : 512;
}

static void packing_keeps_every_value(void **state) {
    (void)state;
    for (int type = 0; type < TYPE_COUNT; type++, release_guarded()) {
        struct weights_case weights = make_weights(type, PANEL_ROWS - 1, awkward_columns(type));
        float *row_values = guarded(weights.columns * sizeof(float));
        for (int row = 0; row < weights.rows; row++) {
            unpack_row(type, weights.panels, row, weights.columns, row_values);
            assert_memory_equal(row_values, weights.values + row * weights.columns,
                                weights.columns * sizeof(float));
        }
        uint64_t padding = type == TYPE_IQ4_XS ? 2 : 0;
        assert_int_equal(panel_bytes(type_traits[type], CHUNK),
                         PANEL_ROWS * (stored_bytes(type, CHUNK) + padding));
    }
}

// Whole numbers with a 127 in every span survive both int8 and bf16, so the matmul must be exact to fp32.
static void matmuls_equal_the_exact_sums(void **state) {
    const struct kernels *kernels = tested(state);
    static const int token_counts[] = {1, 2, 3, 4, 5, 6, 7, 13, 17, 33, 49, 97, MAX_MATMUL_TOKENS};
    for (int type = 0; type < TYPE_COUNT; type++)
        for (int index = 0; index < COUNT_OF(token_counts); index++, release_guarded()) {
            // A token or two are walked in several streams, which 7 panels do not fill evenly.
            int tokens = token_counts[index], rows = tokens <= 2 ? 203 : 43, columns = awkward_columns(type);
            struct weights_case weights = make_weights(type, rows, columns);
            float *input = guarded(sizeof(float) * tokens * columns),
                  *expected = guarded(sizeof(float) * tokens * rows);
            for (int at = 0; at < tokens * columns; at++) {
                int column = at % columns, doubling = column / MAX(SPAN, type_traits[type].block) % 3;
                bool saturates = column % SPAN == 5 || at / columns == 1;
                input[at] = ldexpf(saturates ? 127 : (float)(random_at(type, at) % 255) - 127, doubling);
                for (int row = 0; row < rows; row++)
                    expected[at / columns * rows + row] += input[at] * weights.values[row * columns + column];
            }
            float *out = guarded_normal((size_t)tokens * rows, 1);
            matmul(kernels, &weights, input, tokens,
                   (struct destination){.values = out, .stride = rows, .scale = 1});
            assert_close(out, expected, (size_t)tokens * rows, 2e-5,
                         kept_text("%s, %d tokens", type_traits[type].name, tokens));
        }
}

// Each row is one block of at most two different bytes, one for the start of the block and one for the rest.
// Between them they put every code at its lowest and highest quant, under the largest subscales.
static struct weights_case extreme_weights(enum tensor_type type) {
    static const uint8_t bytes[] = {0x00, 0xff, 0x77, 0x7f, 0x80};
    enum { KINDS = COUNT_OF(bytes), ROWS = KINDS * KINDS };
    struct type_traits traits = type_traits[type];
    int start = type == TYPE_Q6_K          ? 192
                : type == TYPE_Q3_K        ? 96
                : type == TYPE_IQ4_XS      ? 8
                : has_super_blocks(traits) ? 16
                                           : 0;
    uint8_t *stored = guarded((size_t)ROWS * traits.block_bytes), *block = stored;
    for (int row = 0; row < ROWS; row++, block += traits.block_bytes) {
        memset(block, bytes[row % KINDS], traits.block_bytes);
        memset(block, bytes[row / KINDS], start);
        if (has_minimum(traits)) write_u16(block + traits.minimum_at, f16_bits(0.5F));
        if (type == TYPE_MXFP4)
            *block = 127;
        else
            write_block_scale(type, f16_bits(1), block);
    }
    return pack_weights(type, stored, ROWS, traits.block);
}

// Kernels keep sums in 16 bits, and products in bytes, with nothing to spare.
static void the_largest_products_do_not_overflow(void **state) {
    const struct kernels *kernels = tested(state);
    for (int type = 0; type < TYPE_COUNT; type++)
        for (int tokens = 1; is_quantised(type_traits[type]) && tokens <= 6; tokens++, release_guarded()) {
            struct weights_case weights = extreme_weights(type);
            int rows = weights.rows, columns = weights.columns;
            float *input = guarded(sizeof(float) * tokens * columns),
                  *expected = guarded(sizeof(float) * tokens * rows),
                  *out = guarded(sizeof(float) * tokens * rows);
            for (int at = 0; at < tokens * columns; at++) {
                input[at] = at / columns % 2 ? -127 : 127;
                for (int row = 0; row < rows; row++)
                    expected[at / columns * rows + row] +=
                        input[at] * weights.values[row * columns + at % columns];
            }
            matmul(kernels, &weights, input, tokens,
                   (struct destination){.values = out, .stride = rows, .scale = 1});
            assert_close(out, expected, (size_t)tokens * rows, 2e-5,
                         kept_text("%s, %d tokens", type_traits[type].name, tokens));
        }
}

static void results_are_scaled_scattered_and_added(void **state) {
    const struct kernels *kernels = tested(state);
    enum { ROWS = 75, TOKENS = 3, PLACES = 5 };
    static const int32_t places[TOKENS] = {4, 0, 2};
    static const float token_weights[TOKENS] = {0.5F, -2, 3};
    struct weights_case weights = make_weights(TYPE_Q4_K, ROWS, CHUNK);
    float *input = guarded_normal((size_t)TOKENS * CHUNK, 1), *bias = guarded_normal(ROWS, 2),
          plain[TOKENS][ROWS];
    float *out = guarded_normal((size_t)PLACES * ROWS, 3),
          *expected = guarded_normal((size_t)PLACES * ROWS, 3);
    matmul(reference(), &weights, input, TOKENS,
           (struct destination){.values = plain[0], .stride = ROWS, .scale = 1});
    for (int token = 0; token < TOKENS; token++)
        for (int row = 0; row < ROWS; row++)
            expected[places[token] * ROWS + row] +=
                0.25F * token_weights[token] * (plain[token][row] + bias[row]);
    matmul(kernels, &weights, input, TOKENS,
           (struct destination){out, ROWS, places, token_weights, bias, 0.25F, true});
    assert_close(out, expected, (size_t)PLACES * ROWS, 2e-5, "destination");
    release_guarded();
}

// Rounding to int8 must not turn a broken model into one with a normal speed and finite logits.
static void a_nan_input_reaches_the_output(void **state) {
    const struct kernels *kernels = tested(state);
    for (int type = 0; type < TYPE_COUNT; type++, release_guarded()) {
        struct weights_case weights = make_weights(type, 2, 2 * CHUNK);
        float *input = guarded_normal((size_t)2 * CHUNK, 1), out[2];
        input[77] = NAN;
        matmul(kernels, &weights, input, 1, (struct destination){.values = out, .stride = 2, .scale = 1});
        assert_true(isnan(out[0]) && isnan(out[1]));
    }
}

int main(void) {
    struct CMUnitTest tests[] = {
        cmocka_unit_test(packing_keeps_every_value),
        cmocka_unit_test(matmuls_equal_the_exact_sums),
        cmocka_unit_test(the_largest_products_do_not_overflow),
        cmocka_unit_test(results_are_scaled_scattered_and_added),
        cmocka_unit_test(a_nan_input_reaches_the_output),
    };
    return run_on_each_isa(tests, COUNT_OF(tests), 0);
}
