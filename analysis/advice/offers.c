// The machines to choose from.
#include "analysis/advice/internal.h"

EMBED_FILE(instances_text, "results/data/instances.csv");

enum { MOST_SOCKETS = 16, MOST_OFFERED_SOCKETS = 2, MOST_CHANNELS = 4096, MOST_MTS = 100000 };

static bool settle_offer(void *value, struct error *error) {
    struct offer *offer = value;
    int named = sockets_named(offer->cpu);
    if (!offer->config.sockets) offer->config.sockets = named;
    if (named && named != offer->config.sockets)
        return FAIL(error, STATUS_BAD_INPUT, "'%.60s' disagrees with the sockets column", offer->cpu);
    if (named > MOST_SOCKETS)
        return FAIL(error, STATUS_BAD_INPUT, "sockets is %d, outside 1 to %d", named, MOST_SOCKETS);
    return isnan(offer->price + offer->hourly) ||
           FAIL(error, STATUS_BAD_INPUT, "both a price and an hourly rate; give each a row");
}

// clang-format off
SCHEMA_AS(offer, offer, (.settle = settle_offer),
    FIELD(offer, name, REQUIRED, .aliases = "machine|label|server"),
    FIELD(offer, cpu, OPTIONAL, .aliases = "processor"),
    FIELD(offer, config.sockets, OPTIONAL, .least = 1, .most = MOST_SOCKETS),
    FIELD(offer, config.channels, OPTIONAL, .least = 1, .most = MOST_CHANNELS),
    FIELD(offer, config.mts, OPTIONAL, .least = 1, .most = MOST_MTS),
    FIELD(offer, memory_gib, OPTIONAL, .least = 1, .most = 1e6, .aliases = "memory_gb|memory|ram|ram_gb"),
    FIELD(offer, price, OPTIONAL, .aliases = "price_dollars|price_usd"),
    FIELD(offer, hourly, OPTIONAL, .aliases = "hourly_rate|dollars_per_hour"),
    FIELD(offer, watts, OPTIONAL, .least = 1, .most = 1e6, .aliases = "power"),
    FIELD(offer, dated, OPTIONAL, .aliases = "date"));
// clang-format on

// Modules run no faster than the CPU drives them, whatever their label says.
static bool is_memory_too_fast(const struct cpu_spec *cpu, struct machine_config config) {
    return cpu_most_mts(cpu) && config.mts > cpu_most_mts(cpu);
}

static bool build_with(struct offer *offer, const struct cpu_spec *cpu, struct error *error) {
    struct machine_config config = offer->config;
    if (is_memory_too_fast(cpu, config)) config.mts = cpu_most_mts(cpu);
    struct hardware hardware;
    if (!hardware_from_cpu(cpu, config, &hardware, error)) return false;
    offer->hardware = KEEP(hardware);
    return true;
}

// ---- Measured machines and quotes

static struct offer *offer_named(struct offers *offers, const char *name) {
    FOR_EACH (offer, *offers)
        if (text_equals(offer->name, name)) return offer;
    struct offer offer = BLANK(offer);
    offer.name = name;
    return LIST_ADD(*offers, offer);
}

static struct offers measured_machines(struct records records) {
    struct offers machines = {0};
    struct records sorted = records_by_age(records);
    FOR_EACH (each, sorted) {
        struct record *record = *each;
        bool has_cells = record->kind == RECORD_RUN || record->kind == RECORD_IMPORT;
        if (!(has_cells || record->kind == RECORD_PROBE) || record->machine.simulated_topology) continue;
        struct offer *offer = offer_named(&machines, machine_name(record));
        struct hardware probed;
        offer->label = record->label;
        if (has_cells)
            LIST_ADD(offer->runs, record);
        else if (hardware_from_probe(record, &probed, &(struct error){0}))
            offer->hardware = KEEP(probed);
        if (!record->machine.memory_bytes) continue;
        offer->machine = &record->machine;
        offer->memory_gib = (double)record->machine.memory_bytes / GIB;
    }
    return machines;
}

// A quote that has a record's label as its name prices that machine, which leaves the list.
static bool take_measurements(struct offer *quote, struct offers *machines) {
    FOR_EACH (measured, *machines) {
        if (strcasecmp(measured->label, quote->name) != 0) continue;
        quote->runs = measured->runs;
        quote->machine = measured->machine;
        quote->hardware = measured->hardware;
        if (isnan(quote->memory_gib)) quote->memory_gib = measured->memory_gib;
        memmove(measured, measured + 1, (machines->values + --machines->count - measured) * sizeof *measured);
        return true;
    }
    return false;
}

static bool resolve_quote(struct offer *quote, struct cpu_catalogue cpus, struct offers *machines,
                          struct text_list *warnings, struct error *error) {
    bool is_measured = take_measurements(quote, machines);
    if (!*quote->cpu)
        return is_measured ||
               FAIL(error, STATUS_BAD_INPUT, "no cpu, and no record has the label '%.60s'", quote->name);
    const struct cpu_spec *cpu = cpu_find(cpus, quote->cpu, error);
    if (!cpu) return is_measured;
    if (is_memory_too_fast(cpu, quote->config))
        text_list_add(warnings, "line %d: the %s runs its memory at %d MT/s at most, so that is used",
                      quote->origin.line, cpu->name, cpu_most_mts(cpu));
    return quote->hardware || build_with(quote, cpu, error);
}

static bool read_quotes(const struct advice_request *request, struct cpu_catalogue cpus,
                        struct offers *machines, struct offers *quotes, struct error *error) {
    if (!spreadsheet_read(request->quotes, &offer_schema, quotes, error)) return false;
    FOR_EACH (quote, *quotes) {
        if (!resolve_quote(quote, cpus, machines, request->warnings, error)) {
            error_prefix(error, kept_text("%s: line %d", request->quotes, quote->origin.line));
            return false;
        }
        FOR_EACH (column, quote->origin.unknown)
            text_list_add_new(request->warnings, "%s: the column '%.40s' is not used", request->quotes,
                              column->name);
    }
    return true;
}

// ---- The catalogue's machines

static bool read_instances(struct cpu_catalogue cpus, struct offers *instances, struct error *error) {
    if (!spreadsheet_parse(instances_text, &offer_schema, instances, error)) return false;
    FOR_EACH (instance, *instances) {
        const struct cpu_spec *cpu = cpu_find(cpus, instance->cpu, error);
        if (cpu) build_with(instance, cpu, error); // the user's own catalogue may not allow it
        instance->family = kept_text("rent %s", instance->cpu);
    }
    return true;
}

// Those with this CPU, or with NULL all; and with that many sockets, or with 0 any number.
static struct offers instances_with(struct offers instances, const struct cpu_spec *cpu, int sockets) {
    struct offers found = {0};
    FOR_EACH (instance, instances)
        if ((!cpu || text_equals(instance->cpu, cpu->name)) &&
            (!sockets || instance->config.sockets == sockets))
            LIST_ADD(found, *instance);
    return found;
}

static void add_all(struct offers *offers, struct offers more) {
    FOR_EACH (offer, more) LIST_ADD(*offers, *offer);
}

static bool add_for_sale(struct offers *offers, const struct cpu_spec *cpu, struct machine_config config,
                         struct error *error) {
    struct offer offer = BLANK(offer);
    offer.config = config;
    if (!build_with(&offer, cpu, error)) return false;
    offer.name = config.channels || config.mts ? offer.hardware->name : offer.hardware->title;
    offer.family = kept_text("buy %s", cpu->name);
    LIST_ADD(*offers, offer);
    return true;
}

// The CPUs of the machines for rent are their cloud's own, and not for sale.
static void add_market(struct offers *offers, struct cpu_catalogue cpus, struct offers instances,
                       struct machine_config config) {
    FOR_EACH (cpu, cpus) {
        if (!cpu->featured || !cpu->channels || instances_with(instances, cpu, 0).count) continue;
        struct machine_config variant = config;
        for (variant.sockets = MAX(1, config.sockets);
             variant.sockets <= (config.sockets ? config.sockets : MOST_OFFERED_SOCKETS); variant.sockets++)
            add_for_sale(offers, cpu, variant, &(struct error){0});
    }
    add_all(offers, instances_with(instances, NULL, config.sockets));
}

static bool describes_one_machine(const struct advice_request *request) {
    return !isnan(request->price) || !isnan(request->hourly) || !isnan(request->watts) ||
           request->memory_bytes;
}

// A cloud's CPU stands for its instances, unless the options describe another machine.
static bool add_named(struct offers *offers, const struct advice_request *request, struct cpu_catalogue cpus,
                      struct offers instances, struct error *error) {
    struct machine_config config = request->config;
    bool is_stock = !describes_one_machine(request) && !config.channels && !config.mts;
    for (char *rest = request->cpus.count ? text_list_join(request->cpus, ",") : NULL; rest;) {
        const struct cpu_spec *cpu = cpu_find(cpus, strsep(&rest, ","), error);
        if (!cpu) return false;
        struct offers rented = instances_with(instances, cpu, config.sockets);
        if (is_stock && rented.count)
            add_all(offers, rented);
        else if (!add_for_sale(offers, cpu, config, error))
            return false;
    }
    return true;
}

static bool apply_options(struct offers *offers, const struct advice_request *request, struct error *error) {
    bool has_speeds = !isnan(request->tok_s[PHASE_PREFILL]) || !isnan(request->tok_s[PHASE_DECODE]);
    if (has_speeds && !offers->count) offer_named(offers, "Your machine");
    if (!has_speeds && !describes_one_machine(request)) return true;
    if (offers->count != 1)
        return FAIL(
            error, STATUS_BAD_INPUT,
            "a price, rate, power, memory or speed is that of one machine, and %d are named; --quotes takes a row for each",
            offers->count);
    struct offer *offer = offers->values;
    if (!isnan(request->price) || !isnan(request->hourly)) {
        offer->price = request->price;
        offer->hourly = request->hourly;
    }
    if (!isnan(request->watts)) offer->watts = request->watts;
    if (request->memory_bytes) offer->memory_gib = (double)request->memory_bytes / GIB;
    return true;
}

bool offers_gather(const struct advice_request *request, struct cpu_catalogue cpus, bool with_market,
                   struct offers *offers, struct error *error) {
    struct machine_config config = request->config;
    with_market = with_market && !request->quotes && !request->cpus.count;
    if (!with_market && !request->cpus.count && (config.sockets || config.channels || config.mts))
        return FAIL(error, STATUS_BAD_INPUT,
                    "--sockets, --channels and --mts describe a --cpu; a quote has columns for them");
    struct offers instances = {0}, machines = measured_machines(request->records);
    if (!read_instances(cpus, &instances, error) ||
        (request->quotes && !read_quotes(request, cpus, &machines, offers, error)) ||
        !add_named(offers, request, cpus, instances, error))
        return false;
    add_all(offers, machines);
    if (!apply_options(offers, request, error)) return false;
    if (with_market) add_market(offers, cpus, instances, config);
    return true;
}
