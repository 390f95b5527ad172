#include "tests/support/fake_machine.h"

#include "common/files.h"

const char *fake_bytes(const char *name, const char *path, const void *bytes, size_t size) {
    struct error error;
    assert_true(
        folder_make(scratch_path(kept_text("%s%.*s", name, (int)(strrchr(path, '/') - path), path)), &error));
    scratch_binary(kept_text("%s%s", name, path), bytes, size);
    return scratch_path(name);
}

const char *fake_file(const char *name, const char *path, const char *text) {
    return fake_bytes(name, path, kept_text("%s\n", text), strlen(text) + 1);
}

struct topology *fake_topology(const char *description) {
    struct error error;
    setenv("HWLOC_SYNTHETIC", description, 1);
    struct topology *topology = topology_open(&error);
    unsetenv("HWLOC_SYNTHETIC");
    assert_non_null(topology);
    return topology;
}
