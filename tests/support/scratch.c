#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "tests/support/support.h"

static char *folder;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position) {
    (void)status, (void)kind, (void)position;
    return remove(path);
}

static void remove_folder(void) { nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

const char *scratch_path(const char *name) {
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        folder = format_text("%s/moebench-test-XXXXXX", parent ? parent : "/tmp");
        assert_non_null(mkdtemp(folder));
        atexit(remove_folder);
    }
    return kept_text("%s/%s", folder, name);
}

const char *scratch_binary(const char *name, const void *bytes, size_t size) {
    const char *path = scratch_path(name);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

const char *scratch_text(const char *name, const char *text) {
    return scratch_binary(name, text, strlen(text));
}

const char *file_contents(const char *path, size_t *size) {
    struct stat status;
    if (stat(path, &status) != 0) fail_msg("%s does not exist", path);
    char *bytes = keep(status.st_size + 1, 1);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    assert_int_equal(fread(bytes, 1, status.st_size, file), status.st_size);
    fclose(file);
    if (size) *size = status.st_size;
    return bytes;
}

json_t *field_at(const json_t *object, const char *path) {
    size_t length = strcspn(path, ".");
    json_t *value = json_object_getn(object, path, length);
    return path[length] ? field_at(value, path + length + 1) : value;
}

const char *field_text(const json_t *object, const char *path) {
    const char *text = json_string_value(field_at(object, path));
    return text ? text : "";
}

double field_number(const json_t *object, const char *path) {
    const json_t *value = field_at(object, path);
    return json_is_number(value) ? json_number_value(value) : NAN;
}
