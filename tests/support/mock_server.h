// A server with known timings and faults, on a free port of the loopback address. It counts a word as a
// token.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <sys/types.h>

enum mock_api { MOCK_OPENAI, MOCK_LLAMA_SERVER, MOCK_OLLAMA };

enum mock_fault {
    FAULT_NONE,
    FAULT_STATUS, // 500, quoting the request's headers
    FAULT_REDIRECT,
    FAULT_STALL, // pings alone
    FAULT_BREAK,
    FAULT_NO_USAGE,
    FAULT_TRUNCATION,
    FAULT_EARLY_STOP,
    FAULT_ALL_CACHED,
    FAULT_NO_CACHE,
};

enum { MOCK_TEMPLATE_TOKENS = 11, MOCK_MOST_TIMES = 1 << 18 };

// When it really wrote, in seconds. Only answers of `answer_tokens` are logged.
struct mock_log {
    atomic_int firsts, gaps, redirected, keyed;
    double first_seconds[MOCK_MOST_TIMES], gap_seconds[MOCK_MOST_TIMES];
};

struct mock {
    enum mock_api api;
    double first_seconds, token_seconds;
    int chunk_tokens;   // 0 for 1
    int backlog_chunks; // that it holds back and writes at once, after the first; 0 for 1
    bool is_chatty;     // it sends pings and empty chunks, and the answer's first half is reasoning
    enum mock_fault fault;
    int answer_tokens; // of the requests that get the fault and are logged

    pid_t pid;
    const char *url;
    struct mock_log *log;
};

struct mock mock_start(struct mock mock);
void mock_stop(struct mock mock);
