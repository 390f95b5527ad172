// The intrinsics, and the instructions that are written in assembly. tests/kernels/emulator/ emulates both,
// in a header that it includes first.
#pragma once

#include <immintrin.h>

#ifndef EMULATED_INSTRUCTIONS

// sum += the dot products of `left` and `right`. As an intrinsic, gcc 12 copies the sum to another register
// around every step.
#define ACCUMULATE(instruction, sum, left, right)                                                            \
    __asm__(#instruction " %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right))

// The same in the encoding of AVX-VNNI, which CPUs without AVX-512 have.
#define ACCUMULATE_VEX(instruction, sum, left, right)                                                        \
    __asm__("%{vex%} " #instruction " %2, %1, %0" : "+x"(sum) : "x"(left), "x"(right))

// AMX; tile numbers are constants. gcc 12's intrinsics do not tell the compiler which memory they read.
#define TILE_CONFIGURE(configuration) __asm__ volatile("ldtilecfg (%0)" : : "r"(configuration) : "memory")
#define TILE_RELEASE() __asm__ volatile("tilerelease")
#define TILE_ZERO(tile) __asm__ volatile("tilezero %%tmm%c0" : : "i"(tile))
#define TILE_LOAD(tile, rows, stride)                                                                        \
    __asm__ volatile("tileloadd (%1,%2,1), %%tmm%c0" : : "i"(tile), "r"(rows), "r"((long)(stride)) : "memory")
#define TILE_STORE(tile, rows, stride)                                                                       \
    __asm__ volatile("tilestored %%tmm%c0, (%1,%2,1)"                                                        \
                     :                                                                                       \
                     : "i"(tile), "r"(rows), "r"((long)(stride))                                             \
                     : "memory")
#define TILE_DOT(instruction, sums, left, right)                                                             \
    __asm__ volatile(#instruction " %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(left), "i"(right))

#endif
