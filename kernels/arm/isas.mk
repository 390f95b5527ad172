ISAS := neon i8mm sve
# gcc's scheduling before register allocation hoists loads until the tiles spill. clang has no such option.
FLAGS_ARM := -fno-schedule-insns -Wno-ignored-optimization-argument
FLAGS_neon := $(FLAGS_ARM) -march=armv8.2-a+dotprod
FLAGS_i8mm := $(FLAGS_neon)+i8mm+bf16
FLAGS_sve := $(FLAGS_i8mm)+sve -msve-vector-bits=256
