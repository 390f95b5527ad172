// The rows of the options that several commands take.
#pragma once

#include "harness/options.h"
#include "kernels/formats/formats.h"
#include "runtime/runtime.h"

enum { MAX_THREADS = 4096, MAX_SEQUENCES = 4096, MAX_TOKENS = 1 << 26, DEFAULT_BATCH = 512 };

struct option_row model_option(const char **name);             // -m, required
struct option_row layers_option(int *layers);                  // --layers
struct option_row isa_option(const char **isa);                // --isa
struct option_row kv_option(enum kv_type *kv);                 // --kv, -ctk, -ctv
struct option_row threads_option(int *threads);                // -t
struct option_row thread_list_option(struct int_list *counts); // -t 1,2,4-8
struct option_row batch_option(int *batch);                    // -ub
struct option_row numa_option(enum numa_policy *policy);       // --numa
struct option_row host_option(const char **host);              // --host
struct option_row out_option(const char **folder);             // --out
struct option_row json_option(bool *json);                     // --json
