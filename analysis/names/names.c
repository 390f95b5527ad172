#include "analysis/names/names.h"

#include <sys/stat.h>

#define SIZE "([0-9]+x)?[0-9.]+[mbt]"

static struct text_list all_names(const char *(*name_at)(int)) {
    struct text_list names = {0};
    for (const char *name = NULL; (name = name_at(names.count));) LIST_ADD(names, name);
    return names;
}

// ---- Quantisations

struct recipe_proxy quant_proxy(const char *quant) {
    // ik_llama.cpp's trellis types and some other mixes, each with a known one of about its size.
    static const char *const alike[][2] = {
        {"iq1_kt", "iq1_s"}, {"iq2_kt", "iq2_xxs"}, {"iq3_kt", "iq3_xxs"}, {"iq4_kt", "iq4_kss"},
        {"q5_k_l", "q5_k"},  {"q6_k_l", "iq6_k"},   {"q6_0", "iq6_k"},     {"q8_k_r8", "int8"}};
    struct recipe_proxy proxy = recipe_proxy(quant);
    for (int index = 0; !proxy.recipe && index < COUNT_OF(alike); index++)
        if (!strcasecmp(quant, alike[index][0]))
            proxy = recipe_named(alike[index][1]) ? (struct recipe_proxy){alike[index][1], 0}
                                                  : recipe_proxy(alike[index][1]);
    return proxy;
}

static bool is_quant(const char *name) { return recipe_named(name) || quant_proxy(name).recipe; }

bool quant_read(const char *text, const char **quant, struct error *error) {
    *quant = model_id_parse(kept_text("model %s", text)).quant;
    if (strstr(text, " - ") && is_quant(*quant)) return true; // llama-bench's "Q3_K - Small"
    for (char *rest = text_lower(text); rest;)
        if (is_quant(*quant = strsep(&rest, " ,()"))) return true;
    struct text_list names = all_names(catalogue_quantisation_at);
    FOR_EACH (name, names)
        if (name_find(text, *name) == text + strlen(text) && strlen(text) <= strlen(*name)) // "q4km"
            return *quant = *name, true;
    return FAIL(error, STATUS_BAD_INPUT, "unknown quantisation '%.60s'%s; there are %s", text,
                name_suggestion(text, names), text_list_join(names, ", "));
}

const char *usual_quant(const char *model) { return name_find(model, "gpt-oss") ? "mxfp4" : "q4_k_m"; }

// ---- Models

struct outline {
    const char *architecture;
    double parameters, active_parameters;
};

static struct outline outline_of(const char *name) {
    struct model *model = model_open(kept_text("%s:f16", name), 0, &(struct error){0});
    if (!model) return (struct outline){"", NAN, NAN};
    struct model_stats stats = model_stats(model);
    struct outline outline = {model->hparams.architecture->name, (double)stats.parameters,
                              (double)stats.active_parameters};
    model_close(model);
    return outline;
}

// How far a word such as "30b", or "a3b" for the active ones, is from the model's parameters, as a logarithm.
// Names round their counts up or down, so a difference below the last digit is none.
static double size_distance(const char *word, struct outline outline) {
    if (!text_match(word, "^a?[0-9.]+[mbt]$")) return INFINITY;
    bool is_active = *word == 'a';
    const char *at = word + is_active;
    double count = number_take(&at, UNIT_NONE), unit = *at == 'm' ? 1e6 : *at == 'b' ? 1e9 : 1e12;
    double real = (is_active ? outline.active_parameters : outline.parameters) / unit;
    double distance = fabs(log(count / real));
    return *at == 'b' && count > 1 && floor(real) == count ? fmin(distance, 0.1) : distance;
}

static const double NEAR_SIZE = 0.15;

// Whether the words that follow a model's name leave it that model: "14b" after "phi-4", but not "mini".
static bool only_state_size(struct text_list words, int first, const char *name) {
    for (int index = first; index < words.count; index++)
        if (!text_match(words.values[index], "^a?[0-9]") ||
            !(size_distance(words.values[index], outline_of(name)) < NEAR_SIZE))
            return false;
    return true;
}

// A fine-tune puts its own name first, as in "Hermes-3-Llama-3.1-8B". The longest name wins.
static const char *named_in_full(struct text_list words, struct text_list names) {
    const char *text = text_list_join(words, "-"), *found = NULL;
    FOR_EACH (name, names) {
        const char *rest = name_find(text, text_list_join(model_name_words(*name), "-"));
        if (rest && (!found || strlen(*name) > strlen(found)) &&
            only_state_size(words, words.count - model_name_words(rest).count, *name))
            found = *name;
    }
    return found;
}

// Ollama's tags leave words out, but give the size: "qwen3:30b", "deepseek-r1:7b". The shortest name wins.
static const char *named_in_part(struct text_list words, struct text_list names) {
    const char *found = NULL;
    if (words.count < 2 || !text_match(text_list_join(words, "-"), "-" SIZE "(-|$)")) return NULL;
    FOR_EACH (name, names) {
        struct text_list own = model_name_words(*name);
        bool has_all = own.count > 1 && text_equals(own.values[0], words.values[0]) &&
                       text_equals(own.values[1], words.values[1]);
        FOR_EACH (word, words) has_all &= text_list_find(own, *word) >= 0;
        if (has_all && (!found || strlen(*name) < strlen(found))) found = *name;
    }
    return found;
}

// llama-bench gives an architecture and a size: "qwen3moe 30B.A3B". Of the models that would print it, one
// that is named so comes first, and then the nearest in size.
static const char *labelled(const char *base, struct text_list names) {
    const char *architecture = text_match(base, "^([a-z0-9_-]+) " SIZE "(\\.a[0-9.]+b)?$"), *found = NULL;
    if (!architecture) return NULL;
    const char *size = text_match(base, " ([0-9.x]+[mbt])");
    double nearest = INFINITY;
    FOR_EACH (name, names) {
        struct outline outline = outline_of(*name);
        bool is_named_so = text_match(*name, kept_text("^%s", architecture));
        if (!text_equals(outline.architecture, architecture)) continue;
        double distance = name_find(*name, size) ? 0 : size_distance(size, outline);
        if (!(distance < NEAR_SIZE) || distance + !is_named_so >= nearest) continue;
        nearest = distance + !is_named_so;
        found = *name;
    }
    return found;
}

static const char *catalogue_name_of(const char *base) {
    struct text_list names = all_names(catalogue_model_at), words = model_name_words(base);
    if (text_list_find(names, base) >= 0 || text_match(base, "^[0-9.]+[bt](-a[0-9.]+b)?$")) return base;
    const char *found = named_in_full(words, names);
    if (!found) found = named_in_part(words, names);
    return found ? found : labelled(base, names);
}

struct model_name model_name_read(const char *text) {
    struct model_id id = model_id_parse(text);
    struct model_name name = {catalogue_name_of(id.base), id.quant};
    const char *colon = strrchr(id.base, ':'), *quant = NULL;
    if (name.model || *name.quant || !colon) return name;
    // What follows the colon is then a quantisation, however it is spelt, unless it is a size.
    if (text_match(colon, "^:(" SIZE "|latest)")) return name;
    return (struct model_name){catalogue_name_of(kept_text("%.*s", (int)(colon - id.base), id.base)),
                               quant_read(colon + 1, &quant, &(struct error){0}) ? quant : colon + 1};
}

struct model_id model_id_in_catalogue(struct model_id id) {
    const char *name = catalogue_name_of(id.base);
    if (name) id.base = name;
    return id;
}

// A model of another size is no misspelling: "gemma-2b" is not what "Gemma-2-27B" meant.
static bool differ_in_size(struct text_list words, const char *name) {
    bool has_size = false;
    FOR_EACH (word, words) {
        if (!text_match(*word, "^a?" SIZE "$")) continue;
        if (name_find(name, *word)) return false;
        has_size = true;
    }
    return has_size && text_match(name, "-" SIZE "(-|$)");
}

bool model_name_refuse(const char *text, struct error *error) {
    struct text_list words = model_name_words(model_id_parse(text).base),
                     names = all_names(catalogue_model_at), alike = {0};
    FOR_EACH (name, names)
        if (!differ_in_size(words, *name)) LIST_ADD(alike, *name);
    const char *plain = text_list_join(words, "-"), *suggestion = name_suggestion(plain, alike);
    const char *totals = *suggestion ? NULL : text_match(plain, "-([0-9.]+[bt]-a[0-9.]+b)$");
    return FAIL(error, STATUS_BAD_INPUT, "unknown model '%.80s'%s (see `moebench inspect --list`%s)", text,
                suggestion, totals ? kept_text("; %s as the name gives a rough prediction", totals) : "");
}

bool names_a_file(const char *text) {
    struct stat status;
    return stat(text, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool model_name_resolve(const char *text, const char **name, struct error *error) {
    *name = text;
    const char *config = text_match(text, "^(.*\\.json)(:[^:/]*)?$"), *quant = NULL;
    if (!config && (names_a_file(text) || text_match(text, "^[/.~]"))) return true;
    struct model_name read = config
                                 ? (struct model_name){config, text + MIN(strlen(config) + 1, strlen(text))}
                                 : model_name_read(text);
    if (!read.model) return text_match(text, "\\.gguf$") || model_name_refuse(text, error);
    if (!quant_read(*read.quant ? read.quant : usual_quant(read.model), &quant, error)) return false;
    const char *resolved = kept_text("%s:%s", read.model, quant);
    if (strcasecmp(text, resolved) != 0) *name = resolved;
    return true;
}

bool model_name_make_runnable(const char **name, struct error *error) {
    const char *colon = is_catalogue_name(*name) ? strrchr(*name, ':') : NULL;
    const char *recipe = colon ? quant_proxy(colon + 1).recipe : NULL;
    if (!recipe) return true;
    if (!text_match(colon, "^:(q[345]_k|q8|fp16|fp32|mxfp4_moe)$"))
        return FAIL(
            error, STATUS_BAD_INPUT,
            "weights of %s cannot be generated; `predict`, `advise`, `cost` and `claims` take it, and "
            "the nearest here is %s",
            colon + 1, recipe);
    *name = kept_text("%.*s:%s", (int)(colon - *name), *name, recipe);
    return true;
}
