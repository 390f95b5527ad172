// The AMX instructions, from their definitions in Intel's Software Developer's Manual. Where hardware raises
// #UD or #NM, these say why and raise SIGILL, as Linux would; for #GP, SIGSEGV. Each thread has its own
// tiles.
#pragma once

#include "common/base.h"

extern bool emulated_tiles_permitted; // by arch_prctl

void emulated_ldtilecfg(const void *configuration);
void emulated_tilerelease(void);
void emulated_tilezero(int tile);
void emulated_tileloadd(int tile, const void *rows, int64_t stride);
void emulated_tilestored(int tile, void *rows, int64_t stride);
void emulated_tdpbssd(int sums, int left, int right);
void emulated_tdpbsud(int sums, int left, int right);
void emulated_tdpbf16ps(int sums, int left, int right);
