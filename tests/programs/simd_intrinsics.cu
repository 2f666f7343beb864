// Every packed-integer intrinsic, on lanes that include each type's extremes.
// nvcc flags: --extended-lambda
#include <cstdio>

constexpr int kInputs = 512;

__device__ unsigned input(unsigned seed) {
    const unsigned char edges[8] = {0, 1, 0x7f, 0x80, 0x81, 0xfe, 0xff, 0xff};
    unsigned random = seed * 2654435761u, word = 0;
    random ^= random >> 15;
    if (seed % 3 == 0) return random * 40503u;
    for (int i = 0; i < 4; ++i) word = word << 8 | edges[random >> 3 * i & 7];
    return word;
}

template <class Operation>
__global__ void hashResults(Operation operation, unsigned* hash) {
    const unsigned i = threadIdx.x, a = input(i), b = i % 7 ? input(i + 1000) : a, c = input(i + 2001);
    const unsigned mixed = (operation(a, b, c) + i) * 2246822519u;
    atomicAdd(hash, mixed ^ mixed >> 13);
}

template <class Operation>
void report(const char* name, Operation operation) {
    unsigned *device, hash;
    cudaMalloc(&device, sizeof hash);
    cudaMemset(device, 0, sizeof hash);
    hashResults<<<1, kInputs>>>(operation, device);
    cudaMemcpy(&hash, device, sizeof hash, cudaMemcpyDeviceToHost);
    cudaFree(device);
    printf("%s %08x\n", name, hash);
}

#define REPORT(name, value) report(name, [] __device__(unsigned a, unsigned b, unsigned c) -> unsigned { return value; });
#define UNARY(name) REPORT(#name, __v##name##2(a) * 3 + __v##name##4(a))
#define BINARY(name) REPORT(#name, __v##name##2(a, b) * 3 + __v##name##4(a, b))
#define SIGNED(name) REPORT(#name, __v##name##s2(a, b) * 3 + __v##name##s4(a, b) * 5 + __v##name##u2(a, b) * 7 + __v##name##u4(a, b))
#define TYPED(name) \
    REPORT(#name, __vi##name##_s32(a, b, c) * 3u + __vi##name##_u32(a, b, c) * 5 + __vi##name##_s16x2(a, b, c) * 7 + \
                      __vi##name##_u16x2(a, b, c) * 11 + __vi##name##_s32_relu(a, b, c) * 13u + __vi##name##_s16x2_relu(a, b, c))

__device__ unsigned withPredicates(unsigned a, unsigned b) {
    bool p[6];
    unsigned sum = __vibmax_s32(a, b, p) + 3 * __vibmin_u32(a, b, p + 1) + 5 * __vibmax_u16x2(a, b, p + 2, p + 3) +
                   7 * __vibmin_s16x2(a, b, p + 4, p + 5);
    for (bool bit : p) sum = sum * 2 + bit;
    return sum;
}

int main() {
    UNARY(abs) UNARY(absss) UNARY(neg) UNARY(negss)
    BINARY(add) BINARY(addss) BINARY(addus) BINARY(sub) BINARY(subss) BINARY(subus) BINARY(haddu)
    BINARY(cmpeq) BINARY(cmpne) BINARY(seteq) BINARY(setne)
    SIGNED(absdiff) SIGNED(sad) SIGNED(avg) SIGNED(min) SIGNED(max)
    SIGNED(cmplt) SIGNED(cmple) SIGNED(cmpgt) SIGNED(cmpge) SIGNED(setlt) SIGNED(setle) SIGNED(setgt) SIGNED(setge)
    TYPED(max3) TYPED(min3) TYPED(addmax) TYPED(addmin)
    REPORT("relu", __vimax_s32_relu(a, b) + 3u * __vimin_s32_relu(a, b) + 5 * __vimax_s16x2_relu(a, b) + 7 * __vimin_s16x2_relu(a, b))
    REPORT("predicates", withPredicates(a, b))
    REPORT("dp4a", __dp4a(a, b, c) * 3 + __dp4a(int(a), int(b), int(c)))
    REPORT("dp2a", __dp2a_lo(a, b, c) * 3 + __dp2a_hi(int(a), int(b), int(c)))
    REPORT("byte_perm", __byte_perm(a, b, c))
    REPORT("averages", __hadd(int(a), int(b)) * 3u + __rhadd(a, b) * 5u + __uhadd(a, b) * 7 + __urhadd(a, b))
    REPORT("fns", __fns(a, b % 32, int(c % 9) - 4))
    return 0;
}
