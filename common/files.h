// Files that users saved, and files that must appear whole or not at all.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "common/error.h"

// The file as UTF-8, without a byte-order mark; "-" is standard input. The caller frees it.
char *file_read_text(const char *path, struct error *error);

// Refuses a text with over `most` of the characters `separators`, before a parser spends memory on the
// `things` between them.
bool text_check_count(const char *text, const char *separators, int most, const char *things,
                      struct error *error);

// Parse JSON within the limits of docs/limits.md. An error names `path` and the line.
json_t *json_text_parse(const char *text, const char *path, struct error *error);
json_t *json_file_parse(const char *path, struct error *error);

// It is written beside its path, then renamed. It keeps the permissions of the file that it replaces, and an
// interruption leaves nothing behind.
struct output_file {
    FILE *stream;
    char *path, *temporary; // no temporary for a device or a pipe, which is written directly
};

// An output replaces an empty file, or an earlier output of its own kind, and no other file. That is told by
// the file's first bytes: they hold the `mark`, or `recognises` accepts them.
struct output_kind {
    const char *name, *mark;
    bool (*recognises)(const char *start, size_t size); // `start` is NUL-terminated too
};

// A NULL `kind` replaces any file: for a path that moebench chose itself, or for --force.
bool output_file_open(struct output_file *file, const char *path, const struct output_kind *kind,
                      struct error *error);

// Puts the file in place if `complete` and nothing failed to be written, and returns whether it did.
// Otherwise what was at the path stays, and an earlier error is kept.
bool output_file_close(struct output_file *file, bool complete, struct error *error);

// What to print on standard error if a signal interrupts the process, or NULL. The text is copied.
void interruption_set_note(const char *note);

// For an errno: a full disk is the machine's fault, and anything else the path's.
enum status status_of_write_failure(int failure);

// Makes the folder and its parents where they are missing.
bool folder_make(const char *path, struct error *error);

// Makes the folder, and checks that it can be written and has room for a record and its report.
bool folder_prepare(const char *path, struct error *error);

// $VARIABLE/name, else ~/in_home/name, as the XDG rules have it; NULL without a home. It is kept.
char *user_path(const char *variable, const char *in_home, const char *name);
