// Converts between the rows of a GGUF file, the panels of kernels/formats/layout.h and floats.
#include "kernels/formats/codebook_pack.h"

enum { MAX_CODE_BITS = 8 };

// `row` points at the row's word in line 0.
INLINE uint32_t read_word(const uint8_t *row, int line) { return read_u32(row + line * LINE_BYTES); }

INLINE void write_words(uint8_t *row, const uint32_t *words, int count) {
    UNROLL
    for (int line = 0; line < count; line++) memcpy(row + line * LINE_BYTES, &words[line], WORD_BYTES);
}

INLINE void pack_span(int bits, const uint8_t *codes, uint8_t *row) {
    uint32_t words[MAX_CODE_BITS] = {0};
    UNROLL
    for (int part = 0; part < 2 * SPAN / QUAD; part++) {
        struct code_field field = code_field(bits, part % 2, part / 2);
        uint32_t quad;
        memcpy(&quad, codes + part / 2 * QUAD, sizeof quad);
        if (field.bits) words[field.line] |= (quad >> field.position & field_mask(field)) << field.shift;
    }
    write_words(row, words, bits);
}

INLINE void unpack_span(int bits, const uint8_t *row, uint8_t *codes) {
    UNROLL
    for (int index = 0; index < SPAN / QUAD; index++) {
        uint32_t quad = 0;
        for (int part = 0; part < 2; part++) {
            struct code_field field = code_field(bits, part, index);
            if (field.bits)
                quad |= (read_word(row, field.line) >> field.shift & field_mask(field)) << field.position;
        }
        memcpy(codes + index * QUAD, &quad, sizeof quad);
    }
}

// Where a row's even or odd stream of subscales has its part of a line.
INLINE int stream_offset(struct type_traits type, int row, int line, int half) {
    return subscales_offset(type) + line * LINE_BYTES +
           (is_short_line(type, line) ? half * PANEL_ROWS + row : row * WORD_BYTES + 2 * half);
}

INLINE void pack_block(struct type_traits type, const struct quant_block *block, int row, uint8_t *packed) {
    memcpy(packed + row * scale_bytes(type), &block->scale, scale_bytes(type));
    if (has_minimum(type)) write_u16(packed + minimums_offset(type) + 2 * row, block->minimum);

    uint64_t streams[2] = {0};
    UNROLL
    for (int index = 0; index < subscale_count(type); index++)
        streams[index % 2] |= (uint64_t)block->subscales[index] << index / 2 * type.scale_bits;
    uint8_t *words = packed + row * WORD_BYTES;
    UNROLL
    for (int line = 0; line < subscale_lines(type); line++)
        for (int half = 0; half < 2; half++)
            memcpy(packed + stream_offset(type, row, line, half), &(uint16_t){streams[half] >> 16 * line},
                   is_short_line(type, line) ? 1 : 2);
    if (has_codebook(type)) pack_entries(type, block, words);
    for (int span = 0; !has_codebook(type) && span < block_columns(type) / SPAN; span++)
        pack_span(type.bits, block->codes + span * SPAN,
                  words + codes_offset(type) + span * span_code_bytes(type));
}

INLINE void unpack_block(struct type_traits type, const uint8_t *packed, int row, struct quant_block *block) {
    block->scale = 0;
    memcpy(&block->scale, packed + row * scale_bytes(type), scale_bytes(type));
    block->minimum = has_minimum(type) ? read_u16(packed + minimums_offset(type) + 2 * row) : 0;

    const uint8_t *words = packed + row * WORD_BYTES;
    uint64_t streams[2] = {0};
    for (int line = 0; line < subscale_lines(type); line++)
        for (int half = 0; half < 2; half++)
            streams[half] |= (uint64_t)read_u16(packed + stream_offset(type, row, line, half)) << 16 * line;
    for (int index = 0; index < subscale_count(type); index++)
        block->subscales[index] =
            streams[index % 2] >> index / 2 * type.scale_bits & ((1U << type.scale_bits) - 1);
    if (has_codebook(type)) unpack_entries(type, words, block);
    for (int span = 0; !has_codebook(type) && span < block_columns(type) / SPAN; span++)
        unpack_span(type.bits, words + codes_offset(type) + span * span_code_bytes(type),
                    block->codes + span * SPAN);
}

INLINE void block_values(struct type_traits type, const struct quant_block *restrict block,
                         float *restrict values) {
    int groups = type.block / type.group;
    for (int group = 0; group < groups; group++) {
        float scale = scale_bytes(type) == 1 ? ldexpf(1, block->scale - 128) : f16_value(block->scale);
        float minimum = has_minimum(type) ? f16_value(block->minimum) : 0;
        if (has_codebook(type))
            scale *= type.codebook->factor * (float)(2 * block->subscales[group] + 1);
        else if (has_super_blocks(type))
            scale *= (float)(block->subscales[group] - type.scale_zero);
        if (has_super_blocks(type) && has_minimum(type)) minimum *= block->subscales[groups + group];
        for (int member = 0; member < type.group; member++) {
            int column = group * type.group + member;
            int code = has_codebook(type) ? signed_code(type, block, column) : block->codes[column];
            int quant = type.table ? type.table[code] : code;
            values[column] = scale * (float)(quant - type.zero) - minimum;
        }
    }
}

INLINE size_t float_offset(enum tensor_type type, int row, size_t column) {
    if (type == TYPE_BF16) return column / 2 * LINE_BYTES + row * WORD_BYTES + column % 2 * 2;
    return (column * PANEL_ROWS + row) * type_traits[type].block_bytes;
}

static float float_value(enum tensor_type type, const uint8_t *bytes) {
    if (type == TYPE_F32) return float_from_bits(read_word(bytes, 0));
    return type == TYPE_F16 ? f16_value(read_u16(bytes)) : bf16_value(read_u16(bytes));
}

// A block at a time over all rows, so that the writes stay in the L1 cache.
INLINE void pack_typed(enum tensor_type id, const uint8_t *stored, int rows, int columns, uint8_t *panel) {
    struct type_traits type = type_traits[id];
    size_t row_bytes = stored_bytes(id, columns);
    for (int first = 0; first < columns; first += block_columns(type), panel += packed_block_bytes(type))
        for (int row = 0; row < rows; row++) {
            const uint8_t *source = stored + row * row_bytes + stored_bytes(id, first);
            if (is_quantised(type)) {
                struct quant_block block;
                read_block(id, source, &block);
                pack_block(type, &block, row, panel);
            } else {
                for (int column = 0; column < MIN(SPAN, columns - first); column++)
                    memcpy(panel + float_offset(id, row, column), source + column * type.block_bytes,
                           type.block_bytes);
            }
        }
}

void pack_panel(enum tensor_type type, const uint8_t *stored, int rows, int columns, uint8_t *panel) {
    if (rows < PANEL_ROWS || columns % SPAN) memset(panel, 0, panel_bytes(type_traits[type], columns));
#define PACK_IF(each, ...)                                                                                   \
    if (type == (each)) pack_typed(each, stored, rows, columns, panel);
    TENSOR_TYPES(PACK_IF)
}

INLINE void unpack_typed(enum tensor_type id, const uint8_t *blocks, int row, int count, float *values) {
    struct type_traits type = type_traits[id];
    for (int column = 0; column < count; column += type.block) {
        if (is_quantised(type)) {
            struct quant_block block;
            unpack_block(type, blocks + panel_bytes(type, column), row, &block);
            block_values(type, &block, values + column);
        } else {
            values[column] = float_value(id, blocks + float_offset(id, row, column));
        }
    }
}

void unpack_row(enum tensor_type type, const uint8_t *blocks, int row, int count, float *values) {
#define UNPACK_IF(each, ...)                                                                                 \
    if (type == (each)) unpack_typed(each, blocks, row, count, values);
    TENSOR_TYPES(UNPACK_IF)
}

void prefetch_row(const uint8_t *panel, size_t bytes, int row) {
    for (size_t line = 0; line < bytes; line += LINE_BYTES)
        __builtin_prefetch(panel + line + row * WORD_BYTES);
}

void dequantise(enum tensor_type id, const uint8_t *stored, size_t count, float *values) {
    struct type_traits type = type_traits[id];
    for (size_t index = 0; index < count; index += type.block, stored += type.block_bytes) {
        if (is_quantised(type)) {
            struct quant_block block = {0};
            read_block(id, stored, &block);
            block_values(type, &block, values + index);
        } else {
            values[index] = float_value(id, stored);
        }
    }
}

void write_block_scale(enum tensor_type type, uint16_t scale, uint8_t *stored) {
    stored += type_traits[type].scale_at;
    if (type != TYPE_IQ1_M)
        write_u16(stored, scale);
    else
        for (int word = 0; word < 4; word++, stored += 2, scale >>= 4)
            write_u16(stored, (read_u16(stored) & 0xfff) | scale << 12);
}

void encode_floats(enum tensor_type type, const float *values, size_t count, uint8_t *stored) {
    if (type == TYPE_F32)
        memcpy(stored, values, count * sizeof *values);
    else
        for (size_t index = 0; index < count; index++)
            write_u16(stored + 2 * index,
                      type == TYPE_F16 ? f16_bits(values[index]) : bf16_bits(values[index]));
}
