// PTX's video instructions, scalar and SIMD.
//
// Left out: unsigned saturation and scaling, and saturating merges, in the scalar instructions. There
// Hopper's emulation contradicts the PTX manual, which anywarp follows.
#include "ptx_forms.h"

#define SCALAR(F, op) \
    ON_WORDS(F, op ".s32.s32.u32.sat d, a, b") ON_WORDS(F, op ".s32.u32.s32 d, a.b2, b.h1") \
    ON_WORDS(F, op ".s32.s32.s32.add d, a.h0, b.b3, c") ON_WORDS(F, op ".s32.s32.s32.sat.min d, a, b, c") \
    ON_WORDS(F, op ".u32.u32.u32 d.b3, a, b, c")
#define SCALARS(F) SCALAR(F, "vadd") SCALAR(F, "vsub") SCALAR(F, "vabsdiff") SCALAR(F, "vmin") SCALAR(F, "vmax")
SUITE(scalars, SCALARS)

#define SHIFT(F, op) \
    ON_WORDS(F, op ".u32.u32.u32.clamp d, a, n") ON_WORDS(F, op ".s32.s32.u32.wrap d, a, b") \
    ON_WORDS(F, op ".u32.u32.u32.sat.clamp d, a, n") ON_WORDS(F, op ".s32.s32.u32.sat.wrap d, a.h1, n.b0") \
    ON_WORDS(F, op ".u32.u32.u32.wrap.add d, a.b1, n, c")
#define OTHERS(F) \
    SHIFT(F, "vshl") SHIFT(F, "vshr") \
    ON_WORDS(F, "vset.s32.u32.lt d, a, b") ON_WORDS(F, "vset.u32.u32.ge.add d, a.b1, b.h0, c") ON_WORDS(F, "vset.s32.s32.ne d.b2, a.h1, b.b0, c") \
    ON_WORDS(F, "vmad.u32.u32.u32 d, a, b, c") ON_WORDS(F, "vmad.s32.s32.s32.sat d, a, b, c") \
    ON_WORDS(F, "vmad.s32.s32.u32.sat d, -a.h0, b.b1, c") ON_WORDS(F, "vmad.s32.u32.u32.shr7 d, a.h1, b.h0, -c") \
    ON_WORDS(F, "vmad.s32.s32.s32.sat.shr15 d, a, b.h1, c")
SUITE(others, OTHERS)

#define PAIRS(F, op) \
    ON_WORDS(F, op ".u32.u32.u32 d, a, b, c") ON_WORDS(F, op ".s32.s32.s32.sat d, a, b, c") ON_WORDS(F, op ".u32.s32.u32.sat d.h0, a.h21, b.h03, c") \
    ON_WORDS(F, op ".s32.s32.u32.add d, a, b, c")
#define ALL_PAIRS(F) \
    PAIRS(F, "vadd2") PAIRS(F, "vsub2") PAIRS(F, "vavrg2") PAIRS(F, "vabsdiff2") PAIRS(F, "vmin2") PAIRS(F, "vmax2") \
    ON_WORDS(F, "vset2.s32.s32.lt d, a, b, c") ON_WORDS(F, "vset2.u32.s32.ge.add d.h1, a.h00, b, c")
SUITE(pairs, ALL_PAIRS)

#define QUADS(F, op) \
    ON_WORDS(F, op ".u32.u32.u32 d, a, b, c") ON_WORDS(F, op ".s32.s32.s32.sat d, a, b, c") ON_WORDS(F, op ".u32.s32.u32.sat d.b310, a.b7140, b.b2256, c") \
    ON_WORDS(F, op ".s32.s32.u32.add d.b20, a, b, c")
#define ALL_QUADS(F) \
    QUADS(F, "vadd4") QUADS(F, "vsub4") QUADS(F, "vavrg4") QUADS(F, "vabsdiff4") QUADS(F, "vmin4") QUADS(F, "vmax4") \
    ON_WORDS(F, "vset4.u32.u32.eq d, a, b, c") ON_WORDS(F, "vset4.s32.u32.gt.add d, a, b, c") ON_WORDS(F, "vset4.s32.s32.le d.b21, a, b, c")
SUITE(quads, ALL_QUADS)

int main() {
    scalars();
    others();
    pairs();
    quads();
}
