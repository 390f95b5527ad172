ISAS := avx2 avxvnni avx512 avx512bf16 avx512vbmi amx
FLAGS_avx2 := -mavx2 -mfma -mf16c
FLAGS_avx512 := $(FLAGS_avx2) -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni
FLAGS_avx512bf16 := $(FLAGS_avx512) -mavx512bf16
FLAGS_avx512vbmi := $(FLAGS_avx512) -mavx512vbmi
# Their own instructions are in assembly, so they need no flag.
FLAGS_avxvnni := $(FLAGS_avx2)
FLAGS_amx := $(FLAGS_avx512bf16) -mavx512vbmi
