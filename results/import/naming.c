// The model of each row. The user's name goes only to rows that can be that model.
#include "results/import/internal.h"

enum { MAX_MODELS = 256 };

// What some rows say of their model.
struct shown_model {
    const struct bench_row *row; // the first of them
    const char *name;            // "" where they have none
    struct model_id id;
    struct model_size size;
    double slack; // how far the size may be off, as a share, where it comes from the name alone
    bool is_given;
};

struct shown_models {
    LIST_OF(struct shown_model);
};

static const char *file_name(const char *path) {
    return basename(strrchr(path, '\\') ? strrchr(path, '\\') + 1 : path);
}

// A heading such as "t/s (IQ4_XS)" gives the quantisation of its column.
static const char *own_name(const struct bench_row *row) {
    const char *name = *row->model_filename ? file_name(row->model_filename) : row->model_type;
    const char *quant = text_match(row->column, "\\b([it]?q[1-8]_[a-z0-9_]+|b?f16|f32)\\b");
    if (!quant || text_match(row->column, "kv|cache|ctk")) return name;
    return *name ? kept_text("%s %s", *model_id_parse(name).quant ? model_id_parse(name).base : name, quant)
                 : quant;
}

// From the catalogue, or else from a count in the name, such as "30B".
static struct model_size size_named(const char *name, const struct import_facts *facts, double *slack) {
    struct model_size size = {.parameters = NAN, .weight_bytes = NAN};
    if (facts->size_of && *name) size = facts->size_of(name);
    const char *billions = text_match(name, "[-_ :]([0-9]+(\\.[0-9]+)?)b([-_ .:]|$)");
    *slack = isnan(size.parameters) ? 0.25 : 0;
    if (isnan(size.parameters)) size.parameters = 1e9 * number_in(billions);
    return size;
}

static bool differ(double one, double other, double share) {
    return fabs(one - other) > share * fmax(one, other);
}

// Files of one model differ a little, as some hold a layer for drafts or a copy of the embeddings.
static bool parameters_differ(double shown, double named, double slack) {
    bool may_hold_copy = shown > named && shown - named < fmin(0.3 * named, 0.5e9);
    return differ(shown, named, 0.05 + slack) && !may_hold_copy;
}

static struct shown_model shown_by(const struct bench_row *row, const struct import_facts *facts) {
    struct shown_model model = {.row = row, .name = own_name(row)};
    model.id =
        model_id_parse(text_match(model.name, "^[it]?q[1-8]_") ? kept_text(":%s", model.name) : model.name);
    model.size = size_named(model.name, facts, &model.slack);
    // llama.cpp's label goes by the count of layers, so Kimi K2 has DeepSeek's. Such a label must match
    // nothing.
    if (!model.slack && parameters_differ(row->parameters, model.size.parameters, 0)) {
        model.id.base = kept_text("%.0f billion parameters", row->parameters / 1e9);
        model.size = (struct model_size){.weight_bytes = NAN};
    }
    if (row->parameters > 0) model.size.parameters = row->parameters, model.slack = 0;
    model.size.are_bytes_rough = !(row->weight_bytes > 0);
    if (row->weight_bytes > 0 &&
        !strcmp(model.name, *row->model_filename ? file_name(row->model_filename) : row->model_type))
        model.size.weight_bytes = row->weight_bytes;
    return model;
}

static bool show_the_same(const struct bench_row *one, const struct bench_row *other) {
    return text_equals(one->model_filename, other->model_filename) &&
           text_equals(one->model_type, other->model_type) && text_equals(one->column, other->column) &&
           fmax(one->parameters, 0) == fmax(other->parameters, 0) &&
           fmax(one->weight_bytes, 0) == fmax(other->weight_bytes, 0);
}

static bool has_other_quant(const struct shown_model *model, struct model_id given) {
    return *model->id.quant && *given.quant && !text_equals(model->id.quant, given.quant);
}

// A label names only the main type of a mix, so another quantisation counts where the size bears it out.
static bool can_be(const struct shown_model *model, const struct shown_model *given) {
    if (parameters_differ(model->size.parameters, given->size.parameters, model->slack + given->slack))
        return false;
    double bytes = model->size.weight_bytes, expected = given->size.weight_bytes;
    if (!model->slack && model->size.parameters > 0)
        expected *= model->size.parameters / given->size.parameters;
    if (!has_other_quant(model, given->id))
        return !differ(bytes, expected, given->size.are_bytes_rough ? 0.25 : 0.15);
    return model->row->weight_bytes > 0 &&
           !differ(bytes, expected, given->size.are_bytes_rough ? 0.25 : 0.03);
}

static bool are_two_models(const struct shown_model *one, const struct shown_model *other,
                           struct model_id given) {
    if (differ(one->row->parameters, other->row->parameters, 0.01)) return true;
    if (!*given.quant && has_other_quant(one, other->id)) return false; // each keeps its quantisation
    if (one->row->weight_bytes > 0 && other->row->weight_bytes > 0)
        return differ(one->row->weight_bytes, other->row->weight_bytes, 0.01);
    bool are_named_alike =
        *one->name && *other->name && !*one->row->model_filename == !*other->row->model_filename;
    return are_named_alike && !same_model(one->id, other->id);
}

static const char *described(const struct shown_model *model) {
    const struct bench_row *row = model->row;
    return kept_text("'%.100s' (line %d%s%s)", *model->name ? model->name : "unnamed model", row->line,
                     row->parameters > 0 ? kept_text(", %.3g B parameters", row->parameters / 1e9) : "",
                     row->weight_bytes > 0 ? kept_text(", %.4g GiB", row->weight_bytes / 0x1p30) : "");
}

static bool choose_given(struct shown_models models, const struct shown_model *given,
                         const struct import_facts *facts, struct error *error) {
    bool has_exact = false;
    FOR_EACH (model, models) {
        model->is_given = can_be(model, given);
        has_exact |= model->is_given && *model->id.quant && !has_other_quant(model, given->id);
    }
    int chosen = 0;
    FOR_EACH (model, models) {
        if (has_exact && has_other_quant(model, given->id)) model->is_given = false;
        chosen += model->is_given;
        for (const struct shown_model *earlier = models.values; model->is_given && earlier < model; earlier++)
            if (earlier->is_given && are_two_models(earlier, model, given->id))
                return FAIL(
                    error, STATUS_BAD_INPUT,
                    "it holds several models, and -m names one: %s and %s. Leave -m out, or import each on its own",
                    described(earlier), described(model));
    }
    if (!chosen && models.values)
        return FAIL(error, STATUS_BAD_INPUT,
                    "-m names %s, but the size or quantisation of %s is another model's", given->name,
                    described(models.values));
    FOR_EACH (model, models)
        if (!model->is_given && facts->unread)
            text_list_add_new(facts->unread, "%s is not %s, so it keeps its own name", described(model),
                              given->name);
    return true;
}

static struct row_model model_of(const struct shown_model *shown, const struct shown_model *given) {
    const struct shown_model *named = shown->is_given ? given : shown;
    struct row_model model = {BLANK(model_facts), named->size.experts_used,
                              shown->is_given && !*shown->name && isnan(shown->size.parameters)};
    model.facts.name = *named->name ? named->name : "unnamed model";
    model.facts.id = *named->name ? named->id : model_id_parse(model.facts.name);
    if (!*model.facts.id.quant && *shown->id.quant) {
        model.facts.id.quant = shown->id.quant;
        model.facts.name = kept_text("%s:%s", model.facts.name, shown->id.quant);
    }
    model.facts.parameters = shown->row->parameters;
    return model;
}

struct row_model *row_models(struct bench_rows rows, const struct import_facts *facts, struct error *error) {
    struct shown_models models = {0};
    int *places = keep(rows.count, sizeof *places);
    FOR_EACH (row, rows) {
        int place = models.count - 1;
        while (place >= 0 && !show_the_same(models.values[place].row, row)) place--;
        places[row - rows.values] = place < 0 ? models.count : place;
        if (place < 0) LIST_ADD(models, shown_by(row, facts));
        if (models.count > MAX_MODELS)
            return error_set(error, STATUS_BAD_INPUT, "more than %d models", MAX_MODELS), NULL;
    }
    struct shown_model given = {.name = ""};
    if (facts->model) {
        given = (struct shown_model){.name = file_name(facts->model), .id = model_id_parse(facts->model)};
        given.size = size_named(facts->model, facts, &given.slack);
        if (!choose_given(models, &given, facts, error)) return NULL;
    }
    struct row_model *found = keep(rows.count, sizeof *found);
    for (int index = 0; models.values && index < rows.count; index++)
        found[index] = model_of(&models.values[places[index]], &given);
    return found;
}
