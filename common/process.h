// Runs another program, with no shell. The program dies when we do.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "common/error.h"

struct process {
    const char *const *arguments; // NULL-terminated; a first one without a slash is looked up in PATH
    const char *input;            // for process_run, or NULL
    const char *setting;          // "NAME=value" to add to the environment, or NULL
    const cpu_set_t *cpus;        // the affinity mask, or NULL for the caller's
    size_t cpus_bytes;
    bool leads_group; // so that kill(-pid) reaches whatever it starts
};

struct process_output {
    char *out, *err; // set on failure too
};

// Starts it on these descriptors as its standard input, output and error. Returns -1, with STATUS_UNABLE,
// where it cannot be started.
pid_t process_start(struct process process, const int streams[3], struct error *error);
int process_wait(pid_t child); // the status, as waitpid gives it

// Fails with STATUS_UNABLE where the program cannot be started, and with STATUS_FAILED where it ends badly.
bool process_run(struct process process, struct process_output *output, struct error *error);
void process_output_free(struct process_output *output);

// The text as a shell reads it back as one word. It is kept.
const char *shell_word(const char *text);
