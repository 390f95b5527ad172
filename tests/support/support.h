// What the suites share: cmocka, running the binary, and scratch files.
#pragma once

// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on
#include <jansson.h>
#include <math.h>
#include <string.h>
#include <sys/types.h>

#include "common/text.h"

// Every text returned here stays valid until the suite exits, and is not to be freed.
struct outcome {
    int status; // the exit status, or 128 + the signal
    const char *out, *err;
};

// Runs the binary named by $MOEBENCH, with no shell: MOEBENCH("run", "-m", path).
#define MOEBENCH(...) finish_moebench(start_moebench((const char *const[]){__VA_ARGS__, NULL}))
pid_t start_moebench(const char *const *arguments);
struct outcome finish_moebench(pid_t child);

// Asserts exit status 0, and returns the standard output parsed. The caller drops the reference.
json_t *outcome_json(struct outcome outcome);

void assert_succeeded(struct outcome outcome);

// Asserts the exit status, an empty standard output, and one line on standard error that holds `cause`.
void assert_refused(struct outcome outcome, int status, const char *cause);

#define assert_contains(text, part)                                                                          \
    do {                                                                                                     \
        if (!strstr(text, part)) fail_msg("'%s' is not in: %.2000s", part, text);                            \
    } while (0)

// A path in a folder that is removed when the suite exits.
const char *scratch_path(const char *name);

// Write scratch_path(name) and return that path.
const char *scratch_binary(const char *name, const void *bytes, size_t size);
const char *scratch_text(const char *name, const char *text);

// The whole file, NUL-terminated. `size` may be NULL.
const char *file_contents(const char *path, size_t *size);

// The binary's JSON as a user's program reads it. A `path` is keys joined by dots: "tok_s.median". A field
// that is missing or of another type is NULL, "" or NAN.
json_t *field_at(const json_t *object, const char *path);
const char *field_text(const json_t *object, const char *path);
double field_number(const json_t *object, const char *path);
#define field_is_true(object, path) json_is_true(field_at(object, path))
#define field_equals(object, path, text) text_equals(field_text(object, path), text)

// A model of 4 layers and 2 of 16 experts, as a value for -m: its description, or a GGUF file of it.
const char *tiny_model(void);
const char *tiny_model_file(void);

// Asserts that a number lies within a relative `tolerance` of what is expected.
#define assert_near(value, expected, tolerance)                                                              \
    do {                                                                                                     \
        double actual_ = (value), expected_ = (expected);                                                    \
        if (!(fabs(actual_ - expected_) <= (tolerance)*fabs(expected_)))                                     \
            fail_msg("%s is %.9g, not %.9g", #value, actual_, expected_);                                    \
    } while (0)
