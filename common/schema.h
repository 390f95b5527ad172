// A struct's field table. One table drives the struct's JSON, its CSV, its comparison and its JSON Schema:
//
//     SCHEMA(fold, FIELD(fold, experts, ALWAYS), FIELD(fold, layers, REQUIRED | ALIKE, .most = 1000));
//
// defines `fold_schema` for `struct fold`. The compiler checks each member's name and type.
//
// A field that a file lacks is *blank*: NAN for a double, "" for a text, else 0, false, NULL or an empty
// list. A struct is blank when all its fields are blank or zero. What is read is in kept memory.
#pragma once

#include <jansson.h>
#include <math.h>

#include "common/text.h"

enum trait {
    OPTIONAL = 0,        // left out where it is blank or zero
    ALWAYS = 1 << 0,     // written all the same; NAN, an unknown `maybe` and an unnamed enum are null
    NULLABLE = 1 << 1,   // written as null where it is blank or zero
    REQUIRED = 1 << 2,   // always written, and a file that lacks it is refused
    KEEPS_ZERO = 1 << 3, // a double that is left out only where it is NAN
    OR_ZERO = 1 << 4,    // a double whose blank is 0
    FLATTEN = 1 << 5,    // its own fields stand among those of its owner

    // What schema_differences looks at.
    ALIKE = 1 << 6,   // two records compare only where they agree in it
    SWEPT = 1 << 7,   // it chooses a record's cases
    RESUMED = 1 << 8, // a run resumes only a record that agrees in it, and in the two above
};

// True, false or not known.
struct maybe {
    bool is_known, is_true;
};
static inline struct maybe known(bool is_true) { return (struct maybe){true, is_true}; }
static inline bool is_known_false(struct maybe answer) { return answer.is_known && !answer.is_true; }

// Another program's value, passed on unread: a text, or the JSON of anything else.
struct literal {
    const char *text;
    bool is_json;
};

enum field_type {
    AS_BOOL,
    AS_MAYBE,
    AS_INT,
    AS_INT64,
    AS_REAL,
    AS_TEXT,
    AS_LITERAL,
    AS_ENUM,
    AS_FLAGS,
    AS_STRUCT
};
enum field_shape { HOLDS_ONE, HOLDS_POINTER, HOLDS_LIST, HOLDS_MAP, HOLDS_EACH };

struct field {
    const char *member;
    size_t offset;
    enum field_type type;
    enum field_shape shape;
    const struct schema *schema; // of AS_STRUCT
    const char *const *names;    // of an enum's values, of the flags' bits, or of an array's places
    int name_count;
    unsigned traits;
    const char *key;     // in files, where that is not the member's own name
    double least, most;  // of a number, where `most` is not 0
    enum unit unit;      // of a number in a spreadsheet
    const char *aliases; // other headings in a spreadsheet, joined by '|'
};

struct schema {
    const char *name;
    size_t size;
    const struct field *fields;
    int count;
    bool is_closed; // a field that the table lacks is an error, as it should be in what users type
    bool is_bare;   // its one field stands in its place, as a list within a list does
    const struct schema *(*variant)(const void *value); // further fields, which those above choose
    bool (*settle)(void *value, struct error *error);   // checks and completes what was read
    void (*clear)(void *value);                         // blanks members that are not fields
};

#define SCHEMA(tag, ...) SCHEMA_AS(tag, tag, (), __VA_ARGS__)
// Under another name, or with more members of struct schema in brackets: (.settle = settle_cell)
#define SCHEMA_AS(title, tag, options, ...)                                                                  \
    static const struct field title##_fields[] = {__VA_ARGS__};                                              \
    const struct schema title##_schema = {.name = #title,                                                    \
                                          .size = sizeof(struct tag),                                        \
                                          .fields = title##_fields,                                          \
                                          .count = COUNT_OF(title##_fields),                                 \
                                          UNBRACKETED options}
#define UNBRACKETED(...) __VA_ARGS__

// The rows. After the traits may come `.key` and the members that follow it in struct field. A member may be
// nested, as in key.depth, and then has its last name.
// clang-format off
#define MEMBER(owner, path) (((struct owner *)0)->path) // NOLINT(bugprone-macro-parentheses)
#define ROW(owner, path, how, ...) {.member = #path, .offset = offsetof(struct owner, path), .shape = (how), __VA_ARGS__}
#define SCALAR(value) .type = _Generic(value, bool: AS_BOOL, struct maybe: AS_MAYBE, int: AS_INT, int64_t: AS_INT64, \
    uint64_t: AS_INT64, double: AS_REAL, const char *: AS_TEXT, struct literal: AS_LITERAL)
#define NESTED(value, tag, title) .type = _Generic(value, struct tag: AS_STRUCT), .schema = &title##_schema
#define NAMED(list) .names = (list), .name_count = COUNT_OF(list)

#define FIELD(owner, path, ...) ROW(owner, path, HOLDS_ONE, SCALAR(MEMBER(owner, path)), .traits = __VA_ARGS__)
// An enum. A value whose name is NULL is blank.
#define FIELD_ENUM(owner, path, list, ...) \
    ROW(owner, path, HOLDS_ONE, .type = _Generic(MEMBER(owner, path), unsigned: AS_ENUM), NAMED(list), .traits = __VA_ARGS__)
// Bits, as a list of their names.
#define FIELD_FLAGS(owner, path, list, ...) \
    ROW(owner, path, HOLDS_ONE, .type = _Generic(MEMBER(owner, path), unsigned: AS_FLAGS), NAMED(list), .traits = __VA_ARGS__)
#define FIELD_STRUCT(owner, path, tag, ...) FIELD_STRUCT_AS(owner, path, tag, tag, __VA_ARGS__)
#define FIELD_STRUCT_AS(owner, path, tag, title, ...) \
    ROW(owner, path, HOLDS_ONE, NESTED(MEMBER(owner, path), tag, title), .traits = __VA_ARGS__)
#define FIELD_POINTER(owner, path, tag, ...) FIELD_POINTER_AS(owner, path, tag, tag, __VA_ARGS__)
#define FIELD_POINTER_AS(owner, path, tag, title, ...) \
    ROW(owner, path, HOLDS_POINTER, .type = _Generic(MEMBER(owner, path), struct tag *: AS_STRUCT), .schema = &title##_schema, .traits = __VA_ARGS__)
// A LIST of scalars, or of structs.
#define FIELD_VALUES(owner, path, ...) ROW(owner, path, HOLDS_LIST, SCALAR(*MEMBER(owner, path).values), .traits = __VA_ARGS__)
#define FIELD_LIST(owner, path, tag, ...) FIELD_LIST_AS(owner, path, tag, tag, __VA_ARGS__)
#define FIELD_LIST_AS(owner, path, tag, title, ...) \
    ROW(owner, path, HOLDS_LIST, NESTED(*MEMBER(owner, path).values, tag, title), .traits = __VA_ARGS__)
// A LIST of structs as one object. Each struct's first field is its key; where just one follows, that is the value.
#define FIELD_MAP(owner, path, tag, ...) ROW(owner, path, HOLDS_MAP, NESTED(*MEMBER(owner, path).values, tag, tag), .traits = __VA_ARGS__)
// An array of scalars, or of structs, as one object with a name for each place. The traits are each place's.
#define FIELD_EACH(owner, path, list, ...) ROW(owner, path, HOLDS_EACH, SCALAR(*MEMBER(owner, path)), NAMED(list), .traits = __VA_ARGS__)
#define FIELD_EACH_STRUCT(owner, path, tag, list, ...) \
    ROW(owner, path, HOLDS_EACH, NESTED(*MEMBER(owner, path), tag, tag), NAMED(list), .traits = __VA_ARGS__)
// clang-format on

const char *field_key(const struct field *field);

// Start a struct as BLANK(cell), since a zeroed one has figures of 0 and texts of NULL.
#define BLANK(tag) (*(struct tag *)schema_clear(&tag##_schema, &(struct tag){0}))
void *schema_clear(const struct schema *schema, void *value);

// An error names the field by its path: "cells[2].tok_s is missing".
bool schema_read(const struct schema *schema, const json_t *object, void *value, struct error *error);
json_t *schema_write(const struct schema *schema, const void *value);

// Reads the JSON `text` of the file `path`, which an error names.
bool schema_parse(const struct schema *schema, const char *text, const char *path, void *value,
                  struct error *error);

// Ends with a newline. With an `indent` of 0, that is the only one.
void schema_print(const struct schema *schema, const void *value, int indent, FILE *file);

// A member as an entry of a CSV file: at full precision, and "" where the JSON has no value.
#define SCHEMA_ENTRY(tag, value, path) schema_entry(&tag##_schema, value, offsetof(struct tag, path))
const char *schema_entry(const struct schema *schema, const void *value, size_t offset);

struct fact {
    const char *name, *text, *other;
};

struct facts {
    LIST_OF(struct fact);
};

// Each field that would be written, with its value as text.
struct facts schema_facts(const struct schema *schema, const void *value);

// The fields with any of `traits` in which two values differ, at any depth but not inside lists. Each has its
// path, and both values as text.
struct facts schema_differences(const struct schema *schema, const void *one, const void *other,
                                unsigned traits);

// Reads a CSV file as people save it: commas, semicolons or tabs, decimal points or commas, any line ending,
// titles above the header, empty rows, totals, "# " comments, and headings in any order and letter case. A
// heading matches a key when its letters and digits do. No number is negative. The heading of a column whose
// unit has words may end in them, and they then count for each cell that has none of its own.
//
// `rows` is a LIST of the schema's struct, whose first member is a struct row_origin. At least one is added.
struct row_origin {
    int line;
    struct facts unknown;   // the cells under other headings
    enum decimal_mark mark; // of the file's numbers
};
bool spreadsheet_parse(const char *text, const struct schema *schema, void *rows, struct error *error);
bool spreadsheet_read(const char *path, const struct schema *schema, void *rows, struct error *error);
