#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base.h"
#include "common/files.h"
#include "common/text.h"

static bool is_among(const struct stat *file, const char *const *paths) {
    for (struct stat other; paths && *paths; paths++)
        if (stat(*paths, &other) == 0 && other.st_dev == file->st_dev && other.st_ino == file->st_ino)
            return true;
    return false;
}

static uint32_t random_suffix(void) {
    uint32_t bits = 0;
    return getrandom(&bits, sizeof bits, 0) == sizeof bits ? bits : (uint32_t)getpid();
}

static const char *volatile unfinished; // the newest temporary file, which may be a model of many gigabytes

static void remove_and_die(int number) {
    if (unfinished) unlink(unfinished);
    signal(number, SIG_DFL);
    raise(number);
}

static void remove_on_interruption(const char *path) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    unfinished = path;
    for (int index = 0; index < COUNT_OF(signals); index++) {
        struct sigaction action;
        if (sigaction(signals[index], NULL, &action) == 0 && action.sa_handler == SIG_DFL)
            signal(signals[index], remove_and_die);
    }
}

static void free_paths(struct output_file *file) {
    if (unfinished == file->temporary) unfinished = NULL;
    free(file->path);
    free(file->temporary);
}

enum status status_of_write_failure(int failure) {
    return failure == ENOSPC || failure == EDQUOT || failure == EFBIG ? STATUS_UNABLE : STATUS_BAD_INPUT;
}

bool output_file_open(struct output_file *file, const char *path, const char *const *inputs,
                      struct error *error) {
    *file = (struct output_file){0};
    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    if (exists && is_among(&existing, inputs))
        return FAIL(error, STATUS_BAD_INPUT, "%s: the output would replace an input", path);
    file->path = realpath(path, NULL); // through a link, not over it
    if (!file->path) file->path = format_text("%s", path);
    if (!exists || S_ISREG(existing.st_mode)) {
        // Random, since containers and nodes that share a folder share process ids too.
        file->temporary = format_text("%s.%08x.partial", file->path, random_suffix());
        remove_on_interruption(file->temporary);
    }
    file->stream = file->temporary ? fopen(file->temporary, "wbxe") : fopen(path, "wbe");
    if (file->stream && file->temporary && exists)
        fchmod(fileno(file->stream), existing.st_mode & ACCESSPERMS);
    if (file->stream) return true;
    error_set(error, status_of_write_failure(errno), "cannot write %s: %s", path, strerror(errno));
    free_paths(file);
    return false;
}

bool output_file_close(struct output_file *file, bool complete, struct error *error) {
    bool written = fflush(file->stream) == 0 && !ferror(file->stream);
    // Some file systems report a full disk only here, and a crash must not leave an empty file in place.
    if (complete && written && file->temporary) written = fsync(fileno(file->stream)) == 0 || errno == EINVAL;
    written = fclose(file->stream) == 0 && written;
    bool placed = complete && written && (!file->temporary || rename(file->temporary, file->path) == 0);
    if (complete && !placed)
        error_set(error, STATUS_UNABLE, "cannot write %s: %s", file->path, strerror(errno));
    if (!placed && file->temporary) unlink(file->temporary);
    free_paths(file);
    return placed;
}

bool folder_make(const char *path, struct error *error) {
    char *prefix = kept_text("%s/", path);
    bool made = true;
    for (char *slash = strchr(prefix + 1, '/'); made && slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        made = mkdir(prefix, 0777) == 0 || errno == EEXIST ||
               FAIL(error, status_of_write_failure(errno), "cannot make the folder %s: %s", path,
                    strerror(errno));
        *slash = '/';
    }
    return made;
}

bool folder_prepare(const char *path, struct error *error) {
    enum { ROOM_BYTES = 1 << 20 };
    if (!folder_make(path, error)) return false;
    char *test_file = kept_text("%s/.moebench-XXXXXX", path);
    int descriptor = mkostemp(test_file, O_CLOEXEC);
    int failure = descriptor < 0 ? errno : posix_fallocate(descriptor, 0, ROOM_BYTES);
    if (descriptor >= 0) {
        if (close(descriptor) != 0 && !failure) failure = errno; // NFS reports a quota only now
        unlink(test_file);
    }
    return !failure ||
           FAIL(error, status_of_write_failure(failure), "cannot write in %s: %s", path, strerror(failure));
}

char *user_path(const char *variable, const char *in_home, const char *name) {
    const char *folder = getenv(variable), *home = getenv("HOME");
    if (folder && *folder) return kept_text("%s/%s", folder, name);
    return home && *home ? kept_text("%s/%s/%s", home, in_home, name) : NULL;
}
