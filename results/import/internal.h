// paste.c gives each line to the readers of tables, timings and logs. They make rows, setup.c and naming.c
// say how each row was run, and import.c turns rows into cells.
#pragma once

#include "results/import/import.h"

#define MAINLINE "llama.cpp"
#define IK "ik_llama.cpp"
#define IN_DOUBT "?" // a KV type on which the text disagrees

enum printer { BY_ANY_TOOL, BY_LLAMA_BENCH, BY_SWEEP, BY_SERVER, BY_OTHER_TOOL };

// What was said since the last result, as columns that the rows which follow will inherit.
struct launch {
    json_t *command, *log;
    enum printer command_tool, log_tool;
    const char *typed; // a command whose last line has not come yet
    bool is_continued; // its latest line ended in a backslash
    bool has_results;  // a server's log goes on after them
    bool is_loading_draft;
    // These outlast a launch.
    bool follows_gpu_talk, follows_kv_talk;
    int gpu_talk_quoting; // words that are quoted more deeply than a result are somebody else's
};

struct pasted_column {
    const char *name;
    const char *tag, *test; // of a speed: the rest of its heading, and a test that this names
};

struct pasted_table {
    LIST(struct pasted_column) columns; // none where no table is open
    char delimiter;
    bool has_closing_bar;
    enum row_form form;
    int header_line, last_line, first_row;
    struct text_list tags, above; // `above` has the entries of the last row
    json_t *inherited;
};

// A request in a server's log. Lengths are in tokens, and 0 until they are known.
struct logged_request {
    double task, cached, whole_prompt, prompt, generated, final_context;
    int prefill_row, decode_row; // -1 until they are known
    bool knows_cached;
};

struct paste {
    struct bench_rows rows;
    struct text_list unread;
    int line, run;
    struct int_list quoting; // how deeply each line was quoted
    struct launch launch;
    struct pasted_table table;
    LIST(struct logged_request) requests;
    int request;     // the one that the log last spoke of
    json_t *summary; // the "name: value" lines of Ollama or of a serving benchmark, under their JSON names
    int summary_line;
    bool reports_cached_tokens; // this Ollama says when it reused some
    struct error *error;
};

// ---- paste.c

bool paste_read(const char *text, struct paste *paste, struct error *error);

// Takes over `columns`. Those that it lacks come from `inherited`.
bool paste_add_row(struct paste *paste, enum row_form form, json_t *columns, json_t *inherited);

double number_in(const char *text); // NAN where it is NULL or no number

// ---- launch.c

void launch_read_line(struct paste *paste, const char *line);
void launch_forget(struct paste *paste);
bool launch_is_new(struct paste *paste); // whether a benchmark was started since the last table
// The columns for the results of `tool`, which the caller releases.
json_t *launch_columns(struct paste *paste, enum printer tool);

// ---- table.c and timings.c

// `is_taken` tells whether the line was part of a table of results.
bool table_read_line(struct paste *paste, const char *line, const char *next_line, bool *is_taken);
bool timings_read_line(struct paste *paste, const char *line);
bool timings_read_object(struct paste *paste, json_t *object);
bool timings_finish(struct paste *paste);

// ---- setup.c

enum gpu_share { GPU_NOT_SHOWN, GPU_UNUSED, GPU_IN_DOUBT, GPU_FOR_PROMPTS, GPU_FOR_ALL };

bool names_gpu(const char *text);
enum gpu_share row_gpu_share(const struct bench_row *row);
int row_experts_used(const struct bench_row *row);   // 0 where the model decides
const char *row_engine(const struct bench_row *row); // NULL where nothing shows it
// `given` stands in where the text shows none. It is "" where the text leaves the tool's default in doubt.
const char *row_kv(const struct bench_row *row, const char *given);

// ---- naming.c

// The model of each row: the user's where the row allows that, and else its own. NULL for an error.
struct row_model {
    struct model_facts facts;
    int experts_used; // by the model as it was made; 0 where that is not known
    bool is_guessed;  // only the user says that it is this one
};
struct row_model *row_models(struct bench_rows rows, const struct import_facts *facts, struct error *error);
