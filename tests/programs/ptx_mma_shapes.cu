// Every mma.sync shape of sm_80, ldmatrix and movmatrix. Registers are filled lane by lane, so the checksums
// depend on the exact fragment layouts. The inputs are small integers, so every sum is exact.
#include <cstdio>
#include <cstring>

enum Kind { F16, BF16, F32, BITS, S32 };

__device__ unsigned hash(unsigned seed) {
    unsigned x = (threadIdx.x * 64 + seed + 1) * 0x9e3779b9u;
    x = (x ^ x >> 15) * 0x85ebca6bu;
    return x ^ x >> 13;
}

__device__ float smallNumber(unsigned seed) { return int(hash(seed) % 9) - 4; }

__device__ unsigned input(Kind kind, unsigned seed) {
    const float low = smallNumber(seed), high = smallNumber(seed + 32);
    unsigned word = kind == BITS ? hash(seed) : kind == S32 ? hash(seed) % 100 : __float_as_uint(low);
    if (kind == F16) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    if (kind == BF16) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    return word;
}

// Zero has two signs, and which one a sum gets is unspecified.
__device__ unsigned canonical(Kind kind, unsigned word) {
    if (kind == F16) return (word & 0x7fff ? word & 0xffff : 0) | (word & 0x7fff0000 ? word & 0xffff0000 : 0);
    return kind == F32 && word == 0x80000000u ? 0 : word;
}

__device__ void record(unsigned long long* sum, int index, unsigned word) {
    atomicAdd(sum, (unsigned long long)word * (hash(index) % 65521 + 1));
}

#define D2 "{%0, %1}"
#define D4 "{%0, %1, %2, %3}"
#define D8 "{%0, %1, %2, %3, %4, %5, %6, %7}"
#define A1 "{%8}"
#define A2 "{%8, %9}"
#define A4 "{%8, %9, %10, %11}"
#define B1 "{%12}"
#define B2 "{%12, %13}"

// Each form's name, instruction, operands, and the kinds of its factors and of C and D.
#define FORMS(X)                                                                            \
    X(f16_k8, "m16n8k8.row.col.f32.f16.f16.f32", D4, A2, B1, D4, F16, F32, F32)             \
    X(f16_k16, "m16n8k16.row.col.f32.f16.f16.f32", D4, A4, B2, D4, F16, F32, F32)           \
    X(halves_k8, "m16n8k8.row.col.f16.f16.f16.f16", D2, A2, B1, D2, F16, F16, F16)          \
    X(halves_k16, "m16n8k16.row.col.f16.f16.f16.f16", D2, A4, B2, D2, F16, F16, F16)        \
    X(quads_rc, "m8n8k4.row.col.f32.f16.f16.f32", D8, A2, B2, D8, F16, F32, F32)            \
    X(quads_cr, "m8n8k4.col.row.f16.f16.f16.f16", D4, A2, B2, D4, F16, F16, F16)            \
    X(quads_rr, "m8n8k4.row.row.f32.f16.f16.f16", D8, A2, B2, D4, F16, F16, F32)            \
    X(bf16_k8, "m16n8k8.row.col.f32.bf16.bf16.f32", D4, A2, B1, D4, BF16, F32, F32)         \
    X(bf16_k16, "m16n8k16.row.col.f32.bf16.bf16.f32", D4, A4, B2, D4, BF16, F32, F32)       \
    X(tf32_k4, "m16n8k4.row.col.f32.tf32.tf32.f32", D4, A2, B1, D4, F32, F32, F32)          \
    X(tf32_k8, "m16n8k8.row.col.f32.tf32.tf32.f32", D4, A4, B2, D4, F32, F32, F32)          \
    X(bytes_m8, "m8n8k16.row.col.s32.s8.u8.s32", D2, A1, B1, D2, BITS, S32, S32)            \
    X(bytes_k16, "m16n8k16.row.col.s32.u8.s8.s32", D4, A2, B1, D4, BITS, S32, S32)          \
    X(bytes_k32, "m16n8k32.row.col.satfinite.s32.s8.s8.s32", D4, A4, B2, D4, BITS, S32, S32) \
    X(nibbles_m8, "m8n8k32.row.col.s32.s4.u4.s32", D2, A1, B1, D2, BITS, S32, S32)          \
    X(nibbles_k32, "m16n8k32.row.col.s32.u4.u4.s32", D4, A2, B1, D4, BITS, S32, S32)        \
    X(nibbles_k64, "m16n8k64.row.col.s32.s4.s4.s32", D4, A4, B2, D4, BITS, S32, S32)        \
    X(bits_m8, "m8n8k128.row.col.s32.b1.b1.s32.xor.popc", D2, A1, B1, D2, BITS, S32, S32)   \
    X(bits_k128, "m16n8k128.row.col.s32.b1.b1.s32.and.popc", D4, A2, B1, D4, BITS, S32, S32) \
    X(bits_k256, "m16n8k256.row.col.s32.b1.b1.s32.and.popc", D4, A4, B2, D4, BITS, S32, S32)

#define KERNEL(name, form, D, A, B, C, factor, kindC, kindD)                                                     \
    __global__ void name(unsigned long long* sum) {                                                              \
        unsigned d[8];                                                                                           \
        for (int i = 0; i < 8; i++) d[i] = input(kindC, 8 + i);                                                  \
        asm volatile("mma.sync.aligned." form " " D ", " A ", " B ", " C ";"                                     \
            : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]), "+r"(d[4]), "+r"(d[5]), "+r"(d[6]), "+r"(d[7])     \
            : "r"(input(factor, 0)), "r"(input(factor, 1)), "r"(input(factor, 2)), "r"(input(factor, 3)),        \
              "r"(input(factor, 4)), "r"(input(factor, 5)));                                                     \
        for (int i = 0; i < 8; i++) record(sum, i, canonical(kindD, d[i]));                                      \
    }
FORMS(KERNEL)

// With thirds, the direction of each rounding shows.
#define DOUBLES(name, rounding)                                                                              \
    __global__ void name(unsigned long long* sum) {                                                          \
        double d[2] = {smallNumber(2) + 0.5, smallNumber(3) + 0.5};                                          \
        asm volatile("mma.sync.aligned.m8n8k4.row.col" rounding ".f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" \
                     : "+d"(d[0]), "+d"(d[1]) : "d"(smallNumber(0) / 3.0), "d"(smallNumber(1) / 7.0));       \
        for (int i = 0; i < 2; i++) {                                                                        \
            record(sum, i, __double2loint(d[i]));                                                            \
            record(sum, i + 2, __double2hiint(d[i]));                                                        \
        }                                                                                                    \
    }
DOUBLES(doubles, "")
DOUBLES(doubles_up, ".rp")

__global__ void tiles(unsigned long long* sum) {
    __shared__ __align__(16) unsigned rows[32][12];
    for (int i = 0; i < 12; i++) rows[threadIdx.x][i] = hash(i);
    __syncwarp();
    const unsigned* row = &rows[threadIdx.x * 7 % 32][threadIdx.x % 3 * 4];
    const unsigned address = unsigned(__cvta_generic_to_shared(row));
    unsigned r[12];
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(r[0]) : "r"(address) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x2.b16 {%0, %1}, [%2];" : "=r"(r[1]), "=r"(r[2]) : "l"(row) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[3]), "=r"(r[4]), "=r"(r[5]), "=r"(r[6]) : "r"(address) : "memory");
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[7]), "=r"(r[8]), "=r"(r[9]), "=r"(r[10]) : "r"(address) : "memory");
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(r[11]) : "r"(hash(20)));
    for (int i = 0; i < 12; i++) record(sum, i, r[i]);
}

void run(const char* name, void (*kernel)(unsigned long long*)) {
    unsigned long long *device, sum = 0;
    cudaMalloc(&device, sizeof sum);
    cudaMemset(device, 0, sizeof sum);
    kernel<<<1, 32>>>(device);
    cudaMemcpy(&sum, device, sizeof sum, cudaMemcpyDeviceToHost);
    printf("%s %llu\n", name, sum);
    cudaFree(device);
}

int main() {
#define RUN(name, ...) run(#name, name);
    FORMS(RUN)
    run("doubles", doubles);
    run("doubles_up", doubles_up);
    run("tiles", tiles);
    printf("%s\n", cudaGetErrorName(cudaGetLastError()));
    return 0;
}
