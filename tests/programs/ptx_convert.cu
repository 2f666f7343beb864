// PTX's cvt, between every kind of type.
#include "ptx_forms.h"

#define TO_INTEGERS(F, kind, head, from) \
    BOTH_SIGNS(F, kind, head, "8" from(d)) BOTH_SIGNS(F, kind, head, "16" from(w)) \
    BOTH_SIGNS(F, kind, head, "32" from(d)) BOTH_SIGNS(F, kind, head, "64" from(D))
#define WHOLE_ROUNDINGS(F, operands, result, tail) \
    F(operands, result, "cvt.rni" tail) F(operands, result, "cvt.rzi" tail) F(operands, result, "cvt.rmi" tail) F(operands, result, "cvt.rpi" tail)
#define S8(to) ".s8 " #to ", a"
#define S64(to) ".s64 " #to ", A"
#define U16(to) ".u16 " #to ", x"
#define F16(to) ".f16 " #to ", x"
#define F32(to) ".f32 " #to ", a"
#define F64(to) ".f64 " #to ", A"

#define INTEGERS(F) \
    TO_INTEGERS(F, WORD, "cvt", S8) TO_INTEGERS(F, LONG, "cvt", S64) TO_INTEGERS(F, WORD, "cvt", U16) \
    BOTH_SIGNS(F, LONG, "cvt.sat", "8" S64(d)) BOTH_SIGNS(F, LONG, "cvt.sat", "32" S64(d)) BOTH_SIGNS(F, WORD, "cvt.sat", "8" U16(w)) \
    ON_LONGS(F, "cvt.sat.u64.s64 D, A") ON_LONGS(F, "cvt.sat.s64.u64 D, A") ON_WORDS(F, "cvt.sat.u64.s32 D, a") ON_WORDS(F, "cvt.sat.s16.u32 w, a") \
    BOTH_SIGNS(F, WORD, "cvt.pack.sat", "16.s32 d, a, b") BOTH_SIGNS(F, WORD, "cvt.pack.sat", "8.s32.b32 d, a, b, c") \
    BOTH_SIGNS(F, WORD, "cvt.pack.sat", "4.s32.b32 d, a, b, c") BOTH_SIGNS(F, WORD, "cvt.pack.sat", "2.s32.b32 d, a, b, c")
SUITE(integers, INTEGERS)

#define FLOATS_TO_INTEGERS(F) \
    TO_INTEGERS(F, HALF, "cvt.rni", F16) TO_INTEGERS(F, SINGLE, "cvt.rzi", F32) TO_INTEGERS(F, DOUBLE, "cvt.rmi", F64) \
    WHOLE_ROUNDINGS(F, SINGLE, BITS, ".s32" F32(d)) WHOLE_ROUNDINGS(F, SINGLE, BITS, ".ftz.u32" F32(d)) \
    WHOLE_ROUNDINGS(F, DOUBLE, BITS, ".u64" F64(D)) WHOLE_ROUNDINGS(F, HALF, BITS, ".sat.s16" F16(w))
SUITE(floats_to_integers, FLOATS_TO_INTEGERS)

#define INTEGERS_TO_FLOATS(F) \
    ROUNDINGS(F, WORD, BITS, "cvt", ".f32.s32 d, a") ROUNDINGS(F, WORD, BITS, "cvt", ".f32.u32 d, a") \
    ROUNDINGS(F, LONG, BITS, "cvt", ".f32.u64 d, A") ROUNDINGS(F, LONG, BITS, "cvt", ".f64.s64 D, A") \
    ROUNDINGS(F, LONG, BITS, "cvt", ".f16.s64 w, A") ROUNDINGS(F, WORD, BITS, "cvt", ".f16.u16 w, x") \
    ON_WORDS(F, "cvt.rn.f32.s8 d, a") ON_WORDS(F, "cvt.rm.f64.u32 D, a") ON_WORDS(F, "cvt.rn.sat.f32.s32 d, a")
SUITE(integers_to_floats, INTEGERS_TO_FLOATS)

#define FLOATS(F) \
    ROUNDINGS(F, SINGLE, BITS, "cvt", ".f16" F32(w)) ROUNDINGS(F, DOUBLE, HALF, "cvt", ".f16" F64(w)) ROUNDINGS(F, DOUBLE, SINGLE, "cvt", ".f32" F64(d)) \
    WHOLE_ROUNDINGS(F, HALF, HALF, ".f16" F16(w)) WHOLE_ROUNDINGS(F, SINGLE, SINGLE, ".f32" F32(d)) WHOLE_ROUNDINGS(F, DOUBLE, DOUBLE, ".f64" F64(D)) \
    F(HALF, SINGLE, "cvt.f32" F16(d)) F(HALF, DOUBLE, "cvt.f64" F16(D)) F(BFLOAT, SINGLE, "cvt.f32.bf16 d, x") \
    F(SINGLE, DOUBLE, "cvt.f64" F32(D)) F(SINGLE, DOUBLE, "cvt.ftz.f64" F32(D)) F(DOUBLE, SINGLE, "cvt.rn.ftz.f32" F64(d)) \
    F(SINGLE, BITS, "cvt.sat.f32" F32(d)) F(SINGLE, SINGLE, "cvt.ftz.f32" F32(d)) F(SINGLE, SINGLE, "cvt.rpi.ftz.f32" F32(d)) \
    F(DOUBLE, BITS, "cvt.sat.f64" F64(D)) F(SINGLE, BITS, "cvt.rn.sat.f16" F32(w)) F(SINGLE, BITS, "cvt.rp.ftz.f16" F32(w))
SUITE(floats, FLOATS)

#define NARROWING(F, ty) \
    F(SINGLE, BITS, "cvt.rn" ty F32(w)) F(SINGLE, BITS, "cvt.rz" ty F32(w)) F(SINGLE, BITS, "cvt.rn.relu" ty F32(w)) \
    F(SINGLE, BITS, "cvt.rn" ty "x2.f32 d, a, b") F(SINGLE, BITS, "cvt.rz.relu" ty "x2.f32 d, a, b")
#define NARROW_FLOATS(F) NARROWING(F, ".f16") NARROWING(F, ".bf16") F(SINGLE, BITS, "cvt.rna.tf32.f32 d, a")
SUITE(narrow_floats, NARROW_FLOATS)

int main() {
    integers();
    floats_to_integers();
    integers_to_floats();
    floats();
    narrow_floats();
}
