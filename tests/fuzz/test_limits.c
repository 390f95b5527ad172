// The limits of docs/limits.md: past each, the refusal names it and takes little memory.
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/base.h"
#include "engine/model/model.h"
#include "tests/support/support.h"

static void assert_cheaply_refused(struct outcome outcome, const char *cause) {
    assert_refused(outcome, STATUS_BAD_INPUT, cause);
#ifndef SANITIZED
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    assert_in_range(usage.ru_maxrss, 1, 100000000 / 1024);
#endif
}

static const char *padded(const char *path, off_t size) {
    assert_int_equal(truncate(path, size), 0);
    return path;
}

static const char *repeated(const char *name, const char *start, const char *part, int count) {
    const char *path = scratch_text(name, start);
    FILE *file = fopen(path, "a");
    while (count--) fputs(part, file);
    fclose(file);
    return path;
}

// A gigabyte of zeros after a header that starts with `keys` lists of `strings` empty strings.
static const char *header(uint64_t tensors, uint64_t keys, uint64_t strings) {
    const char *path = scratch_path("limit.gguf");
    FILE *file = fopen(path, "wb");
    fwrite((uint64_t[]){GGUF_MAGIC | (uint64_t)GGUF_VERSION << 32, tensors, keys}, 8, 3, file);
    for (uint64_t key = 0; key < MIN(keys, 8); key++) {
        fwrite((uint64_t[]){0, GGUF_ARRAY | (uint64_t)GGUF_STRING << 32, strings}, 8, 3, file);
        fseek(file, (long)strings * 8, SEEK_CUR);
    }
    fclose(file);
    return padded(path, 1 << 30);
}

static void gguf_headers(void **state) {
    (void)state;
    assert_cheaply_refused(MOEBENCH("inspect", "-m", header(131073, 1, 0)),
                           "the limits are 131072 and 16384");
    assert_cheaply_refused(MOEBENCH("inspect", "-m", header(1, 16385, 0)), "the limits are");
    assert_cheaply_refused(MOEBENCH("inspect", "-m", header(1, 1, 4194305)), "the limit is 4194304");
    assert_cheaply_refused(MOEBENCH("inspect", "-m", header(1, 8, 4194304)), "the limit of 64 MiB");
}

static const char *shard(const char *name, int index, int count) {
    struct gguf_writer writer = {0};
    gguf_write_number(&writer, "split.no", GGUF_U32, index);
    gguf_write_number(&writer, "split.count", GGUF_U32, count);
    struct byte_string bytes = gguf_writer_header(&writer);
    const char *path = scratch_binary(name, bytes.bytes, bytes.size);
    free(bytes.bytes);
    gguf_writer_free(&writer);
    return path;
}

static void shards(void **state) {
    (void)state;
    const char *first = shard("m-00001-of-00003.gguf", 0, 3);
    shard("m-00003-of-00003.gguf", 2, 3);
    assert_cheaply_refused(MOEBENCH("inspect", "-m", first), "m-00002-of-00003.gguf: No such file");
    shard("m-00002-of-00003.gguf", 2, 3);
    assert_cheaply_refused(MOEBENCH("inspect", "-m", first), "m-00002-of-00003.gguf: not shard 2");
    assert_cheaply_refused(MOEBENCH("inspect", "-m", shard("m-00001-of-01001.gguf", 0, 1001)),
                           "the limit is 1000");
}

static void text_files(void **state) {
    (void)state;
    assert_cheaply_refused(MOEBENCH("export", padded(scratch_text("large.json", "{"), 1LL << 34)),
                           "limit of 64 MiB");
    assert_cheaply_refused(MOEBENCH("import", "/dev/zero"), "limit of 64 MiB");
    assert_cheaply_refused(MOEBENCH("export", repeated("deep.json", "", "[", 2049)), "maximum parsing depth");
    const char *wide = repeated("wide.json", "[", "[],", 2000001);
    assert_cheaply_refused(MOEBENCH("export", wide), "limit of 4000000 values");
    assert_cheaply_refused(MOEBENCH("inspect", "-m", kept_text("%s:q4_0", wide)), "limit of 4000000 values");
    assert_cheaply_refused(MOEBENCH("probe", "--cpus", wide), "limit of 4000000 values");
    assert_cheaply_refused(MOEBENCH("claims", repeated("claims.csv", "cpu,decode_tps\n", "x,1\n", 20000)),
                           "limit of 20000 lines");
    assert_cheaply_refused(MOEBENCH("import", repeated("long.csv", "test,t/s\n", "pp1,1\n", 500000)),
                           "limit of 1000000 values");
    assert_cheaply_refused(MOEBENCH("export", scratch_text("new.json", "{\"schema\": 2}")),
                           "needs a newer moebench");
}

static void option_lists(void **state) {
    (void)state;
    assert_cheaply_refused(MOEBENCH("run", "-m", tiny_model(), "-d", "0-60M"), "more than 1048576 values");
    assert_cheaply_refused(MOEBENCH("run", "-m", tiny_model(), "-d", "1-1M", "-p", "1-1M"), "10000");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gguf_headers),
        cmocka_unit_test(shards),
        cmocka_unit_test(text_files),
        cmocka_unit_test(option_lists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
