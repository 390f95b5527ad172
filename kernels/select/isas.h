// How an architecture lists its ISAs, in kernels/x86/isas.c or kernels/arm/isas.c.
#pragma once

#include "kernels/kernels.h"
#include "kernels/peaks.h"

// A choice is what a feature flag does not settle, such as which of two instructions is the faster. An ISA
// measures its choices when it is first selected, except those that its name fixes: `avx512:dot=bf16`.
enum { MAX_CHOICES = TYPE_COUNT + KV_TYPE_COUNT, UNDECIDED = -1, NEVER = 1 << 20 };

struct isa_choice {
    const char *name;
    const char *words[2]; // for the values 0 and 1; with none, the value is a count from 1, or NEVER
    bool lacks_second;    // this CPU cannot run value 1
    int value;
};

struct isa_choices {
    struct isa_choice of[MAX_CHOICES];
    int count;
};

// Takes the values of `text`, which is empty or like ":dot=bf16:q4_k=12". The name `all` sets every count.
bool choices_parse(struct isa_choices *choices, const char *isa, const char *text, struct error *error);

// Writes the ISA's name with every choice, as kernels_select reads it.
void choices_print(const struct isa_choices *choices, const char *isa, char *text, size_t size);

enum { MAX_ISAS = 4, MAX_VARIANTS = 4 };

struct isa {
    const char *name;
    // Fills both tables, or returns false where the CPU or the OS lacks the instructions. Every command pays
    // for it, so it measures nothing.
    bool (*try_install)(struct kernels *kernels, struct peaks *peaks);

    // The rest is for an ISA that has choices.
    void (*list_choices)(struct isa_choices *choices);
    // Measures those still UNDECIDED, and changes the installed table to suit.
    void (*settle)(struct kernels *kernels, struct isa_choices *choices);
    const char *variants[MAX_VARIANTS]; // names with fixed choices, which between them run all of its code
    bool has_one_table;                 // its kernels keep their choices in globals
};

// Slowest first, and without scalar; unused rows have no name.
extern const struct isa vector_isas[MAX_ISAS];

// Puts kernels in a table.
typedef void installer(struct kernels *kernels);

installer install_scalar;
read_loop peak_read_scalar;
arithmetic_loop peak_int8_scalar, peak_fp32_scalar;
