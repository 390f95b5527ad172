#include <stdio.h>
#include <string.h>

#include "kernels/select/isas.h"

enum { MAX_SELECTIONS = 16, VARIANT_BYTES = MAX_CHOICES * 24 };

static const char *const known_names[] = {"scalar", "avx2", "avx512", "amx", "neon", "i8mm", "sve"};

static bool try_scalar(struct kernels *kernels, struct peaks *peaks) {
    install_scalar(kernels);
    kernels->caveat = "The scalar kernels are a reference for tests, many times slower than this CPU can be.";
    *peaks = (struct peaks){.isa = "scalar",
                            .int8_operations = 16,
                            .read = peak_read_scalar,
                            .arithmetic = {peak_int8_scalar, NULL, peak_fp32_scalar}};
    return true;
}

// Scalar and then the architecture's; NULL past the last.
static const struct isa *isa_at(int index) {
    static const struct isa scalar = {.name = "scalar", .try_install = try_scalar};
    if (index == 0) return &scalar;
    return index <= MAX_ISAS && vector_isas[index - 1].name ? &vector_isas[index - 1] : NULL;
}

// Those that this machine can run, slowest first.
static struct usable_isa {
    const struct isa *isa;
    struct kernels kernels; // before its choices
    struct peaks peaks;
} usables[1 + MAX_ISAS];
static int usable_count;

__attribute__((constructor)) static void find_usable_isas(void) {
    for (int index = 0; isa_at(index); index++) {
        struct usable_isa *usable = &usables[usable_count];
        *usable = (struct usable_isa){.isa = isa_at(index)};
        if (!usable->isa->try_install(&usable->kernels, &usable->peaks)) continue;
        usable->kernels.isa = usable->isa->name;
        usable_count++;
    }
}

static bool names_isa(const char *text, const char *name) {
    return strcspn(text, ":") == strlen(name) && strncmp(text, name, strlen(name)) == 0;
}

// The tables handed out so far. Asking again gives the same one, and measures nothing.
static struct selected_table {
    const struct isa *isa;
    struct kernels kernels;
    char fixed[VARIANT_BYTES], variant[VARIANT_BYTES];
} selections[MAX_SELECTIONS];
static int selection_count;

// `fixed` is what follows the ISA's name.
static const struct kernels *settle(const struct usable_isa *usable, const char *fixed, struct error *error) {
    const struct isa *isa = usable->isa;
    struct isa_choices choices = {0};
    if (isa->list_choices) isa->list_choices(&choices);
    if (!choices_parse(&choices, isa->name, fixed, error)) return NULL;
    bool has_room = selection_count < MAX_SELECTIONS;
    for (const struct selected_table *known = selections; known < selections + selection_count; known++) {
        if (known->isa != isa) continue;
        if (!strcmp(fixed, known->fixed) || !strcmp(fixed, strchrnul(known->variant, ':')))
            return &known->kernels;
        has_room &= !isa->has_one_table;
    }
    if (!has_room) {
        error_set(error, STATUS_BAD_INPUT, "one command cannot use another variant of the %s kernels",
                  isa->name);
        return NULL;
    }
    struct selected_table *selection = &selections[selection_count++];
    *selection = (struct selected_table){.isa = isa, .kernels = usable->kernels};
    if (isa->settle) isa->settle(&selection->kernels, &choices);
    snprintf(selection->fixed, VARIANT_BYTES, "%s", fixed);
    choices_print(&choices, isa->name, selection->variant, VARIANT_BYTES);
    selection->kernels.variant = selection->variant;
    return &selection->kernels;
}

const struct kernels *kernels_select(const char *isa, struct error *error) {
    if (!isa) return settle(&usables[usable_count - 1], "", error);
    for (struct usable_isa *usable = usables; usable < usables + usable_count; usable++)
        if (names_isa(isa, usable->isa->name)) return settle(usable, strchrnul(isa, ':'), error);

    bool is_built = false;
    for (int index = 0; kernels_isa_at(index); index++) is_built |= names_isa(isa, kernels_isa_at(index));
    bool is_known = false;
    for (int name = 0; name < COUNT_OF(known_names); name++) is_known |= names_isa(isa, known_names[name]);
    if (is_known)
        error_set(error, STATUS_UNABLE,
                  is_built ? "this CPU cannot run the %s kernels" : "this binary has no %s kernels", isa);
    else
        error_set(error, STATUS_BAD_INPUT,
                  "unknown ISA '%s': the names are scalar, avx2, avx512, amx, neon, i8mm and sve", isa);
    return NULL;
}

const char *kernels_isa_at(int index) { return isa_at(index) ? isa_at(index)->name : NULL; }

const char *kernels_variant_at(int index) {
    for (int row = 0; isa_at(row); row++) {
        const struct isa *isa = isa_at(row);
        if (!isa->variants[0] && index-- == 0) return isa->name;
        for (int variant = 0; variant < MAX_VARIANTS; variant++)
            if (isa->variants[variant] && index-- == 0) return isa->variants[variant];
    }
    return NULL;
}

struct peaks peaks_at(int index) {
    return index < usable_count ? usables[index].peaks : (struct peaks){0};
}

struct peaks peaks_fastest(void) {
    return usables[usable_count - 1].peaks;
}

struct peaks peaks_of_vectors(void) {
    int index = usable_count - 1;
    while (usables[index].peaks.has_tiles) index--;
    return usables[index].peaks;
}
