// The forward step of the gated delta net and of KDA. After the projections, an item of the schedule is one
// value head of one sequence, on the node that holds its state. It goes from the convolution to the gated
// output alone.
#include <string.h>

#include "engine/forward/matmul.h"

enum { BLOCK_TOKENS = 64, TASKS_PER_WORKER = 16, STATE_COST_TOKENS = 2 };
enum { PART_QUERY, PART_KEY, PART_VALUE, PART_COUNT };

struct delta_step {
    struct pass *pass;
    struct rows projected; // all the queries, then the keys, then the values
    struct heads gates;    // which the gated outputs overwrite
    struct rows rates;     // the betas, then the decays, as projected
    struct rows low_ranks; // of KDA's decays, then of its gates

    // A worker's own
    struct item_set *sets;  // [nodes][segments]
    int *first_tokens;      // [segments]
    struct rows block;      // [BLOCK_TOKENS] of one head: its query, key and value
    float *betas;           // [BLOCK_TOKENS]
    struct rows log_decays; // [BLOCK_TOKENS][decays of a head]
};

static int decays_of_head(const struct layer_spec *spec) {
    return spec->mixer == MIXER_KDA ? spec->key_size : 1;
}

static struct delta_step take_buffers(struct mixer_scratch *scratch, const struct layer_spec *spec) {
    int batch = scratch->size->batch, sequences = scratch->size->sequences;
    struct delta_step step = {.gates = take_heads(scratch, spec->heads, spec->value_size)};
    step.projected = take_rows(&scratch->shared, batch, (2 * spec->kv_heads + spec->heads) * spec->key_size);
    step.rates = take_rows(&scratch->shared, batch, spec->heads * (1 + decays_of_head(spec)));
    step.low_ranks = take_rows(&scratch->shared, batch, 2 * spec->extents[ROLE_DECAY_DOWN].rows);
    step.sets = arena_take(&scratch->own, sizeof *step.sets * scratch->nodes * sequences);
    step.first_tokens = arena_take(&scratch->own, sizeof *step.first_tokens * sequences);
    step.block = take_rows(&scratch->own, BLOCK_TOKENS, PART_COUNT * spec->key_size);
    step.betas = arena_take(&scratch->own, sizeof(float) * BLOCK_TOKENS);
    step.log_decays = take_rows(&scratch->own, BLOCK_TOKENS, decays_of_head(spec));
    return step;
}

static void reserve(struct mixer_scratch *scratch, const struct layer_spec *spec) {
    take_buffers(scratch, spec);
}

static void project_inputs(const struct delta_step *step, struct rows input) {
    struct pass *pass = step->pass;
    matmuls_add_role(pass, ROLE_DELTA_QKV, input, into(step->projected));
    matmuls_add_role(pass, ROLE_OUTPUT_GATE, input, into(step->gates.rows));
    matmuls_add_role(pass, ROLE_BETA_AND_DECAY, input, into(step->rates));
    matmuls_add_role(pass, ROLE_BETA, input, into(step->rates));
    matmuls_add_role(pass, ROLE_DECAY, input, into(from_column(step->rates, pass->spec->heads)));
    matmuls_quantise(pass);
    matmuls_run(pass);
}

static void project_kda_inputs(const struct delta_step *step, struct rows input) {
    static const enum role parts[PART_COUNT] = {ROLE_QUERY, ROLE_KEY, ROLE_VALUE};
    struct pass *pass = step->pass;
    int heads = pass->spec->heads, size = pass->spec->key_size;
    struct rows low_rank_gates = from_column(step->low_ranks, size);
    for (int part = 0; part < PART_COUNT; part++)
        matmuls_add_role(pass, parts[part], input, into(from_column(step->projected, part * heads * size)));
    matmuls_add_role(pass, ROLE_BETA, input, into(step->rates));
    matmuls_add_role(pass, ROLE_DECAY_DOWN, input, into(step->low_ranks));
    matmuls_add_role(pass, ROLE_GATE_DOWN, input, into(low_rank_gates));
    project(pass, ROLE_KDA_GATE, input, into(step->gates.rows));
    matmuls_add_role(pass, ROLE_GATE_UP, low_rank_gates, into(step->gates.rows));
    project(pass, ROLE_DECAY_UP, step->low_ranks, into(from_column(step->rates, heads)));
}

// Leaves the head's queries, keys and values in `block`.
static void convolve_head(const struct delta_step *step, int head, struct range tokens, float *past) {
    static const enum role kda_filters[PART_COUNT] = {ROLE_QUERY_CONVOLUTION, ROLE_KEY_CONVOLUTION,
                                                      ROLE_VALUE_CONVOLUTION};
    const struct pass *pass = step->pass;
    const struct layer_spec *spec = pass->spec;
    int size = spec->key_size, past_inputs = spec->states[STATE_RECURRENT].past_inputs;
    int key_head =
        pass->hparams->architecture->groups_delta_heads ? head / gqa_group(spec) : head % spec->kv_heads;
    for (int part = 0; part < PART_COUNT; part++) {
        int channel = (part * spec->kv_heads + (part == PART_VALUE ? head : key_head)) * size;
        struct rows values = from_column(step->block, part * size);
        enum role filter = spec->mixer == MIXER_KDA ? kda_filters[part] : ROLE_CONVOLUTION;
        int channels = spec->extents[filter].rows * spec->extents[filter].copies;
        for (int token = tokens.first; token < tokens.end; token++)
            memcpy(row_at(values, token - tokens.first), row_at(step->projected, token) + channel,
                   size * sizeof(float));
        pass->kernels->convolve(&(struct convolution){
            size, past_inputs + 1, range_length(tokens), pass_vector(pass, filter) + channel % channels,
            past + part * past_inputs * size, values.values, .weight_stride = channels, .past_stride = size,
            .stride = values.stride});
    }
}

static void compute_rates(const struct delta_step *step, int head, struct range tokens) {
    const struct pass *pass = step->pass;
    int group = pass->hparams->architecture->groups_delta_heads ? gqa_group(pass->spec) : pass->spec->heads;
    float rate = pass_vector(pass, ROLE_DECAY_RATE)[head], bias = pass_vector(pass, ROLE_DECAY_BIAS)[head];
    for (int row = 0; row < range_length(tokens); row++) {
        const float *beta = row_at(step->rates, tokens.first + row) + head / group * group + head;
        step->betas[row] = sigmoid_of(*beta);
        *row_at(step->log_decays, row) = rate * softplus_of(beta[group] + bias);
    }
}

static void compute_kda_rates(const struct delta_step *step, int head, struct range tokens) {
    const struct pass *pass = step->pass;
    int size = pass->spec->key_size;
    float rate = pass_vector(pass, ROLE_DECAY_RATE)[head], least = pass->spec->least_log_decay,
          bounds[MAX_DELTA_SIZE];
    for (int channel = 0; channel < size; channel++) bounds[channel] = least;
    for (int row = 0; row < range_length(tokens); row++) {
        const float *rates = row_at(step->rates, tokens.first + row);
        float *decays = memcpy(row_at(step->log_decays, row), rates + pass->spec->heads + head * size,
                               size * sizeof *rates);
        step->betas[row] = sigmoid_of(rates[head]);
        float factor = least ? -rate : 1;
        pass->kernels->axpby(decays, factor, pass_vector(pass, ROLE_DECAY_BIAS) + head * size, factor, size);
        if (least) pass->kernels->glu(GLU_SIGMOID, decays, decays, bounds, size);
        for (int channel = 0; !least && channel < size; channel++)
            decays[channel] = rate * softplus_of(decays[channel]);
    }
}

static void run_block(const struct delta_step *step, int head, struct range tokens, float *state) {
    const struct pass *pass = step->pass;
    int size = pass->spec->key_size;
    struct rows values = from_column(step->block, PART_VALUE * size);
    convolve_head(step, head, tokens, state + delta_state_floats(size));
    bool is_kda = pass->spec->mixer == MIXER_KDA;
    (is_kda ? compute_kda_rates : compute_rates)(step, head, tokens);
    float epsilon = pass->hparams->architecture->length_epsilon;
    pass->kernels->delta_rule(&(struct delta_rule){
        size, range_length(tokens), epsilon ? epsilon : pass->hparams->norm_epsilon, state,
        .queries = step->block.values, .keys = step->block.values + PART_KEY * size, .values = values.values,
        .log_decays = step->log_decays.values, .betas = step->betas, .decays_by_channel = is_kda,
        .outputs = values.values, .stride = values.stride, .decay_stride = step->log_decays.stride,
        .beta_stride = 1, .output_stride = values.stride});
    for (int token = tokens.first; token < tokens.end; token++) {
        float *output = row_at(values, token - tokens.first), *gate = head_at(step->gates, token, head);
        rms_norm_in_place(pass, output, size, ROLE_DELTA_NORM);
        pass->kernels->glu(pass->hparams->architecture->recurrent_gate, gate, gate, output, size);
    }
}

// The node holds this head of the sequence, and then one in every `nodes`.
static int first_head_on(const struct state *states, int sequence, int node) {
    return (node - state_first_node(states, sequence, 0) + states->nodes) % states->nodes;
}

static void run_heads(void *argument, struct piece piece) {
    const struct delta_step *step = argument;
    const struct pass *pass = step->pass;
    const struct state *states = pass_state(pass, STATE_RECURRENT);
    const struct segment *segment = &pass->batch->segments[piece.set];
    int first = step->first_tokens[piece.set], end = first + segment->count;
    size_t bytes = recurrent_floats(states->layout) * sizeof(float);
    for (int item = piece.items.first; item < piece.items.end; item++) {
        int head = first_head_on(states, segment->sequence, piece.node) + item * states->nodes;
        float *state = recurrent_state(states, segment->sequence, head);
        pass_observe(pass, state, bytes);
        if (pass->shared->tokens[first].position == 0) memset(state, 0, bytes);
        for (int token = first; token < end; token += BLOCK_TOKENS)
            run_block(step, head, (struct range){token, MIN(end, token + BLOCK_TOKENS)}, state);
    }
}

static struct schedule make_schedule(const struct delta_step *step) {
    const struct pass *pass = step->pass;
    const struct state *states = pass_state(pass, STATE_RECURRENT);
    int count = pass->batch->segment_count;
    for (int index = 0, first = 0; index < count; first += pass->batch->segments[index++].count) {
        const struct segment *segment = &pass->batch->segments[index];
        step->first_tokens[index] = first;
        for (int node = 0; node < states->nodes; node++) {
            int heads = MAX(0, pass->spec->heads - first_head_on(states, segment->sequence, node));
            step->sets[node * count + index] =
                (struct item_set){(int)divide_up(heads, states->nodes), .units = 1,
                                  .unit_cost = STATE_COST_TOKENS + segment->count};
        }
        if (pass_leads(pass))
            count_recurrence(pass_counts(pass, OPERATOR_ATTENTION), pass->spec,
                             (struct pass_size){1, .tokens = segment->count});
    }
    return schedule_make(pass->worker, step->sets, states->nodes, count);
}

static void run_delta(struct pass *pass, struct rows input, struct destination output) {
    struct mixer_scratch scratch = pass_mixer_scratch(pass);
    struct delta_step step = take_buffers(&scratch, pass->spec);
    step.pass = pass;
    bool is_kda = pass->spec->mixer == MIXER_KDA;
    (is_kda ? project_kda_inputs : project_inputs)(&step, input);
    pass_charge(pass, OPERATOR_ATTENTION);
    struct schedule schedule = make_schedule(&step);
    schedule_run(&schedule, TASKS_PER_WORKER, run_heads, &step);
    pass_barrier(pass);
    pass_charge(pass, OPERATOR_PROJECTIONS);
    project(pass, is_kda ? ROLE_ATTENTION_OUTPUT : ROLE_DELTA_OUTPUT, step.gates.rows, output);
}

const struct sublayer delta_sublayer = {run_delta, OPERATOR_PROJECTIONS, reserve};
