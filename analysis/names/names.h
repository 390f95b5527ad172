// Which of the catalogue's models and quantisations a name means, as people write it. docs/names.md lists the
// forms. CPUs are read by analysis/hardware, and engines by analysis/predict.
#pragma once

#include "engine/model/model.h"
#include "results/record/record.h"

struct model_name {
    const char
        *model; // the catalogue's name, or parameter counts such as "397b-a17b"; NULL where it is neither
    const char *quant; // in lower case, known or not; "" where the name has none
};

// Reads a repository, a URL, a GGUF file's name, an Ollama tag or llama-bench's label. It opens no file.
struct model_name model_name_read(const char *text);

// The id with the catalogue's name as its base, where it has one there. Compare these with same_model.
struct model_id model_id_in_catalogue(struct model_id id);

// The quantisation in a text such as "Q3_K - Small" or "GGUF Q8", which need not be one that the engine runs.
bool quant_read(const char *text, const char **quant, struct error *error);

struct recipe_proxy quant_proxy(const char *quant); // as recipe_proxy, for all that quant_read takes

// That in which a model is usually run.
const char *usual_quant(const char *model);

// Sets the error for a name that model_name_read does not know, with a suggestion. Returns false.
bool model_name_refuse(const char *text, struct error *error);

// A folder is none: one that holds a download is named after its model.
bool names_a_file(const char *text);

// The name to open: a file as it is, and anything else as MODEL:QUANT, with the usual quantisation where none
// is given. A GGUF path is left as it is where its name is no catalogue model's, or it starts with /, . or ~.
bool model_name_resolve(const char *text, const char **name, struct error *error);

// Spells the quantisation of a resolved name as the engine does. Fails for one that can only be predicted.
bool model_name_make_runnable(const char **name, struct error *error);
