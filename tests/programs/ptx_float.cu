// PTX's exactly rounded float instructions, in every width.
#include "ptx_forms.h"

#define ON_SINGLES(F, text) F(SINGLE, SINGLE, text)
#define EXACT(F, kind, ty, one, two, three) \
    ROUNDINGS(F, kind, kind, "add", ty two) ROUNDINGS(F, kind, kind, "sub", ty two) ROUNDINGS(F, kind, kind, "mul", ty two) \
    ROUNDINGS(F, kind, kind, "div", ty two) ROUNDINGS(F, kind, kind, "fma", ty three) ROUNDINGS(F, kind, kind, "rcp", ty one) \
    ROUNDINGS(F, kind, kind, "sqrt", ty one) F(kind, kind, "mad.rn" ty three) F(kind, kind, "min" ty two) F(kind, kind, "max" ty two) \
    F(kind, kind, "abs" ty one) F(kind, kind, "neg" ty one) F(kind, kind, "copysign" ty two)
#define SINGLES(F) EXACT(F, SINGLE, ".f32", " d, a", " d, a, b", " d, a, b, c")
#define DOUBLES(F) EXACT(F, DOUBLE, ".f64", " D, A", " D, A, B", " D, A, B, C")
SUITE(singles, SINGLES)
SUITE(doubles, DOUBLES)

#define MODIFIED(F) \
    ON_SINGLES(F, "add.ftz.f32 d, a, b") ON_SINGLES(F, "sub.rm.ftz.f32 d, a, b") ON_SINGLES(F, "mul.ftz.f32 d, a, b") \
    ON_SINGLES(F, "fma.rn.ftz.f32 d, a, b, c") ON_SINGLES(F, "div.rn.ftz.f32 d, a, b") ON_SINGLES(F, "sqrt.rn.ftz.f32 d, a") \
    ON_SINGLES(F, "rcp.rn.ftz.f32 d, a") ON_SINGLES(F, "min.ftz.f32 d, a, b") ON_SINGLES(F, "abs.ftz.f32 d, a") ON_SINGLES(F, "neg.ftz.f32 d, a") \
    F(SINGLE, BITS, "add.sat.f32 d, a, b") F(SINGLE, BITS, "mul.rz.ftz.sat.f32 d, a, b") F(SINGLE, BITS, "fma.rn.sat.f32 d, a, b, c") \
    F(SINGLE, BITS, "min.NaN.f32 d, a, b") F(SINGLE, BITS, "max.ftz.NaN.f32 d, a, b") \
    ON_SINGLES(F, "add.f32 d, a, 1.5") ON_SINGLES(F, "mul.f32 d, a, 0fC0490FDB") F(DOUBLE, DOUBLE, "mul.f64 D, A, -1e-3") \
    F(SINGLE, BITS, "slct.b32.f32 d, n, m, a") F(SINGLE, BITS, "slct.ftz.b32.f32 d, n, m, a")
SUITE(modified, MODIFIED)

#define CLASS(F, name) F(SINGLE, BITS, "testp." name ".f32 q, a") F(DOUBLE, BITS, "testp." name ".f64 q, A")
#define ORDER(F, name) F(SINGLE, BITS, "setp." name ".f32 q, a, b") F(HALF, BITS, "setp." name ".f16x2 q|r, a, b")
#define COMPARISONS(F) \
    CLASS(F, "finite") CLASS(F, "infinite") CLASS(F, "number") CLASS(F, "notanumber") CLASS(F, "normal") CLASS(F, "subnormal") \
    ORDER(F, "eq") ORDER(F, "ne") ORDER(F, "lt") ORDER(F, "le") ORDER(F, "gt") ORDER(F, "ge") ORDER(F, "equ") ORDER(F, "neu") \
    ORDER(F, "ltu") ORDER(F, "leu") ORDER(F, "gtu") ORDER(F, "geu") ORDER(F, "num") ORDER(F, "nan") ORDER(F, "eq.ftz") \
    F(DOUBLE, BITS, "setp.ltu.and.f64 q|r, A, B, p") F(SINGLE, BITS, "set.gt.ftz.f32.f32 d, a, b") F(DOUBLE, BITS, "set.ne.s32.f64 d, A, B") \
    F(HALF, BITS, "set.lt.f16.f16 w, x, y") F(HALF, BITS, "set.geu.u32.f16 d, x, y") F(HALF, BITS, "set.le.f16x2.f16x2 d, a, b") \
    F(HALF, BITS, "set.gt.or.u32.f16x2 d, a, b, p") F(SINGLE, BITS, "set.lt.f16.f32 w, a, b")
SUITE(comparisons, COMPARISONS)

#define HALF_FORM(F, op, scalar, pair) F(HALF, HALF, op ".f16 " scalar) F(HALF, HALF, op ".f16x2 " pair)
#define BFLOAT_FORM(F, op, scalar, pair) F(BFLOAT, BFLOAT, op ".bf16 " scalar) F(BFLOAT, BFLOAT, op ".bf16x2 " pair)
#define UNARY(F, FORM, op) FORM(F, op, "w, x", "d, a")
#define BINARY(F, FORM, op) FORM(F, op, "w, x, y", "d, a, b")
#define TERNARY(F, FORM, op) FORM(F, op, "w, x, y, z", "d, a, b, c")
#define SHARED_FORMS(F, FORM) \
    TERNARY(F, FORM, "fma.rn") TERNARY(F, FORM, "fma.rn.relu") BINARY(F, FORM, "min") BINARY(F, FORM, "max.NaN") \
    UNARY(F, FORM, "abs") UNARY(F, FORM, "neg")
#define HALVES(F) \
    SHARED_FORMS(F, HALF_FORM) SHARED_FORMS(F, BFLOAT_FORM) BINARY(F, HALF_FORM, "add") BINARY(F, HALF_FORM, "sub.ftz") \
    BINARY(F, HALF_FORM, "mul.sat") TERNARY(F, HALF_FORM, "fma.rn.ftz.sat") BINARY(F, HALF_FORM, "max.ftz") UNARY(F, HALF_FORM, "neg.ftz")
SUITE(halves, HALVES)

int main() {
    singles();
    doubles();
    modified();
    comparisons();
    halves();
}
