#pragma once

#include <sys/types.h>

#include "harness/gate/gate.h"
#include "harness/microbench/microbench.h"

// The smallest MoE model of the catalogue. A process loads this much of it in a tenth of a second, and a
// token still reads more than most caches hold.
#define GATE_MODEL "granite-3.1-1b-a400m:q4_k_m"
enum { GATE_LAYERS = 4 };

// ---- The worker protocol: a line of JSON for each request and reply. docs/gate.md describes it.

// Raised only by a change that an older gate or worker would misread.
enum { WORKER_PROTOCOL = 1 };

enum worker_action { DO_START, DO_OPEN, DO_SAMPLE, WORKER_ACTION_COUNT };

struct worker_request {
    enum worker_action action;

    // To start. Only our own worker is given a llama-bench to drive.
    const char *model, *isa, *llama_bench, *flags;
    int threads, layers;
    int64_t memory_bytes;
    struct sweep_lists lists; // for a llama-bench; an empty one takes its default

    // To open a case.
    const char *name;
    bool check;
};

struct offered_case {
    const char *name;
    bool is_default;
    enum time_unit per;
};

struct offered_cases {
    LIST_OF(struct offered_case);
};

struct worker_reply {
    int protocol; // the greeting
    struct build build;

    struct engine_facts engine; // to DO_START
    const char *warning;
    struct offered_cases cases;

    struct output_rows outputs; // to DO_OPEN
    double tolerance;

    double seconds, operators[OPERATOR_COUNT]; // to DO_SAMPLE
    const char *commit;

    const char *error; // to any that fails
    int status;
    bool is_no_llama_bench;
};

extern const struct schema worker_request_schema, worker_reply_schema;

// ---- A side: a build of moebench, or a llama-bench that our own worker drives

enum side_fault {
    SIDE_SOUND,
    SIDE_CANNOT_RUN,
    SIDE_BROKEN,   // it crashed, hung or speaks another version of the protocol
    SIDE_EXITED,   // as a broken build does, and also a llama-bench
    SIDE_NO_WORKER // it ended with status 0, 2 or 3, or printed something else
};

// The caller fills in the first group.
struct side {
    const char *program, *flags;
    struct worker_request start; // the same for both sides
    double timeout_seconds;      // for a reply
    struct side_facts *facts;    // the record's

    bool is_llama_bench;
    struct offered_cases cases;
    pid_t child;           // 0 where none runs
    int socket, messages;  // its standard input and output, and its standard error
    enum side_fault fault; // why it no longer runs
};

// Finds out what the program is, and starts it. STATUS_FAILED where it crashes or hangs.
bool side_open(struct side *side, struct error *error);

// Replaces the worker with a fresh process. A llama-bench is one for every sample anyway.
bool side_renew(struct side *side, struct error *error);

// A worker that answers with an error goes on running.
bool side_ask(struct side *side, struct worker_request request, struct worker_reply *reply,
              struct error *error);

// Kills the worker, and whatever it has started. Returns its wait status, which is its own where it had begun
// to end.
int side_stop(struct side *side);
