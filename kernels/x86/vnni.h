// The integer dot products of VNNI, for an ISA that has defined ACCUMULATE_VNNI as its encoding.
#pragma once

INLINE i32x dot_int16(i32x sum, u32x left, u32x right) {
    ACCUMULATE_VNNI(vpdpwssd, sum, left, right);
    return sum;
}

INLINE i32x dot_begin(i32x bias) { return bias; }

INLINE i32x dot_step(int bits, i32x sum, u32x quants, u32x values) {
    (void)bits;
    ACCUMULATE_VNNI(vpdpbusd, sum, quants, values);
    return sum;
}

INLINE i32x dot_end(int bits, i32x sum, i32x bias) {
    (void)bits, (void)bias;
    return sum;
}
