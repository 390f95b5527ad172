#include "common/schema.h"

#include <limits.h>
#include <stdlib.h>

#include "common/files.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_FIELDS(item, schema)                                                                             \
    for (const struct field *item = (schema)->fields; (item) < (schema)->fields + (schema)->count; (item)++)
// NOLINTEND(bugprone-macro-parentheses)

struct __attribute__((may_alias)) byte_list {
    LIST_OF(char);
};

const char *field_key(const struct field *field) {
    const char *dot = strrchr(field->member, '.');
    return field->key ? field->key : dot ? dot + 1 : field->member;
}

static size_t item_size(const struct field *field) {
    static const size_t sizes[] = {[AS_BOOL] = sizeof(bool),     [AS_MAYBE] = sizeof(struct maybe),
                                   [AS_INT] = sizeof(int),       [AS_INT64] = sizeof(int64_t),
                                   [AS_REAL] = sizeof(double),   [AS_TEXT] = sizeof(char *),
                                   [AS_ENUM] = sizeof(unsigned), [AS_LITERAL] = sizeof(struct literal),
                                   [AS_FLAGS] = sizeof(unsigned)};
    return field->type == AS_STRUCT ? field->schema->size : sizes[field->type];
}

// One place of an array, as a field of its own whose offset is from the array's start.
static struct field place_of(const struct field *array, int index) {
    struct field place = *array;
    place.shape = HOLDS_ONE;
    place.key = array->names[index];
    place.offset = index * item_size(array);
    place.traits &= ~FLATTEN;
    return place;
}

static void clear_item(const struct field *field, char *at) {
    memset(at, 0, item_size(field));
    if (field->type == AS_STRUCT) schema_clear(field->schema, at);
    if (field->type == AS_REAL && !(field->traits & OR_ZERO)) *(double *)at = NAN;
    if (field->type == AS_TEXT || field->type == AS_LITERAL) *(const char **)at = "";
}

void *schema_clear(const struct schema *schema, void *value) {
    if (schema->clear) schema->clear(value);
    FOR_FIELDS (field, schema) {
        char *at = (char *)value + field->offset;
        if (field->shape == HOLDS_LIST || field->shape == HOLDS_MAP)
            *(struct byte_list *)at = (struct byte_list){0};
        if (field->shape == HOLDS_POINTER)
            *(void **)at =
                field->traits & FLATTEN ? schema_clear(field->schema, keep(1, item_size(field))) : NULL;
        int items = field->shape == HOLDS_EACH ? field->name_count : field->shape == HOLDS_ONE;
        for (int index = 0; index < items; index++) clear_item(field, at + index * item_size(field));
    }
    return value;
}

static bool field_is_blank(const struct field *field, const char *at);

static bool item_is_blank(const struct field *field, const char *at) {
    switch (field->type) {
    case AS_BOOL: return !*(const bool *)at;
    case AS_MAYBE: return !((const struct maybe *)at)->is_known;
    case AS_INT64: return !*(const int64_t *)at;
    case AS_REAL: return !isfinite(*(const double *)at) || *(const double *)at == 0;
    case AS_TEXT:
    case AS_LITERAL: return text_is_empty(*(const char *const *)at);
    case AS_STRUCT:
        FOR_FIELDS (inner, field->schema)
            if (!field_is_blank(inner, at + inner->offset)) return false;
        return true;
    case AS_ENUM: return !field->names[*(const unsigned *)at];
    default: return !*(const unsigned *)at;
    }
}

static bool field_is_blank(const struct field *field, const char *at) {
    if (field->shape == HOLDS_POINTER) return !*(void *const *)at;
    if (field->shape == HOLDS_LIST || field->shape == HOLDS_MAP)
        return !((const struct byte_list *)at)->count;
    for (int index = 0; index < (field->shape == HOLDS_EACH ? field->name_count : 1); index++)
        if (!item_is_blank(field, at + index * item_size(field))) return false;
    return true;
}

// Where the bytes are not UTF-8, those above ASCII become '?'.
static json_t *write_text(const char *text) {
    json_t *string = json_string(text ? text : "");
    if (string) return string;
    char *plain = kept_text("%s", text);
    for (char *at = plain; *at; at++)
        if (*at & 0x80) *at = '?';
    return json_string(plain);
}

static json_t *write_real(double value) {
    if (!isfinite(value)) return json_null();
    // A value that is whole at the 9 digits of a file is written whole at once, as it would be once read
    // again.
    char digits[32];
    snprintf(digits, sizeof digits, "%.9g", value);
    double written = strtod(digits, NULL);
    if (value != floor(value) && written == floor(written)) value = written;
    return value == floor(value) && fabs(value) < 0x1p53 ? json_integer((json_int_t)value) : json_real(value);
}

static json_t *write_item(const struct field *field, const char *at) {
    const struct literal *literal = (const void *)at;
    switch (field->type) {
    case AS_BOOL: return json_boolean(*(const bool *)at);
    case AS_MAYBE:
        return item_is_blank(field, at) ? json_null() : json_boolean(((const struct maybe *)at)->is_true);
    case AS_INT: return json_integer(*(const int *)at);
    case AS_INT64: return json_integer(*(const int64_t *)at);
    case AS_REAL: return write_real(*(const double *)at);
    case AS_TEXT: return write_text(*(const char *const *)at);
    case AS_LITERAL:
        return literal->is_json ? json_loads(literal->text, JSON_DECODE_ANY, NULL)
                                : write_text(literal->text);
    case AS_ENUM:
        return item_is_blank(field, at) ? json_null() : json_string(field->names[*(const unsigned *)at]);
    case AS_STRUCT: return schema_write(field->schema, at);
    case AS_FLAGS: break;
    }
    json_t *names = json_array();
    for (int bit = 0; bit < field->name_count; bit++)
        if (*(const unsigned *)at >> bit & 1) json_array_append_new(names, json_string(field->names[bit]));
    return names;
}

static json_t *write_field(const struct field *field, const char *at);

static void add_field(json_t *object, const struct field *field, const char *owner) {
    json_t *value = write_field(field, owner + field->offset);
    if (value && field->traits & FLATTEN)
        json_object_update_new(object, value);
    else if (value)
        json_object_set_new(object, field_key(field), value);
}

static void add_map_entry(json_t *map, const struct schema *schema, const char *item) {
    json_t *entry = schema_write(schema, item),
           *key = json_incref(json_object_get(entry, field_key(schema->fields)));
    json_object_del(entry, field_key(schema->fields));
    json_t *value = schema->count == 2 ? json_object_get(entry, field_key(&schema->fields[1])) : entry;
    if (key && value) json_object_set(map, json_string_value(key), value);
    json_decref(key);
    json_decref(entry);
}

// NULL where the field is left out. An array's traits are those of its places.
static json_t *write_field(const struct field *field, const char *at) {
    unsigned traits = field->shape == HOLDS_EACH ? field->traits & FLATTEN : field->traits;
    bool is_kept_zero = traits & KEEPS_ZERO && *(const double *)at == 0;
    if (field_is_blank(field, at) && !is_kept_zero) {
        if (traits & NULLABLE) return json_null();
        if (!(traits & (ALWAYS | REQUIRED | FLATTEN)) || field->shape == HOLDS_POINTER) return NULL;
    }
    if (field->shape == HOLDS_ONE) return write_item(field, at);
    if (field->shape == HOLDS_POINTER) return write_item(field, *(const char *const *)at);

    json_t *all = field->shape == HOLDS_LIST ? json_array() : json_object();
    for (int index = 0; field->shape == HOLDS_EACH && index < field->name_count; index++) {
        struct field place = place_of(field, index);
        if (place.key) add_field(all, &place, at);
    }
    const struct byte_list *list = (const void *)at;
    for (int index = 0; field->shape != HOLDS_EACH && index < list->count; index++) {
        const char *item = list->values + index * item_size(field);
        if (field->shape == HOLDS_MAP)
            add_map_entry(all, field->schema, item);
        else
            json_array_append_new(all, write_item(field, item));
    }
    return all;
}

json_t *schema_write(const struct schema *schema, const void *value) {
    if (schema->is_bare) return write_field(schema->fields, (const char *)value + schema->fields->offset);
    json_t *object = or_exit(json_object());
    FOR_FIELDS (field, schema) add_field(object, field, value);
    if (schema->variant) json_object_update_new(object, schema_write(schema->variant(value), value));
    return object;
}

void schema_print(const struct schema *schema, const void *value, int indent, FILE *file) {
    json_t *json = schema_write(schema, value);
    json_dumpf(json, file, JSON_INDENT(indent) | JSON_REAL_PRECISION(9));
    fputc('\n', file);
    json_decref(json);
}

// A message starts with the path of its field, to which each level adds its own step.
static bool fail_within(struct error *error, const char *step) {
    struct error cause = *error;
    bool is_joined = strchr(" :[", cause.message[0]);
    return FAIL(error, cause.status, "%s%s%s", step, is_joined ? "" : ".", cause.message);
}

static bool read_number(const struct field *field, const json_t *json, char *at, struct error *error) {
    double value = json_number_value(json), most = field->type == AS_INT ? INT_MAX : 0x1p63 - 1024;
    if (!json_is_number(json)) return FAIL(error, STATUS_BAD_INPUT, " must be a number");
    if (field->most && !(value >= field->least && value <= field->most))
        return FAIL(error, STATUS_BAD_INPUT, " is %.9g, outside %.9g to %.9g", value, field->least,
                    field->most);
    if (field->type == AS_REAL)
        *(double *)at = value;
    else if (value != floor(value) || fabs(value) > most)
        return FAIL(error, STATUS_BAD_INPUT, " must be a whole number");
    else if (field->type == AS_INT)
        *(int *)at = (int)value;
    else
        *(int64_t *)at = (int64_t)value;
    return true;
}

static bool read_name(const struct field *field, const json_t *json, int *index, struct error *error) {
    if (!json_is_string(json)) return FAIL(error, STATUS_BAD_INPUT, " must be text");
    if (name_choose(json_string_value(json), field->names, field->name_count, index, error)) return true;
    error_prefix(error, "");
    return false;
}

static const size_t EXACT = JSON_COMPACT | JSON_REAL_PRECISION(9), READABLE = JSON_REAL_PRECISION(4);

static const char *json_as_text(const json_t *json, size_t style) {
    if (json_is_string(json)) return kept_text("%s", json_string_value(json));
    struct text_stream text;
    json_dumpf(json, text_stream_open(&text), JSON_ENCODE_ANY | style);
    return text_stream_finish(&text);
}

static bool read_struct(const struct schema *schema, const json_t *object, char *value, struct error *error);

static bool read_item(const struct field *field, const json_t *json, char *at, struct error *error) {
    switch (field->type) {
    case AS_BOOL:
    case AS_MAYBE:
        if (field->type == AS_BOOL)
            *(bool *)at = json_is_true(json);
        else
            *(struct maybe *)at = known(json_is_true(json));
        return json_is_boolean(json) || FAIL(error, STATUS_BAD_INPUT, " must be true or false");
    case AS_TEXT:
        if (!json_is_string(json)) return FAIL(error, STATUS_BAD_INPUT, " must be text");
        *(const char **)at = json_as_text(json, EXACT);
        return true;
    case AS_LITERAL:
        *(struct literal *)at = (struct literal){json_as_text(json, EXACT), !json_is_string(json)};
        return true;
    case AS_ENUM: return read_name(field, json, (int *)at, error);
    case AS_FLAGS:
        for (size_t index = 0; index < json_array_size(json); index++) {
            int bit = 0;
            if (!read_name(field, json_array_get(json, index), &bit, error)) return false;
            *(unsigned *)at |= 1U << bit;
        }
        return json_is_array(json) || FAIL(error, STATUS_BAD_INPUT, " must be a list");
    case AS_STRUCT: return read_struct(field->schema, json, at, error);
    default: return read_number(field, json, at, error);
    }
}

static bool read_field(const struct field *field, const json_t *object, char *owner, struct error *error);

// The key is the entry's first field, as add_map_entry has it.
static json_t *map_entry(const struct schema *schema, const char *key, json_t *value) {
    json_t *entry =
        schema->count == 2 ? json_pack("{sO}", field_key(&schema->fields[1]), value) : json_copy(value);
    json_object_set_new(entry, field_key(schema->fields), json_string(key));
    return entry;
}

static bool read_list(const struct field *field, const json_t *json, struct byte_list *list,
                      struct error *error) {
    bool is_map = field->shape == HOLDS_MAP;
    if (is_map ? !json_is_object(json) : !json_is_array(json))
        return FAIL(error, STATUS_BAD_INPUT, " must be %s", is_map ? "an object" : "a list");
    int count = (int)(is_map ? json_object_size(json) : json_array_size(json));
    void *member = json_object_iter((json_t *)json);
    for (int index = 0; index < count; index++, member = json_object_iter_next((json_t *)json, member)) {
        const char *key = json_object_iter_key(member);
        json_t *item = is_map ? map_entry(field->schema, key, json_object_iter_value(member))
                              : json_incref(json_array_get(json, index));
        char *blank = allocate(1, item_size(field)), *at = list_add(list, blank, item_size(field));
        free(blank);
        clear_item(field, at);
        bool is_read = (json_is_null(item) && field->type == AS_REAL) || read_item(field, item, at, error);
        json_decref(item);
        if (!is_read)
            return fail_within(error, is_map ? kept_text("[%.40s]", key) : kept_text("[%d]", index));
    }
    return true;
}

static bool read_value(const struct field *field, const json_t *json, char *at, struct error *error) {
    switch (field->shape) {
    case HOLDS_ONE: return read_item(field, json, at, error);
    case HOLDS_POINTER:
        if (!*(void **)at) *(void **)at = schema_clear(field->schema, keep(1, item_size(field)));
        return read_item(field, json, *(char **)at, error);
    case HOLDS_EACH:
        if (!json_is_object(json)) return FAIL(error, STATUS_BAD_INPUT, " must be an object");
        for (int index = 0; index < field->name_count; index++) {
            struct field place = place_of(field, index);
            if (place.key && !read_field(&place, json, at, error)) return false;
        }
        return true;
    default: return read_list(field, json, (struct byte_list *)at, error);
    }
}

static bool read_field(const struct field *field, const json_t *object, char *owner, struct error *error) {
    if (field->traits & FLATTEN) return read_value(field, object, owner + field->offset, error);
    const json_t *json = json_object_get(object, field_key(field));
    if (!json || json_is_null(json))
        return !(field->traits & REQUIRED) ||
               FAIL(error, STATUS_BAD_INPUT, "%s is missing", field_key(field));
    return read_value(field, json, owner + field->offset, error) || fail_within(error, field_key(field));
}

static bool has_key(const struct schema *schema, const char *key) {
    FOR_FIELDS (field, schema) {
        if (!(field->traits & FLATTEN)   ? !strcmp(key, field_key(field))
            : field->shape == HOLDS_EACH ? name_index(key, field->names, field->name_count) >= 0
                                         : has_key(field->schema, key))
            return true;
    }
    return false;
}

static bool read_struct(const struct schema *schema, const json_t *object, char *value, struct error *error) {
    if (schema->is_bare) return read_value(schema->fields, object, value + schema->fields->offset, error);
    if (!json_is_object(object)) return FAIL(error, STATUS_BAD_INPUT, " must be an object");
    const char *key = NULL;
    json_t *member = NULL;
    json_object_foreach (schema->is_closed ? (json_t *)object : NULL, key, member)
        if (!has_key(schema, key)) return FAIL(error, STATUS_BAD_INPUT, "%.60s is an unknown field", key);
    FOR_FIELDS (field, schema)
        if (!read_field(field, object, value, error)) return false;
    const struct schema *variant = schema->variant ? schema->variant(value) : NULL;
    if (variant && !read_struct(variant, object, schema_clear(variant, value), error)) return false;
    if (!schema->settle || schema->settle(value, error)) return true;
    error_prefix(error, "");
    return false;
}

bool schema_read(const struct schema *schema, const json_t *object, void *value, struct error *error) {
    if (read_struct(schema, object, schema_clear(schema, memset(value, 0, schema->size)), error)) return true;
    struct error cause = *error;
    return FAIL(error, cause.status, "%s%s", cause.message[0] == ' ' ? "it " : "",
                cause.message + strspn(cause.message, ": "));
}

bool schema_parse(const struct schema *schema, const char *text, const char *path, void *value,
                  struct error *error) {
    json_t *json = json_text_parse(text, path, error);
    bool is_read = json && schema_read(schema, json, value, error);
    if (json && !is_read) error_prefix(error, path);
    json_decref(json);
    return is_read;
}

// Takes the reference of `json`, which may be NULL.
static const char *entry_text(json_t *json) {
    struct text_list words = {0};
    for (size_t index = 0; index < json_array_size(json); index++)
        LIST_ADD(words, json_as_text(json_array_get(json, index), EXACT));
    const char *text = !json || json_is_null(json) ? ""
                       : json_is_array(json)       ? text_list_join(words, " ")
                       : json_is_number(json)      ? kept_text("%.9g", json_number_value(json))
                                                   : json_as_text(json, EXACT);
    json_decref(json);
    return text;
}

// NULL where the offset is not in the field.
static const char *entry_in(const struct field *field, const char *owner, size_t offset) {
    const char *at = owner + field->offset;
    if (offset < field->offset) return NULL;
    offset -= field->offset;
    if (field->shape == HOLDS_EACH && offset < field->name_count * item_size(field)) {
        struct field place = place_of(field, (int)(offset / item_size(field)));
        return entry_in(&place, at, offset);
    }
    if (field->shape != HOLDS_ONE || field->type != AS_STRUCT)
        return offset ? NULL : entry_text(write_field(field, at));
    const char *text = offset < item_size(field) ? schema_entry(field->schema, at, offset) : NULL;
    return text && !(field->traits & FLATTEN) && item_is_blank(field, at) ? "" : text;
}

const char *schema_entry(const struct schema *schema, const void *value, size_t offset) {
    FOR_FIELDS (field, schema) {
        const char *text = entry_in(field, value, offset);
        if (text) return text;
    }
    return schema->variant ? schema_entry(schema->variant(value), value, offset) : NULL;
}

struct facts schema_facts(const struct schema *schema, const void *value) {
    struct facts facts = {0};
    json_t *object = schema_write(schema, value), *member = NULL;
    const char *key = NULL;
    json_object_foreach (object, key, member)
        if (!json_is_null(member))
            LIST_ADD(facts, {.name = kept_text("%s", key), .text = json_as_text(member, READABLE)});
    json_decref(object);
    return facts;
}

// Values are compared as they are written, so a record in memory equals its own file.
static const char *written_text(const struct field *field, const char *at) {
    json_t *json = write_field(field, at);
    const char *text = json && !json_is_null(json) ? json_as_text(json, EXACT) : "none";
    json_decref(json);
    return text;
}

static void add_differences(struct facts *found, const char *path, const struct schema *schema,
                            const char *one, const char *other, unsigned traits) {
    FOR_FIELDS (field, schema) {
        const char *left = one + field->offset, *right = other + field->offset;
        if (field->traits & traits) {
            struct fact fact = {kept_text("%s%s", path, field_key(field)), written_text(field, left),
                                written_text(field, right)};
            if (strcmp(fact.text, fact.other) != 0) LIST_ADD(*found, fact);
        } else if (field->type == AS_STRUCT && field->shape <= HOLDS_POINTER) {
            if (field->shape == HOLDS_POINTER) {
                memcpy(&left, left, sizeof left);
                memcpy(&right, right, sizeof right);
            }
            const char *inner = field->traits & FLATTEN ? path : kept_text("%s%s.", path, field_key(field));
            if (left && right) add_differences(found, inner, field->schema, left, right, traits);
        }
    }
    if (schema->variant && schema->variant(one) == schema->variant(other))
        add_differences(found, path, schema->variant(one), one, other, traits);
}

struct facts schema_differences(const struct schema *schema, const void *one, const void *other,
                                unsigned traits) {
    struct facts found = {0};
    add_differences(&found, "", schema, one, other, traits);
    return found;
}
