// The integer dot products of VNNI, for an ISA that has defined ACCUMULATE_VNNI as its encoding.
#pragma once

// Adds to each lane the dot product of its two int16 in `left` with those in `right`.
INLINE i32x dot_int16(i32x sum, u32x left, u32x right) {
    ACCUMULATE_VNNI(vpdpwssd, sum, left, right);
    return sum;
}

// A group's dot product of unsigned levels of `bits` bits with int8 values, four a lane at each step.
// The result includes `bias`, which takes the levels' zero off.
INLINE i32x dot_begin(i32x bias) { return bias; }

INLINE i32x dot_step(int bits, i32x sum, u32x levels, u32x values) {
    (void)bits;
    ACCUMULATE_VNNI(vpdpbusd, sum, levels, values);
    return sum;
}

INLINE i32x dot_end(int bits, i32x sum, i32x bias) {
    (void)bits, (void)bias;
    return sum;
}
