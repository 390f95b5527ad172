// The gate's connection to one worker process.
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/process.h"
#include "harness/gate/internal.h"

enum { SLICE_MS = 100, READ_BYTES = 4096, MOST_REPLY_BYTES = 16 << 20, CANNOT_RUN_STATUS = 127 };

int side_stop(struct side *side) {
    if (!side->child) return 0;
    kill(-side->child, SIGKILL);
    kill(side->child, SIGKILL);
    int status = process_wait(side->child);
    close(side->socket);
    close(side->messages);
    side->child = 0;
    return status;
}

// With ": " before it, or "" where there is none.
static const char *last_message(const struct side *side) {
    char text[256];
    off_t start = lseek(side->messages, 0, SEEK_END) - (off_t)sizeof text + 1;
    ssize_t length = pread(side->messages, text, sizeof text - 1, MAX(start, 0));
    while (length > 0 && text[length - 1] == '\n') length--;
    text[MAX(length, 0)] = '\0';
    const char *newline = strrchr(text, '\n');
    return *text ? kept_text(": %s", newline ? newline + 1 : text) : "";
}

// Waits for the socket, or with -1 for nothing.
static bool wait_for(int socket, int milliseconds) {
    return poll(&(struct pollfd){socket, .events = POLLIN}, 1, milliseconds) > 0;
}

static bool has_ended(const struct side *side) {
    siginfo_t ending = {0};
    return waitid(P_PID, side->child, &ending, WEXITED | WNOHANG | WNOWAIT) != 0 || ending.si_pid;
}

// For a worker that gave no reply. Returns false.
static bool explain_silence(struct side *side, double deadline, struct error *error) {
    while (awake_seconds() < deadline && !has_ended(side)) wait_for(-1, 1);
    bool hung = !has_ended(side);
    const char *message = last_message(side);
    int status = side_stop(side), code = WEXITSTATUS(status);
    side->fault = SIDE_BROKEN;
    if (hung) return FAIL(error, STATUS_FAILED, "hung: no answer in %g s", side->timeout_seconds);
    if (WIFSIGNALED(status))
        return FAIL(error, STATUS_FAILED, "crashed (%s)%s", strsignal(WTERMSIG(status)), message);
    side->fault = SIDE_CANNOT_RUN; // as where the loader lacks a library
    if (code == CANNOT_RUN_STATUS)
        return FAIL(error, STATUS_FAILED, "cannot run %s%s", basename(side->program), message);
    side->fault = code == STATUS_DONE || code == STATUS_BAD_INPUT || code == STATUS_UNABLE ? SIDE_NO_WORKER
                                                                                           : SIDE_EXITED;
    return FAIL(error, STATUS_FAILED, "crashed (exit status %d)%s", code, message);
}

static bool receive(struct side *side, struct worker_reply *reply, struct error *error) {
    char *line = NULL;
    size_t length = 0;
    double deadline = awake_seconds() + side->timeout_seconds;
    bool is_whole = false;
    while (!is_whole && awake_seconds() < deadline) {
        if (!wait_for(side->socket, SLICE_MS)) {
            if (has_ended(side)) break; // a child of its own may still hold the socket
            continue;
        }
        line = reallocate(line, length + READ_BYTES, 1);
        ssize_t count = read(side->socket, line + length, READ_BYTES);
        if (count <= 0) break;
        is_whole = memchr(line + length, '\n', count) || length > MOST_REPLY_BYTES;
        length += count;
    }
    json_t *json = is_whole ? json_loadb(line, length, 0, NULL) : NULL;
    bool is_read = schema_read(&worker_reply_schema, json, reply, error);
    json_decref(json);
    free(line);
    if (is_read) return true;
    if (!is_whole) return explain_silence(side, deadline, error);
    side_stop(side);
    side->fault = SIDE_NO_WORKER;
    return FAIL(error, STATUS_FAILED, "answered with something other than the worker protocol");
}

bool side_ask(struct side *side, struct worker_request request, struct worker_reply *reply,
              struct error *error) {
    const void *mark = kept_mark();
    struct text_stream stream;
    schema_print(&worker_request_schema, &request, 0, text_stream_open(&stream));
    const char *line = text_stream_finish(&stream);
    send(side->socket, line, strlen(line),
         MSG_NOSIGNAL); // a worker that has gone is found out by its silence
    kept_release(mark);
    if (!receive(side, reply, error)) return false;
    bool is_refusal = reply->status == STATUS_BAD_INPUT || reply->status == STATUS_UNABLE;
    return !*reply->error || FAIL(error, is_refusal ? reply->status : STATUS_FAILED, "%s", reply->error);
}

// The reply is to the request to start, but has the greeting's build.
static bool start(struct side *side, struct worker_reply *reply, struct error *error) {
    const char *arguments[] = {side->is_llama_bench ? "/proc/self/exe" : side->program, "gate", "--worker",
                               NULL};
    int ends[2] = {-1, -1};
    side->messages = memfd_create("messages", MFD_CLOEXEC);
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends); // process_start reports a failure
    pid_t child = process_start((struct process){arguments, .leads_group = true},
                                (int[]){ends[1], ends[1], side->messages}, error);
    close(ends[1]);
    side->socket = ends[0];
    side->child = MAX(child, 0);
    side->fault = child < 0 ? SIDE_CANNOT_RUN : SIDE_SOUND;
    if (child < 0) return close(side->socket), close(side->messages), false;

    struct worker_reply greeting;
    if (!receive(side, &greeting, error)) return false;
    if (greeting.protocol != WORKER_PROTOCOL) {
        side_stop(side);
        side->fault = SIDE_BROKEN;
        return FAIL(error, STATUS_BAD_INPUT,
                    "speaks version %d of the worker protocol, and this gate version %d", greeting.protocol,
                    WORKER_PROTOCOL);
    }
    bool is_started = side_ask(side, side->start, reply, error);
    reply->build = greeting.build;
    return is_started;
}

// For a program that did not start as a worker, whose error that is.
static bool start_as_llama_bench(struct side *side, struct worker_reply *reply, struct error *error) {
    struct error as_worker = *error;
    bool is_build = side->fault == SIDE_EXITED;
    side->is_llama_bench = true;
    side->start.llama_bench = side->program;
    side->start.flags = side->flags;
    if (start(side, reply, error)) return true;
    if (!reply->is_no_llama_bench) return false;
    side->is_llama_bench = false;
    *error = as_worker;
    return !is_build &&
           FAIL(error, STATUS_BAD_INPUT, "%s is neither a moebench with the gate's worker nor a llama-bench",
                side->program);
}

bool side_open(struct side *side, struct error *error) {
    struct worker_reply reply = {0};
    side->facts->program = without_paths(side->program);
    if (!start(side, &reply, error)) {
        if (side->fault == SIDE_CANNOT_RUN) error->status = STATUS_BAD_INPUT;
        if (side->fault != SIDE_EXITED && side->fault != SIDE_NO_WORKER) return false;
        if (!start_as_llama_bench(side, &reply, error)) return false;
        reply.build = BLANK(build);
        reply.build.hash = reply.engine.hash;
    }
    *side->facts =
        (struct side_facts){basename(side->program), reply.warning, reply.build, .engine = reply.engine};
    side->cases = reply.cases;
    return side->is_llama_bench || !side->flags ||
           FAIL(error, STATUS_BAD_INPUT, "%s takes no flags: those are for a llama-bench", side->program);
}

bool side_renew(struct side *side, struct error *error) {
    if (side->is_llama_bench && side->child) return true;
    side_stop(side);
    const void *mark = kept_mark();
    bool is_started = start(side, &(struct worker_reply){0}, error);
    kept_release(mark);
    return is_started;
}
