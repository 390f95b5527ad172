// Read bandwidth: each worker reads its own part of a buffer, in whichever way is fastest here.
#pragma once

#include "kernels/peaks.h"
#include "runtime/runtime.h"

struct read_buffer {
    struct arena arena; // empty where the parts are borrowed
    uint8_t **parts;    // [workers]
    struct team *team;
    read_loop *read;
    size_t part_bytes; // of each worker
};

struct buffer_request {
    uint64_t bytes;
    int node; // -1 puts each worker's part on its own node
    bool small_pages;
};

// A size that the placement's caches do not help with.
uint64_t bandwidth_ample_bytes(const struct topology *topology, const struct placement *placement);

// As much of that as is free now; 0 if that is too little.
uint64_t bandwidth_dram_bytes(const struct topology *topology, const struct placement *placement);

// Every page is resident on return. Fails with STATUS_UNABLE for a request of 0 bytes.
bool read_buffer_open(struct read_buffer *buffer, const struct topology *topology, struct team *team,
                      struct buffer_request request, struct error *error);

// Resident memory that may be read, such as a model's weights: an arena for each node.
struct lender {
    const struct arena *arenas;
    int nodes; // 0 for no lender
};

// A buffer of up to `bytes` that adds little to the lender's memory: its own pages where they are enough,
// else new ones a few times the caches' size.
bool read_buffer_borrow(struct read_buffer *buffer, const struct topology *topology, struct team *team,
                        const struct placement *placement, struct lender lender, uint64_t bytes);
void read_buffer_close(struct read_buffer *buffer);

// The best GB/s in `seconds` of reading `working_set` bytes (at most the buffer) round and round.
double bandwidth_gbs(const struct read_buffer *buffer, uint64_t working_set, double seconds);

// The mean GB/s over `seconds` in the fastest pattern: what to expect, where bandwidth_gbs is the limit.
double bandwidth_usual_gbs(const struct read_buffer *buffer, uint64_t working_set, double seconds);

// Reads `working_set` bytes `times` times in one stream, and returns the bytes read: known traffic.
double bandwidth_read(const struct read_buffer *buffer, uint64_t working_set, int times);
