#include "common/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base.h"
#include "common/text.h"

enum { STREAM_COUNT = 3 };

static char *read_stream(int stream) {
    off_t end = lseek(stream, 0, SEEK_END);
    size_t size = MAX(end, 0);
    char *text = allocate(size + 1, 1);
    if (pread(stream, text, size, 0) < 0) text[0] = '\0';
    return text;
}

static char **environment_with(const char *setting) {
    size_t count = 0;
    while (environ[count]) count++;
    char **environment = allocate(count + 2, sizeof *environment);
    environment[0] = (char *)setting;
    memcpy(environment + (setting != NULL), environ, count * sizeof *environ);
    return environment;
}

static void become(const struct process *process, char **environment, const int *streams, int report) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (process->leads_group) setpgid(0, 0);
    for (int stream = 0; stream < STREAM_COUNT; stream++) dup2(streams[stream], stream);
    if (!process->cpus || sched_setaffinity(0, process->cpus_bytes, process->cpus) == 0)
        execvpe(process->arguments[0], (char *const *)process->arguments, environment);
    int failure = errno;
    _exit(write(report, &failure, sizeof failure) < 0 ? 126 : 127);
}

int process_wait(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
    return status;
}

pid_t process_start(struct process process, const int streams[3], struct error *error) {
    int report[2] = {-1, -1}, failure = 0; // the child writes its errno there, or closes it by starting
    char **environment = environment_with(process.setting);
    bool is_ready = streams[0] >= 0 && streams[1] >= 0 && streams[2] >= 0 && pipe2(report, O_CLOEXEC) == 0;
    // fork would write-protect the weights, and every page written afterwards would fault in a timed region.
    pid_t child = is_ready ? vfork() : -1; // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) become(&process, environment, streams, report[1]); // NOLINT(clang-analyzer-unix.Vfork)
    if (child < 0) failure = errno;
    close(report[1]);
    if (child > 0 && read(report[0], &failure, sizeof failure) <= 0) failure = 0;
    close(report[0]);
    free(environment);
    if (!failure) return child;
    if (child > 0) process_wait(child);
    error_set(error, STATUS_UNABLE, "cannot run %s: %s", basename(process.arguments[0]), strerror(failure));
    return -1;
}

static const char *last_line(char *text) {
    size_t length = strlen(text);
    while (length && text[length - 1] == '\n') text[--length] = '\0';
    const char *newline = strrchr(text, '\n');
    return newline ? newline + 1 : text;
}

// Files in memory never fill as pipes do.
bool process_run(struct process process, struct process_output *output, struct error *error) {
    int streams[STREAM_COUNT];
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        streams[stream] = memfd_create("stream", MFD_CLOEXEC);
    const char *name = basename(process.arguments[0]);
    bool has_input = !process.input || pwrite(streams[0], process.input, strlen(process.input), 0) >= 0 ||
                     FAIL(error, STATUS_UNABLE, "cannot run %s: %s", name, strerror(errno));
    pid_t child = has_input ? process_start(process, streams, error) : -1;
    int status = child < 0 ? 0 : process_wait(child);
    *output = (struct process_output){read_stream(streams[1]), read_stream(streams[2])};
    for (int stream = 0; stream < STREAM_COUNT; stream++) close(streams[stream]);

    if (child < 0) return false;
    if (status == 0) return true;
    if (WIFSIGNALED(status))
        return FAIL(error, STATUS_FAILED, "%s died (%s): %s", name, strsignal(WTERMSIG(status)),
                    last_line(output->err));
    return FAIL(error, STATUS_FAILED, "%s exited with status %d: %s", name, WEXITSTATUS(status),
                last_line(output->err));
}

void process_output_free(struct process_output *output) {
    free(output->out);
    free(output->err);
}

const char *shell_word(const char *text) {
    if (*text && !strpbrk(text, " \t\n\"'`$\\*?;&|<>(){}[]#!~")) return text;
    struct text_stream word;
    fputc('\'', text_stream_open(&word));
    for (; *text; text++) fprintf(word.file, *text == '\'' ? "'\\%c'" : "%c", *text);
    fputc('\'', word.file);
    return text_stream_finish(&word);
}
