// Runs PTX instructions over edge-case and random operands, and prints a hash of each one's results.
//
// A form reads A, B, C (64 bits), their low words a, b, c, their low halves x, y, z, the small
// numbers n and m, and the predicate p. It writes D (64 bits), d (32), w (16) or the predicates q, r.
#pragma once
#include <cstdio>
#include <vector>

typedef unsigned long long u64;

// What the operands hold, and which NaNs of the result count as equal. HALF and BFLOAT are pairs.
enum Kind { WORD, LONG, SINGLE, DOUBLE, HALF, BFLOAT, KINDS, BITS = KINDS };

constexpr int EDGES = 32, CASES = 2 * EDGES * EDGES;

struct Case { u64 a, b, c; unsigned n, m; };
struct Form { Kind result; const char* text; };

static const u64 edges[KINDS][EDGES] = {
    {0, 1, 2, 3, 7, 31, 32, 33, 0x7f, 0x80, 0xff, 0x100, 0x7fff, 0x8000, 0xffff, 0x10000, 0x7fffff, 0x800000,
     0xffffff, 0x1000001, 0x7fffffff, 0x80000000, 0x80000001, 0xfffffffe, 0xffffffff, 0xffff8000, 0xffffff80,
     0x80808080, 0x7f7f7f7f, 0x80007fff, 0x01ff807f, 0x55aa55aa},
    {0, 1, 2, 3, 63, 64, 0x7f, 0x80, 0xffff, 0x7fffffff, 0x80000000, 0xffffffff, 0x100000000, 0x100000001,
     0x1000001, 0x1010001, 0x20000000000001, 0x20000000000003, 0x1000001000000001, 0x7fffffffffffffff,
     0x8000000000000000, 0x8000000000000001, 0x8000008000000001, ~0ull, ~1ull, ~0x7full, ~0x8000ull,
     0xffffffff80000000, 0xffffffff7fffffff, 0xffffffff00000000, 65519, 65520},
    {0, 0x80000000, 1, 0x807fffff, 0x00800000, 0x80c00000, 0x3f800000, 0xbf800000, 0x3f000000, 0xbfc00000,
     0x40200000, 0x3f800001, 0x3f801000, 0x3f808000, 0x3f883000, 0x33000000, 0x33c00000, 0x3a800000, 0x37400000,
     0x43e80000, 0x437f8000, 0x477ff000, 0xc7000080, 0x4f000000, 0xcf000001, 0x5f000000, 0x7f7fffff, 0xff7ff000,
     0x7f800000, 0xff800000, 0x7fc00000, 0xff800001},
    {0, 0x8000000000000000, 1, 0x800fffffffffffff, 0x0010000000000000, 0x3ff0000000000000, 0xbff0000000000000,
     0x3fe0000000000000, 0xbff8000000000000, 0x4004000000000000, 0x3ff0000000000001, 0x3ff0000010000000,
     0x3ff0020000000001, 0x3ff0100000000001, 0x36a0000000000000, 0xb690000000000001, 0x3800000000000000,
     0x3e60000000000000, 0x40effe0000000000, 0x406ff00000000000, 0x41dfffffffe00000, 0xc1e0000000100000,
     0x41f0000000000000, 0x43e0000000000000, 0xc3e0000000000001, 0x43f0000000000000, 0x47effffff0000000,
     0x7fefffffffffffff, 0x7ff0000000000000, 0xfff0000000000000, 0x7ff8000000000000, 0xfff0000000000001},
    {0, 0x8000, 1, 0x83ff, 0x0400, 0x8600, 0x3c00, 0xbc00, 0x3800, 0xbe00, 0x4100, 0x3c01, 0x3bff, 0x1000,
     0x1400, 0x1800, 0x1a00, 0x3c40, 0x3cc0, 0x3c80, 0x57f8, 0xd808, 0x5bfc, 0x5f40, 0x7800, 0x7b80, 0x7bff,
     0xfbff, 0x7c00, 0xfc00, 0x7e00, 0xfc01},
    {0, 0x8000, 1, 0x807f, 0x0080, 0x80c0, 0x3f80, 0xbf80, 0x3f00, 0xbfc0, 0x4020, 0x3f81, 0x3f7f, 0x3b80,
     0x3c00, 0x3300, 0x3340, 0x42ff, 0xc301, 0x4380, 0x4700, 0x4780, 0x4f00, 0xcf01, 0x5f00, 0x5f80, 0x7f7f,
     0xff7f, 0x7f80, 0xff80, 0x7fc0, 0xff81},
};

static u64 random_bits() {
    static u64 state = 1;
    u64 z = state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

// Random floats stay near 1, where sums cancel and conversions round.
static u64 random_operand(int kind) {
    u64 bits = random_bits();
    if (kind == SINGLE) return (bits & 0x8fffffff) + 0x38000000;
    if (kind == DOUBLE) return (bits & 0x81ffffffffffffff) + 0x3f00000000000000;
    if (kind == BFLOAT) return (bits & 0x87ff87ff) + 0x3c003c00;
    return bits;
}

static u64 edge_operand(int kind, u64 index) {
    u64 upper = kind == HALF || kind == BFLOAT ? edges[kind][random_bits() % EDGES] << 16 : 0;
    return edges[kind][index % EDGES] | upper;
}

// For each kind: every pair of edges, then as many random operands.
static std::vector<Case> make_cases() {
    std::vector<Case> cases;
    for (int kind = 0; kind < KINDS; kind++) {
        for (int i = 0; i < CASES; i++) {
            bool is_edge = i < EDGES * EDGES;
            Case it;
            it.a = is_edge ? edge_operand(kind, i) : random_operand(kind);
            it.b = is_edge ? edge_operand(kind, i / EDGES) : random_operand(kind);
            it.c = is_edge ? edge_operand(kind, random_bits()) : random_operand(kind);
            it.n = random_bits() % (i % 2 ? 35 : 70);
            it.m = random_bits() % (i % 3 ? 35 : 70);
            cases.push_back(it);
        }
    }
    return cases;
}

static const std::vector<Case> cases = make_cases();

// PTX leaves the payload of most NaN results open.
static u64 merge_nans(Kind kind, u64 bits) {
    if (kind == SINGLE && (bits & 0x7fffffff) > 0x7f800000) return 0x7fffffff;
    if (kind == DOUBLE && (bits & ~0ull >> 1) > 0x7ff0000000000000) return ~0ull >> 1;
    for (int shift = 0; (kind == HALF || kind == BFLOAT) && shift < 48; shift += 16) {
        if ((bits >> shift & 0x7fff) > (kind == HALF ? 0x7c00 : 0x7f80)) bits |= 0xffffull << shift;
    }
    return bits;
}

template <int COUNT>
static void run(void (*kernel)(const Case*, u64*), const Form (&forms)[COUNT]) {
    std::vector<u64> results(COUNT * CASES);
    Case* in;
    u64* out;
    cudaMalloc(&in, cases.size() * sizeof(Case));
    cudaMalloc(&out, results.size() * sizeof(u64));
    cudaMemcpy(in, cases.data(), cases.size() * sizeof(Case), cudaMemcpyHostToDevice);
    kernel<<<CASES / 128, 128>>>(in, out);
    cudaError_t status = cudaMemcpy(results.data(), out, results.size() * sizeof(u64), cudaMemcpyDeviceToHost);
    if (status != cudaSuccess) printf("%s\n", cudaGetErrorName(status));
    for (int form = 0; form < COUNT; form++) {
        u64 hash = 0;
        for (int i = 0; i < CASES; i++) {
            hash = (hash ^ hash >> 29 ^ merge_nans(forms[form].result, results[form * CASES + i])) * 0x9e3779b97f4a7c15 + 1;
        }
        printf("%s -> %u\n", forms[form].text, unsigned(hash >> 32));
    }
    cudaFree(in);
    cudaFree(out);
}

#define DESCRIBE_FORM(operands, result, text) {result, text},
#define EXECUTE_FORM(operands, result, text) {                                                             \
        const Case& it = in[operands * CASES + i];                                                         \
        u64 wide; unsigned word, first, second; unsigned short half;                                       \
        asm("{ .reg .b64 A, B, C, D; .reg .b32 a, b, c, d, n, m; .reg .b16 x, y, z, w; .reg .pred p, q, r;" \
            "mov.b64 A, %5; mov.b64 B, %6; mov.b64 C, %7; mov.b32 n, %8; mov.b32 m, %9;"                   \
            "cvt.u32.u64 a, A; cvt.u32.u64 b, B; cvt.u32.u64 c, C; setp.lt.u32 p, n, m;"                   \
            "cvt.u16.u64 x, A; cvt.u16.u64 y, B; cvt.u16.u64 z, C;"                                        \
            "mov.b64 D, 0; mov.b32 d, 0; mov.b16 w, 0; mov.pred q, 0; mov.pred r, 0;\n" text ";\n"         \
            "mov.b64 %0, D; mov.b32 %1, d; mov.b16 %2, w; selp.u32 %3, 1, 0, q; selp.u32 %4, 2, 0, r; }"   \
            : "=l"(wide), "=r"(word), "=h"(half), "=r"(first), "=r"(second)                                \
            : "l"(it.a), "l"(it.b), "l"(it.c), "r"(it.n), "r"(it.m));                                      \
        out[row++ * CASES + i] = wide ^ word ^ u64(half) << 32 ^ u64(first | second) << 48;                \
    }

// Defines `name()`, which runs the forms that `LIST(F)` gives as `F(operands, result, text)`.
#define SUITE(name, LIST)                                         \
    __global__ void name##_kernel(const Case* in, u64* out) {     \
        int i = blockIdx.x * blockDim.x + threadIdx.x, row = 0;   \
        LIST(EXECUTE_FORM)                                        \
    }                                                             \
    static void name() {                                          \
        static const Form forms[] = {LIST(DESCRIBE_FORM)};        \
        run(name##_kernel, forms);                                \
    }

#define ON_WORDS(F, text) F(WORD, BITS, text)
#define ON_LONGS(F, text) F(LONG, BITS, text)
#define BOTH_SIGNS(F, operands, head, tail) F(operands, BITS, head ".u" tail) F(operands, BITS, head ".s" tail)
#define ROUNDINGS(F, operands, result, head, tail)                          \
    F(operands, result, head ".rn" tail) F(operands, result, head ".rz" tail) \
    F(operands, result, head ".rm" tail) F(operands, result, head ".rp" tail)
