#include "harness/run/journal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#include "common/folders.h"
#include "common/memory.h"
#include "common/process.h"
#include "harness/version.h"
#include "reports/report.h"
#include "reports/text.h"
#include "results/privacy.h"
#include "results/record.h"
#include "runtime/runtime.h"

// A folder that is yet to be made may be named after a user or a host too. Options can be abbreviated.
static json_t *word_describe(const char *previous, const char *word) {
    const char *before = previous + strspn(previous, "-"), *name = word + strspn(word, "-");
    if (before > previous && *before && !strncmp(before, "out", strlen(before))) return json_string("DIR");
    return name > word && !strncmp(name, "out=", 4) ? json_string("--out=DIR") : json_without_paths(word);
}

// As a shell would take it back, but for the paths.
static json_t *command_describe(int argc, char **argv) {
    char *line = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&line, &size);
    if (!stream) abort();
    fputs(argv[0], stream);
    for (int index = 1; index < argc; index++) {
        json_t *word = word_describe(argv[index - 1], argv[index]);
        fputc(' ', stream);
        shell_word_write(json_string_value(word), stream);
        json_decref(word);
    }
    fclose(stream);
    json_t *command = json_text("%s", line);
    free(line);
    return command;
}

void journal_open(struct journal *journal, const char *kind, const char *label, int argc, char **argv) {
    journal->record = record_new(kind);
    json_object_update_new(journal->record,
                           json_pack("{so so so}", "label", json_text("%s", label ? label : ""), "command",
                                     command_describe(argc, argv), "build", build_describe()));
    if (journal->host) json_object_set_new(journal->record, "host", json_text("%s", journal->host));
}

// Tells apart like machines that share a folder. It is short, and salted with the record's time, so it does
// not identify the machine.
static json_t *resume_key(const json_t *record) {
    char *text = format_text("%s%s", system_read("/etc/machine-id").text, field_text(record, "started"));
    uint64_t hash = 0;
    for (const char *at = text; *at; at++) hash = random_at(hash, (uint8_t)*at);
    free(text);
    return json_integer((json_int_t)(hash >> 40));
}

// Each save is a new file, and so needs a new lock. Fails only where another process holds it.
static bool hold(struct journal *journal, const char *path) {
    FILE *file = fopen(path, "r+e");
    bool is_taken = file && flock(fileno(file), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (journal->lock) fclose(journal->lock);
    journal->lock = file;
    return !is_taken;
}

static bool is_same_run(const json_t *saved, const json_t *record) {
    static const char *const of_record[] = {"kind",          "host",     "label",       "build",
                                            "seed",          "workload", "machine.cpu", "machine.cpus",
                                            "machine.nodes", NULL};
    static const char *const of_contender[] = {
        "engine.name", "engine.isa", "engine.fill",        "engine.flags", "engine.tool_flags",
        "engine.hash", "model.name", "model.weight_bytes", "model.folded", "model.extrapolated_from_layers",
        NULL};
    const json_t *ours = field_at(record, "contenders"), *theirs = field_at(saved, "contenders");
    bool is_same = fields_match(saved, record, of_record) && json_array_size(ours) == json_array_size(theirs);
    for (size_t index = 0; is_same && index < json_array_size(ours); index++)
        is_same = fields_match(json_array_get(ours, index), json_array_get(theirs, index), of_contender);
    json_t *key = resume_key(saved);
    is_same = is_same && json_equal(key, field_at(saved, "resume_key"));
    json_decref(key);
    return is_same && field_at(saved, "cells");
}

static bool resume(struct journal *journal, struct error *error) {
    json_t *found = json_array();
    struct error damage;
    if (!records_find(journal->folder, found, &damage)) fprintf(stderr, "Passing over %s\n", damage.message);
    bool is_free = true;
    for (size_t index = json_array_size(found); !journal->path && index-- > 0;) {
        json_t *entry = json_array_get(found, index), *saved = field_at(entry, "record");
        if (!is_same_run(saved, journal->record)) continue;
        is_free =
            hold(journal, field_text(entry, "path")) ||
            FAIL(error, STATUS_UNABLE, "%s belongs to a run that is still going", field_text(entry, "path"));
        if (!is_free) break;
        journal->path = format_text("%s", field_text(entry, "path"));
        json_object_update(journal->record, saved);
        fprintf(stderr, "Resuming %s, which has %zu cells\n", journal->path,
                json_array_size(field_at(saved, "cells")));
    }
    if (is_free && !journal->path)
        fprintf(stderr, "%s holds no run of this machine, build and workload: starting one\n",
                journal->folder);
    json_decref(found);
    return is_free;
}

static char *state_folder(void) {
    char *folder = user_path("XDG_STATE_HOME", ".local/state", "moebench");
    return folder ? folder : format_text("moebench-results");
}

bool journal_begin(struct journal *journal, struct error *error) {
    journal->folder = journal->out ? format_text("%s", journal->out) : state_folder();
    if (field_at(journal->record, "complete"))
        json_object_set_new(journal->record, "resume_key", resume_key(journal->record));
    if (folder_prepare(journal->folder, error)) return !journal->resumes || resume(journal, error);
    if (journal->out || journal->resumes) return false;
    fprintf(stderr, "The record will not be saved (%s); --out DIR names another folder\n", error->message);
    free(journal->folder);
    journal->folder = NULL;
    return true;
}

bool journal_save(struct journal *journal, struct error *error) {
    if (!journal->folder) return true;
    bool saved = journal->path
                     ? record_save(journal->record, journal->path, error)
                     : (journal->path = record_save_new(journal->record, journal->folder, error)) != NULL;
    if (saved) hold(journal, journal->path);
    return saved;
}

// Each run's report stays beside its record, and report.html is a copy of the newest.
bool journal_write_report(const struct journal *journal, FILE *messages, struct error *error) {
    char *own = format_text("%.*s.html", (int)(strlen(journal->path) - strlen(".json")), journal->path);
    char *newest = format_text("%s/report.html", journal->folder);
    json_t *records = json_pack("[O]", journal->record);
    bool saved = report_save(records, own, error);
    if (saved) fprintf(messages, "Report: %s\n", report_copy(own, newest, &(struct error){0}) ? newest : own);
    json_decref(records);
    free(own);
    free(newest);
    return saved;
}

bool journal_present(const struct journal *journal, bool as_json, struct error *error) {
    if (as_json)
        record_print(journal->record, stdout);
    else if (journal->write_text)
        journal->write_text(journal->record, stdout);
    else
        record_write_text(journal->record, TABLE_TERMINAL, stdout);
    fflush(stdout);
    if (!journal->path) return true;
    FILE *messages = journal->out && !as_json ? stdout : stderr;
    fprintf(messages, "%sRecord: %s\n", as_json ? "" : "\n", journal->path);
    return !journal->out || journal_write_report(journal, messages, error);
}

bool journal_finish(struct journal *journal, bool as_json, struct error *error) {
    bool saved = journal_save(journal, error);
    return journal_present(journal, as_json, saved ? error : &(struct error){0}) && saved;
}

void journal_close(struct journal *journal) {
    if (journal->lock) fclose(journal->lock);
    json_decref(journal->record);
    free(journal->folder);
    free(journal->path);
}
