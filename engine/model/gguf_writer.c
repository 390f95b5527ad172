#include "engine/model/gguf.h"

#include <stdlib.h>
#include <string.h>

#include "common/memory.h"
#include "kernels/formats/formats.h"

static void append(struct byte_string *string, const void *bytes, size_t size) {
    string->bytes = reallocate(string->bytes, string->size + size, 1);
    if (size) memcpy(string->bytes + string->size, bytes, size);
    string->size += size;
}

static void append_integer(struct byte_string *string, uint64_t value, size_t size) {
    append(string, &value, size);
}

static void append_text(struct byte_string *string, const char *text) {
    append_integer(string, strlen(text), 8);
    append(string, text, strlen(text));
}

static void begin_value(struct gguf_writer *writer, const char *key, enum gguf_kind kind) {
    writer->value_count++;
    append_text(&writer->values, key);
    append_integer(&writer->values, kind, 4);
}

void gguf_write_number(struct gguf_writer *writer, const char *key, enum gguf_kind kind, double number) {
    begin_value(writer, key, kind);
    append_integer(&writer->values, kind == GGUF_F32 ? float_bits((float)number) : (uint32_t)number,
                   kind == GGUF_BOOL ? 1 : 4);
}

void gguf_write_string(struct gguf_writer *writer, const char *key, const char *text) {
    begin_value(writer, key, GGUF_STRING);
    append_text(&writer->values, text);
}

void gguf_write_tensor(struct gguf_writer *writer, const char *name, enum tensor_type type, int columns,
                       int rows, int copies) {
    int sizes[] = {columns, rows, copies}, rank = copies > 1 ? 3 : rows > 1 ? 2 : 1;
    writer->tensor_count++;
    append_text(&writer->tensors, name);
    append_integer(&writer->tensors, rank, 4);
    for (int axis = 0; axis < rank; axis++) append_integer(&writer->tensors, sizes[axis], 8);
    append_integer(&writer->tensors, type_traits[type].gguf_id, 4);
    append_integer(&writer->tensors, writer->data_bytes, 8);
    writer->data_bytes += round_up((int64_t)stored_bytes(type, columns) * rows * copies, GGUF_ALIGNMENT);
}

struct byte_string gguf_writer_header(const struct gguf_writer *writer) {
    struct byte_string header = {0};
    append_integer(&header, GGUF_MAGIC, 4);
    append_integer(&header, GGUF_VERSION, 4);
    append_integer(&header, writer->tensor_count, 8);
    append_integer(&header, writer->value_count, 8);
    append(&header, writer->values.bytes, writer->values.size);
    append(&header, writer->tensors.bytes, writer->tensors.size);
    while (header.size % GGUF_ALIGNMENT) append_integer(&header, 0, 1);
    return header;
}

void gguf_writer_free(struct gguf_writer *writer) {
    free(writer->values.bytes);
    free(writer->tensors.bytes);
}
