// PTX's integer, logic and bit-field instructions.
#include "ptx_forms.h"

#define BINARY(F, op) \
    BOTH_SIGNS(F, WORD, op, "16 w, x, y") BOTH_SIGNS(F, WORD, op, "32 d, a, b") BOTH_SIGNS(F, LONG, op, "64 D, A, B")
#define TERNARY(F, op) \
    BOTH_SIGNS(F, WORD, op, "16 w, x, y, z") BOTH_SIGNS(F, WORD, op, "32 d, a, b, c") BOTH_SIGNS(F, LONG, op, "64 D, A, B, C")

#define ARITHMETIC(F) \
    BINARY(F, "mul.hi") BINARY(F, "min") BINARY(F, "max") TERNARY(F, "mad.hi") TERNARY(F, "sad") \
    ON_WORDS(F, "add.sat.s32 d, a, b") ON_WORDS(F, "sub.sat.s32 d, a, b") ON_WORDS(F, "mad.hi.sat.s32 d, a, b, c") \
    ON_WORDS(F, "abs.s16 w, x") ON_WORDS(F, "abs.s32 d, a") ON_LONGS(F, "abs.s64 D, A") ON_WORDS(F, "neg.s16 w, x")
SUITE(arithmetic, ARITHMETIC)

#define PRODUCTS(F) \
    BOTH_SIGNS(F, WORD, "mul.wide", "16 d, x, y") BOTH_SIGNS(F, WORD, "mul.wide", "32 D, a, b") \
    BOTH_SIGNS(F, WORD, "mad.wide", "16 d, x, y, c") BOTH_SIGNS(F, LONG, "mad.wide", "32 D, a, b, C") \
    BOTH_SIGNS(F, WORD, "mul24.lo", "32 d, a, b") BOTH_SIGNS(F, WORD, "mul24.hi", "32 d, a, b") \
    BOTH_SIGNS(F, WORD, "mad24.lo", "32 d, a, b, c") BOTH_SIGNS(F, WORD, "mad24.hi", "32 d, a, b, c") \
    ON_WORDS(F, "mad24.hi.sat.s32 d, a, b, c") \
    BOTH_SIGNS(F, WORD, "dp4a.u32", "32 d, a, b, c") BOTH_SIGNS(F, WORD, "dp4a.s32", "32 d, a, b, c") \
    BOTH_SIGNS(F, WORD, "dp2a.lo.u32", "32 d, a, b, c") BOTH_SIGNS(F, WORD, "dp2a.hi.s32", "32 d, a, b, c") \
    BOTH_SIGNS(F, WORD, "setp.ne.u16 q, y, 0; @q div", "16 w, x, y") BOTH_SIGNS(F, WORD, "setp.ne.u16 q, y, 0; @q rem", "16 w, x, y") \
    BOTH_SIGNS(F, WORD, "setp.ne.u32 q, b, 0; @q div", "32 d, a, b") BOTH_SIGNS(F, WORD, "setp.ne.u32 q, b, 0; @q rem", "32 d, a, b") \
    BOTH_SIGNS(F, LONG, "setp.ne.u64 q, B, 0; @q div", "64 D, A, B") BOTH_SIGNS(F, LONG, "setp.ne.u64 q, B, 0; @q rem", "64 D, A, B")
SUITE(products, PRODUCTS)

#define CARRIES(F) \
    ON_WORDS(F, "add.cc.u32 a, a, b; addc.cc.u32 b, b, c; addc.u32 d, 0, 0; mov.b64 D, {b, a}") \
    ON_WORDS(F, "sub.cc.u32 a, a, b; subc.cc.u32 b, b, c; subc.u32 d, 0, 0; mov.b64 D, {b, a}") \
    ON_LONGS(F, "add.cc.u64 A, A, B; addc.cc.s64 B, B, C; addc.u64 D, A, B") \
    ON_LONGS(F, "sub.cc.s64 A, A, B; subc.cc.u64 B, B, C; subc.u64 D, A, B") \
    ON_WORDS(F, "add.cc.u32 a, a, b; subc.u32 d, c, 0") ON_WORDS(F, "sub.cc.u32 a, a, b; addc.u32 d, c, 0") \
    ON_WORDS(F, "mad.lo.cc.u32 n, a, b, c; madc.hi.cc.u32 m, a, b, c; addc.u32 d, 0, 0; mov.b64 D, {m, n}") \
    ON_WORDS(F, "mad.hi.cc.s32 n, a, b, c; madc.lo.s32 d, a, b, n") \
    ON_LONGS(F, "mad.lo.cc.u64 D, A, B, C; madc.hi.u64 D, A, B, D") \
    ON_WORDS(F, "add.cc.u32 a, a, b; @p add.cc.u32 a, a, c; addc.u32 d, a, 0")
SUITE(carries, CARRIES)

#define SHIFTS(F) \
    ON_WORDS(F, "shl.b16 w, x, n") ON_WORDS(F, "shl.b32 d, a, b") ON_LONGS(F, "shl.b64 D, A, n") \
    BOTH_SIGNS(F, WORD, "shr", "16 w, x, n") BOTH_SIGNS(F, WORD, "shr", "32 d, a, b") BOTH_SIGNS(F, LONG, "shr", "64 D, A, n") \
    ON_WORDS(F, "shl.b32 d, a, 32") BOTH_SIGNS(F, WORD, "shr", "32 d, a, 40") \
    ON_WORDS(F, "shf.l.wrap.b32 d, a, b, n") ON_WORDS(F, "shf.l.clamp.b32 d, a, b, n") \
    ON_WORDS(F, "shf.r.wrap.b32 d, a, b, c") ON_WORDS(F, "shf.r.clamp.b32 d, a, b, c") \
    ON_WORDS(F, "shf.l.wrap.b32 d, a, b, 37") ON_WORDS(F, "shf.r.clamp.b32 d, a, b, 37") ON_WORDS(F, "shf.r.wrap.b32 d, a, b, 0") \
    ON_WORDS(F, "cnot.b32 d, a") ON_WORDS(F, "not.b16 w, x") \
    ON_WORDS(F, "lop3.b32 d, a, b, c, 0x96") ON_WORDS(F, "lop3.b32 d, a, b, c, 0x1b") ON_WORDS(F, "lop3.b32 d, a, b, c, 0xff") \
    ON_WORDS(F, "lop3.b32 d, a, b, c, (0xf0 & 0xcc) | 0xaa") ON_WORDS(F, "lop3.b32 d, a, b, c, 0x07") \
    ON_WORDS(F, "prmt.b32 d, a, b, c") ON_WORDS(F, "prmt.b32 d, a, b, 0x9f40") ON_WORDS(F, "prmt.b32.f4e d, a, b, c") \
    ON_WORDS(F, "prmt.b32.b4e d, a, b, c") ON_WORDS(F, "prmt.b32.rc8 d, a, b, c") ON_WORDS(F, "prmt.b32.ecl d, a, b, c") \
    ON_WORDS(F, "prmt.b32.ecr d, a, b, c") ON_WORDS(F, "prmt.b32.rc16 d, a, b, c") ON_WORDS(F, "prmt.b32.b4e d, a, b, 2")
SUITE(shifts, SHIFTS)

#define FIELDS(F) \
    ON_LONGS(F, "popc.b64 d, A") ON_WORDS(F, "clz.b32 d, a") ON_LONGS(F, "clz.b64 d, A") ON_LONGS(F, "brev.b64 D, A") \
    BOTH_SIGNS(F, WORD, "bfind", "32 d, a") BOTH_SIGNS(F, LONG, "bfind", "64 d, A") \
    BOTH_SIGNS(F, WORD, "bfind.shiftamt", "32 d, a") BOTH_SIGNS(F, LONG, "bfind.shiftamt", "64 d, A") \
    BOTH_SIGNS(F, WORD, "bfe", "32 d, a, n, m") BOTH_SIGNS(F, LONG, "bfe", "64 D, A, n, m") BOTH_SIGNS(F, WORD, "bfe", "32 d, a, b, c") \
    BOTH_SIGNS(F, WORD, "bfe", "32 d, a, 28, 8") BOTH_SIGNS(F, WORD, "bfe", "32 d, a, 3, 0") BOTH_SIGNS(F, LONG, "bfe", "64 D, A, 20, 33") \
    ON_WORDS(F, "bfi.b32 d, a, b, n, m") ON_LONGS(F, "bfi.b64 D, A, B, n, m") ON_WORDS(F, "bfi.b32 d, a, b, 28, 8") \
    ON_WORDS(F, "and.b32 n, n, 31; sub.s32 m, m, 17; fns.b32 d, a, n, m") \
    ON_WORDS(F, "bmsk.clamp.b32 d, n, m") ON_WORDS(F, "bmsk.wrap.b32 d, n, m") \
    BOTH_SIGNS(F, WORD, "szext.clamp", "32 d, a, n") BOTH_SIGNS(F, WORD, "szext.wrap", "32 d, a, n")
SUITE(fields, FIELDS)

#define SELECTION(F) \
    ON_WORDS(F, "setp.lt.s16 q|r, x, y") ON_WORDS(F, "setp.hs.and.u32 q|r, a, b, p") ON_LONGS(F, "setp.gt.xor.s64 q|r, A, B, !p") \
    ON_WORDS(F, "setp.le.or.u16 q|r, x, y, p") ON_WORDS(F, "set.ls.u32.u32 d, a, b") ON_LONGS(F, "set.ne.and.f32.b64 d, A, B, p") \
    ON_WORDS(F, "slct.b32.s32 d, a, b, c") ON_LONGS(F, "selp.b64 D, A, B, !p") \
    ON_WORDS(F, "mov.b32 d, {y, x}") ON_LONGS(F, "mov.b64 {_, z, w, x}, A; mov.b64 D, {x, y, z, x}") \
    ON_WORDS(F, ".reg .b8 e<4>; mov.b32 {e0, e1, e2, e3}, a; mov.b32 d, {e2, e0, e3, e1}") \
    ON_WORDS(F, ".reg .v2 .b32 v; mov.b32 v.x, a; mov.b32 v.y, b; mov.v2.b32 {c, d}, v; mov.b64 D, v")
SUITE(selection, SELECTION)

int main() {
    arithmetic();
    products();
    carries();
    shifts();
    fields();
    selection();
}
