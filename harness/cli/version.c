// Which build made a record.
#include <inttypes.h>

#include "harness/cli/cli.h"

#ifndef MOEBENCH_COMMIT
#define MOEBENCH_COMMIT ""
#endif

const char *file_hash(const char *path) {
    FILE *file = fopen(path, "rbe");
    if (!file) return "";
    uint64_t hash = 0, words[512];
    for (size_t count = 1; count;) {
        count = fread(words, sizeof *words, COUNT_OF(words), file);
        for (size_t index = 0; index < count; index++) hash = random_at(hash, words[index]);
    }
    fclose(file);
    return kept_text("%016" PRIx64, hash);
}

struct build this_build(void) {
    return (struct build){MOEBENCH_VERSION, MOEBENCH_COMMIT, __VERSION__, file_hash("/proc/self/exe")};
}
