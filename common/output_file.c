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

static bool is_of_kind(const char *path, const struct output_kind *kind) {
    char start[257] = "";
    FILE *file = fopen(path, "rbe");
    size_t size = file ? fread(start, 1, sizeof start - 1, file) : 0;
    if (file) fclose(file);
    return (kind->mark && strstr(start, kind->mark)) || (kind->recognises && kind->recognises(start, size));
}

static uint32_t random_suffix(void) {
    uint32_t bits = 0;
    return getrandom(&bits, sizeof bits, 0) == sizeof bits ? bits : (uint32_t)getpid();
}

static const char *volatile unfinished; // the newest temporary file, which may be a model of many gigabytes
static char *volatile interruption_note;

static void tidy_and_die(int number) {
    if (unfinished) unlink(unfinished);
    const char *note = interruption_note;
    if (note) (void)!write(STDERR_FILENO, note, strlen(note)); // nothing can be done if it fails
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_interruptions(void) {
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (int index = 0; index < COUNT_OF(signals); index++) {
        struct sigaction action;
        if (sigaction(signals[index], NULL, &action) == 0 && action.sa_handler == SIG_DFL)
            signal(signals[index], tidy_and_die);
    }
}

void interruption_set_note(const char *note) {
    char *last = interruption_note;
    interruption_note = note ? format_text("\n%s\n", note) : NULL;
    free(last);
    catch_interruptions();
}

static void free_paths(struct output_file *file) {
    if (unfinished == file->temporary) unfinished = NULL;
    free(file->path);
    free(file->temporary);
}

enum status status_of_write_failure(int failure) {
    return failure == ENOSPC || failure == EDQUOT || failure == EFBIG ? STATUS_UNABLE : STATUS_BAD_INPUT;
}

bool output_file_open(struct output_file *file, const char *path, const struct output_kind *kind,
                      struct error *error) {
    *file = (struct output_file){0};
    struct stat existing;
    bool exists = stat(path, &existing) == 0;
    if (kind && exists && S_ISREG(existing.st_mode) && existing.st_size > 0 && !is_of_kind(path, kind))
        return FAIL(error, STATUS_BAD_INPUT, "%s exists and is not %s: remove it, or name another file", path,
                    kind->name);
    file->path = realpath(path, NULL); // through a link, not over it
    if (!file->path) file->path = format_text("%s", path);
    if (!exists || S_ISREG(existing.st_mode)) {
        // Random, since containers and nodes that share a folder share process ids too.
        file->temporary = format_text("%s.%08x.partial", file->path, random_suffix());
        unfinished = file->temporary;
        catch_interruptions();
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
