// A model before any weight is loaded: its hyperparameters, its tensors, and the work of a forward pass.
#pragma once

#include "engine/model/gguf.h"
#include "kernels/formats/formats.h"

// ---- A model as the forward pass sees it: sizes, and which variant of each operator it uses.

enum head_norm { HEAD_NORM_NONE, HEAD_NORM_EACH, HEAD_NORM_ALL }; // RMS norm of queries and keys

// The values are those of the GGUF key `expert_gating_func`.
enum gating { GATING_SOFTMAX = 1, GATING_SIGMOID = 2, GATING_SOFTMAX_OF_CHOSEN = 3 };

// What a GGUF architecture name implies and its metadata does not say.
struct architecture {
    const char *name;
    enum head_norm head_norm;
    bool head_norm_is_optional;
    enum rope_pairs rope_pairs;
    enum glu activation;
    enum gating gating;    // unless the metadata names one
    bool renormalises;     // the chosen experts' weights, whatever the metadata says
    bool latent_attention; // MLA
    bool fuses_matrices;   // stores query, key and value as one tensor, and gate and up as one
    bool windows_even_layers;
    bool scales_embedding; // by the square root of the hidden size
    bool has_sinks;
    bool has_biases;      // on every attention matrix, the router and the experts
    const char *ffn_norm; // the name of the norm before the feed-forward, where it is not "ffn_norm"
};

struct hparams {
    const struct architecture *architecture;
    int layers, hidden, vocabulary, trained_context;
    float norm_epsilon;

    int heads, kv_heads;
    int key_size, value_size; // of one head; under MLA, before compression
    int query_rank, kv_rank;  // MLA alone; a query rank of 0 is one plain projection
    int window;               // positions that a windowed layer sees

    int rope_size; // rotated elements of a head
    float rope_base, rope_factor;
    bool yarn;
    int unscaled_context; // that the model was trained on before RoPE scaling
    float rope_gain;      // multiplies the rotated elements

    int dense_layers, dense_width; // the leading layers without a router: all of a dense model
    int experts, experts_used, expert_width, shared_experts;
    int expert_groups, expert_groups_used;
    enum gating gating;
    bool renormalises;
    float expert_scale;

    float embedding_scale, attention_scale, residual_scale, logit_divisor;
};

// NULL for a name that we do not know.
const struct architecture *architecture_find(struct gguf_string name);

bool hparams_read(const struct gguf *gguf, struct hparams *hparams, struct error *error);

// What the KV cache holds for one position and KV head: under MLA one latent vector that is key and value.
static inline int cached_key_size(const struct hparams *hparams) {
    return hparams->kv_rank ? hparams->kv_rank + hparams->rope_size : hparams->key_size;
}

static inline int cached_value_size(const struct hparams *hparams) {
    return hparams->kv_rank ? hparams->kv_rank : hparams->value_size;
}

static inline int cache_row_bytes(const struct hparams *hparams, enum kv_type kv) {
    return kv_vector_bytes(kv, cached_key_size(hparams)) +
           (hparams->kv_rank ? 0 : kv_vector_bytes(kv, hparams->value_size));
}

// Whether MLA does less arithmetic for a sequence's new tokens by expanding the cache than in the latent
// space.
static inline bool expands_cache(const struct hparams *hparams, int sequences, int tokens) {
    int64_t expanded = hparams->key_size - hparams->rope_size + hparams->value_size;
    return sequences == 1 && tokens * (2 * hparams->kv_rank - expanded) > hparams->kv_rank * expanded;
}

static inline bool layer_is_routed(const struct hparams *hparams, int layer) {
    return layer >= hparams->dense_layers;
}

// How many of the layers before `layer` have a router. With hparams->layers, that is all of them.
static inline int routed_layers_before(const struct hparams *hparams, int layer) {
    return MAX(0, layer - hparams->dense_layers);
}

static inline int routed_layers(const struct hparams *hparams) {
    return routed_layers_before(hparams, hparams->layers);
}

// The most query heads that share a KV head in any layer.
static inline int largest_gqa_group(const struct hparams *hparams) {
    return hparams->heads / hparams->kv_heads;
}

// The size of MLA's latent vector; 0 for a model without MLA.
static inline int latent_kv_rank(const struct hparams *hparams) { return hparams->kv_rank; }

// How far back a layer attends; 0 is the whole context.
static inline int layer_window(const struct hparams *hparams, int layer) {
    return hparams->architecture->windows_even_layers && layer % 2 == 0 ? hparams->window : 0;
}

// ---- The parts that tensors play, with the name and size that a hparams gives each.

// clang-format off
enum role {
    // Matrices
    ROLE_EMBEDDING, ROLE_LM_HEAD,
    ROLE_QUERY, ROLE_KEY, ROLE_VALUE, ROLE_ATTENTION_OUTPUT,
    ROLE_QUERY_DOWN, ROLE_QUERY_UP, ROLE_KV_DOWN, ROLE_KEY_UP, ROLE_VALUE_UP,
    ROLE_KEY_EXPAND, // ROLE_KEY_UP transposed: in memory, but no tensor of its own
    ROLE_ROUTER,
    ROLE_GATE, ROLE_UP, ROLE_DOWN,
    ROLE_SHARED_GATE, ROLE_SHARED_UP, ROLE_SHARED_DOWN,
    ROLE_EXPERT_GATE, ROLE_EXPERT_UP, ROLE_EXPERT_DOWN,
    // Vectors
    ROLE_FINAL_NORM, ROLE_ROPE_DIVISORS, ROLE_LONG_ROPE_DIVISORS,
    ROLE_ATTENTION_NORM, ROLE_QUERY_NORM, ROLE_KEY_NORM, ROLE_QUERY_RANK_NORM, ROLE_KV_RANK_NORM, ROLE_SINKS,
    ROLE_FFN_NORM, ROLE_CHOICE_BIAS,
    ROLE_COUNT,
};
// clang-format on

enum { NO_LAYER = -1 };

// `copies` matrices of rows x columns: one for each expert, or under MLA for each head. A vector is one row.
struct extent {
    int columns, rows, copies;
};

struct tensor_name {
    char text[64];
};

static inline bool role_is_matrix(enum role role) { return role < ROLE_FINAL_NORM; }
static inline bool role_is_expert(enum role role) {
    return role >= ROLE_EXPERT_GATE && role <= ROLE_EXPERT_DOWN;
}

enum operator_kind role_operator(enum role role);

// Whether a model may lack the tensor although its hparams has room for it.
bool role_is_optional(const struct hparams *hparams, enum role role);

// Zero columns where the hparams has no such tensor in `layer`, which may be NO_LAYER.
struct extent role_extent(const struct hparams *hparams, enum role role, int layer);

// The role's GGUF name, such as "blk.3.attn_q" followed by "." and `suffix`.
struct tensor_name role_name(const struct hparams *hparams, enum role role, int layer, const char *suffix);
struct tensor_name tensor_name(const char *stem, int layer, const char *suffix);

// Consecutive roles that a file may store as one tensor, the rows of one after those of the other.
struct fusion {
    const char *stem;
    enum role first, last;
};

// NULL for a role that is always stored alone.
const struct fusion *role_fusion(enum role role);

// With a `role` past the last, the rows of the whole tensor.
int fused_rows_before(const struct hparams *hparams, const struct fusion *fusion, int role, int layer);

// ---- A model before any weight is loaded: its hparams, and where each tensor comes from.

// One role in one layer.
struct tensor {
    struct extent extent; // zero columns where the model has none
    enum tensor_type type;
    const struct gguf_tensor *stored, *bias; // `bias` may be NULL
    int first_row, rows_per_copy;            // within `stored`, which several roles may share
    bool transposed;                         // `stored` holds columns x rows
};

struct model {
    char *name;   // as shown everywhere: it says when the model is cut short
    char *source; // as the user gave it
    struct hparams hparams;
    int full_layers;      // before the cut; hparams.layers is after it
    bool is_synthetic;    // from the catalogue or a JSON file, with generated weights
    bool ties_embeddings; // the head is the embedding table
    struct gguf *gguf;
    uint8_t *header; // of a synthetic model: the GGUF header that `gguf` reads
    size_t header_bytes;
    struct tensor (*tensors)[ROLE_COUNT]; // [1 + layers]: use model_tensor
};

// `name` is a GGUF path, or a catalogue name or JSON path followed by ":" and a quantisation.
// Reads headers alone. `layers` above 0 cuts the model short.
struct model *model_open(const char *name, int layers, struct error *error);
void model_close(struct model *model);

static inline const struct tensor *model_tensor(const struct model *model, enum role role, int layer) {
    return &model->tensors[layer + 1][role];
}

// TYPE_COUNT for a type that we do not know.
enum tensor_type stored_type(const struct gguf_tensor *stored);

// Bytes of one copy of the tensor, as stored.
uint64_t tensor_copy_bytes(const struct tensor *tensor);
uint64_t stored_tensor_bytes(const struct gguf_tensor *stored);

// A header is enough to open a model; this says whether the weights are all there too.
bool model_check_complete(const struct model *model, struct error *error);

// ---- What a model holds and what a token costs, computed from its header.

struct model_stats {
    uint64_t parameters;
    uint64_t active_parameters; // all but the experts that a token does not choose
    uint64_t weight_bytes, expert_bytes;
    uint64_t bytes_by_type[TYPE_COUNT];
};

struct model_stats model_stats(const struct model *model);

// One sequence's cache at `depth`; a windowed layer keeps its window alone.
uint64_t model_kv_bytes(const struct model *model, enum kv_type kv, int64_t depth);

// The values that an engine without MLA's shared row stores beside model_kv_bytes; 0 for other models.
uint64_t model_separate_value_bytes(const struct model *model, enum kv_type kv, int64_t depth);

struct pass_size {
    int sequences, tokens; // `tokens` new ones in each sequence; logits for the last of each
    int64_t depth;
    enum kv_type kv;
};

// One forward pass under uniform routing, with attention counted as fp32.
struct work model_work(const struct model *model, struct pass_size pass);

// The same, by what is read. `attention` and all of `matmuls` add up to the operators of `total`.
struct work_breakdown {
    struct work total;
    struct operator_work attention; // over the KV cache; the matmuls that expand it under MLA are below
    struct operator_work matmuls[TYPE_COUNT][2]
                                [OPERATOR_COUNT]; // [weight type][is a routed expert][operator]
    double activations;                           // floats that go into and come out of the matmuls
};

// The work of `passes` such passes.
struct work_breakdown model_work_breakdown(const struct model *model, struct pass_size pass, double passes);

// The terms of that sum, which a running engine counts with too. `products` is tokens times copies used.
void count_matrix(struct work *work, const struct tensor *tensor, enum role role, double copies_read,
                  double products, enum arithmetic bf16_arithmetic);
void count_attention(struct work *work, const struct hparams *hparams, int layer, struct pass_size pass,
                     struct attention_arithmetic arithmetic);
void count_expanded_attention(struct work *work, const struct model *model, int layer, struct pass_size pass,
                              struct attention_arithmetic arithmetic, enum arithmetic bf16_arithmetic);

// ---- Models that need no download: a description and a quantisation become a GGUF header.

// The built-in model names and the quantisation names; NULL past the last.
const char *catalogue_model_at(int index);
const char *catalogue_quantisation_at(int index);

// Whether a model's name is meant for the catalogue and not a GGUF path.
bool is_catalogue_name(const char *name);

// `name` is a built-in name or a JSON path, then ":" and a quantisation. `layers` above 0 keeps that many.
// The caller frees the header.
bool catalogue_header(const char *name, int layers, uint8_t **header, size_t *size, struct error *error);

// ---- The tensor type that llama.cpp's quantiser gives each matrix under a name such as q4_k_m.

enum recipe_rule {
    RECIPE_PLAIN,
    RECIPE_SMALL,     // q4_k_s: the first value and down matrices are raised
    RECIPE_MEDIUM,    // q4_k_m, q5_k_m: half of them are
    RECIPE_LOW_BIT,   // q2_k, q3_k_m: all of them are, and the attention output
    RECIPE_NONLINEAR, // iq4_nl, iq4_xs: the first down matrices are, and values that many heads share
    RECIPE_EXPERTS,   // mxfp4: `base` is for the experts alone
};

struct quant_recipe {
    const char *name;
    enum tensor_type base, raised;
    enum recipe_rule rule;
};

// NULL past the last.
const struct quant_recipe *recipe_at(int index);

// `layers` is the whole model's count, so that a model cut short keeps its layers' types.
enum tensor_type recipe_type(const struct quant_recipe *recipe, const struct hparams *hparams, int layers,
                             enum role role, int layer);

// For sizing a quantisation that the engine cannot run: the recipe that its dense part resembles, and the
// bits for a weight of such files, or 0 where they are the recipe's.
struct recipe_proxy {
    const char *recipe;
    double bits;
};

// `recipe` is NULL for a name that is a recipe itself, or unknown. "UD-" before it and "_R4" after are passed
// over.
struct recipe_proxy recipe_proxy(const char *name);

// ---- The weights of catalogue models: finite, of a trained model's magnitude, and the same every time.

// One stored tensor's data, drawn in runs from a pool of random blocks.
struct synthetic_tensor {
    uint8_t *pool;
    enum tensor_type type;
    int columns, runs;
    uint64_t seed;
};

struct synthetic_tensor synthetic_open(const struct hparams *hparams, const struct gguf_tensor *stored);
void synthetic_close(struct synthetic_tensor *tensor);

// Rows as a GGUF file stores them, counted through all copies.
void synthetic_rows(const struct synthetic_tensor *tensor, uint64_t first_row, int rows, uint8_t *stored);

// Nearly normal, with deviation 1.
float random_normal(uint64_t seed, uint64_t index);

// Writes a synthetic model as a GGUF file that llama.cpp loads.
bool synthetic_write(const struct model *model, int descriptor, struct error *error);
