// Runs another program, with no shell. The program dies when we do.
#pragma once

#include <sched.h>
#include <sys/types.h>

#include "common/error.h"

struct process {
    const char *const *arguments; // NULL-terminated; a first one without a slash is looked up in PATH
    const char *input;            // for process_run, or NULL
    const char *setting;          // "NAME=value" to add to the environment, or NULL
    const char *folder;           // to start in, or NULL for the caller's
    const cpu_set_t *cpus;        // the affinity mask, or NULL for the caller's
    size_t cpus_bytes;
    bool leads_group;           // so that kill(-pid) reaches whatever it starts
    const unsigned long *nodes; // a mask of the memory nodes to interleave its pages over, or NULL
    size_t nodes_bytes;

    // process_run kills it, with whatever it has started, after this long (0 is never) or where `observe`
    // fails. That is called some 40 times a second, or less where it is slow, and at the end.
    double timeout_seconds;
    bool (*observe)(void *observer, pid_t child, size_t printed_bytes, struct error *error);
    void *observer;
};

struct process_output {
    char *out, *err; // set on failure too
};

// Starts it on these descriptors as its standard input, output and error. Returns -1, with STATUS_UNABLE,
// where it cannot be started.
pid_t process_start(struct process process, const int streams[3], struct error *error);
int process_wait(pid_t child); // the status, as waitpid gives it

// Fails with STATUS_UNABLE where the program cannot be started, and with STATUS_FAILED where it ends badly
// or floods its output.
bool process_run(struct process process, struct process_output *output, struct error *error);
void process_output_free(struct process_output *output);

// The totals of this process, and of a running `child` (or 0) with its descendants.
struct process_usage {
    double seconds, child_seconds; // of CPU time
    double child_queued_seconds;   // that their first threads have waited for a CPU
    long major_faults;
    bool is_stopped; // one of the child's is, by a signal
};

struct process_usage process_usage(pid_t child);

// How often this process has been continued after a stop, since the first call.
int process_resumptions(void);

// Seconds on a clock that stands still while the process is suspended, so that Ctrl-Z uses up no budget and
// looks like no hang. It drops the whole time since the reading before, so read it often.
double awake_seconds(void);

// The text as a shell reads it back as one word. It is kept.
const char *shell_word(const char *text);
