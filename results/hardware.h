// A machine as a prediction sees it: a catalogue CPU with a memory fit-out, or a probe record.
#pragma once

#include "common/ceilings.h"
#include "common/error.h"
#include "results/core_designs.h"
#include "results/fields.h"

// 0 takes the default: one socket, and the most that the CPU allows.
struct fit_out {
    int sockets;
    int channels, mts; // of one socket
    int cores;         // in all, for a guest that has part of the machine
    double read_gbs;   // measured with all cores, in place of the share that such memory usually gives
};

// It borrows the catalogue entry or the record that it was made from.
struct hardware {
    char name[160]; // "2 x AMD EPYC 9175F, 12 x 6400 MT/s"
    enum vendor vendor;
    int sockets, cores, most_threads, l3_domains; // in all
    int channels, mts;                            // of one socket; 0 where unknown
    int memory_dies;        // of one socket, that have cores and memory channels of their own
    double cache_bytes;     // L2 and L3 in all
    double peak_gbs;        // theoretical, in all; NAN where unknown
    double boost_int8_gops; // all cores at the boost clock, on the widest unit (AMX too); NAN for a probe
    const struct core_design *design;
    const json_t *cpu, *probe; // one is NULL
    double ghz;                // under load on all cores
    double dram_gbs;           // that enough cores would read
    bool is_dram_measured;
};

// The fastest memory that the CPU runs, with MRDIMMs or overclocking; NAN where it is not known.
double cpu_most_mts(const json_t *cpu);

bool hardware_from_cpu(const json_t *cpu, struct fit_out fit_out, struct hardware *hardware,
                       struct error *error);
bool hardware_from_probe(const json_t *probe, struct hardware *hardware, struct error *error);

// What `threads` threads, spread over the machine, can read and compute in vector registers. 0 is every core.
struct ceilings hardware_ceilings(const struct hardware *hardware, int threads);

// The bandwidth of threads that each read, alone, `core_share` of what a plain loop does.
double hardware_read_gbs(const struct hardware *hardware, int threads, double core_share);

enum probe_round { ROUND_SLOWEST, ROUND_MIDDLE, ROUND_FASTEST };

// How long reading took in a probe's round, over the middle one that the ceilings are of; 1 without a probe.
double hardware_round_time(const struct hardware *hardware, int threads, enum probe_round round);

// The time that the last of `threads` threads takes to release the others.
double hardware_barrier_seconds(const struct hardware *hardware, int threads);

json_t *hardware_describe(const struct hardware *hardware);
