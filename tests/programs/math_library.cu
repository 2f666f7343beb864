// The math functions that the headers build from others, C++'s overloads, and complex numbers.
// tolerance: 2e-6
#include <cuComplex.h>
#include <math_constants.h>
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <type_traits>

constexpr int kEdges = 24;
__constant__ double edges[kEdges] = {0.0, -0.0, 0.5, -0.5, 1.0, -1.5, 2.5, 0.49999997019767761, 0.49999999999999994,
                                     3.0, -7.25, 8388609.0, 4503599627370497.0, 1e-40, -1e-45, 5e-324, -1e-310,
                                     FLT_MAX, -DBL_MAX, FLT_MIN, 123456.789, INFINITY, -INFINITY, NAN};

// NaNs differ in their payloads.
__device__ void mix(unsigned long long* hash, double x) {
    const unsigned long long mixed = (isnan(x) ? 1 : __double_as_longlong(x)) * 0x9e3779b97f4a7c15ull + threadIdx.x;
    atomicAdd(hash, (mixed ^ mixed >> 29) * (2 * threadIdx.x + 1));
}

template <class T>
__global__ void exactFunctions(unsigned long long* hash) {
    const int i = threadIdx.x % kEdges, j = threadIdx.x / kEdges;
    const T x = T(edges[i]), y = T(edges[j]);
    const int shifts[6] = {-2147483647, -1074, -149, 1, 276, 2097};
    int exponent, quotient;
    T whole;
    mix(hash + 0, std::frexp(x, &exponent));
    mix(hash + 0, exponent);
    mix(hash + 1, std::ldexp(x, shifts[j % 6] + j / 6));
    mix(hash + 1, std::scalbln(x, shifts[j % 6] * 3l));
    mix(hash + 2, std::modf(x, &whole));
    mix(hash + 2, whole);
    mix(hash + 3, std::logb(x));
    mix(hash + 3, std::ilogb(x));
    mix(hash + 4, std::nextafter(x, y));
    mix(hash + 5, std::round(x));
    if (fabs(x) < 1e18) mix(hash + 5, double(std::llround(x) + std::lrint(x)));
    const T rest = std::remquo(x, y, &quotient);
    mix(hash + 6, rest);
    if (!isnan(rest)) mix(hash + 6, quotient % 8);
    mix(hash + 7, std::fdim(x, y));
}

template <class T>
void reportExact(const char* type) {
    const char* names[8] = {"frexp", "ldexp", "modf", "logb", "nextafter", "round", "remquo", "fdim"};
    unsigned long long *device, hash[8];
    cudaMalloc(&device, sizeof hash);
    cudaMemset(device, 0, sizeof hash);
    exactFunctions<T><<<1, kEdges * kEdges>>>(device);
    cudaMemcpy(hash, device, sizeof hash, cudaMemcpyDeviceToHost);
    for (int i = 0; i < 8; ++i) printf("%s %s %016llx\n", type, names[i], hash[i]);
}

__global__ void bessel(double x) {
    printf("bessel %g: %.9e %.9e %.9e %.9e %.9e %.9e", x, j0(x), j1(-x), y0(x), y1(x), cyl_bessel_i0(x), cyl_bessel_i1(-x));
    printf(" %.9e %.9e %.9e %.6e\n", jn(3, x), jn(40, x), yn(4, x), j1f(x));
}

__global__ void norms(double x) {
    const float f = x, values[5] = {f, 2 * f, -3 * f, f, f};
    printf("norms %.6e %.6e %.6e %.6e", norm3df(f, f, 2 * f), rnorm4df(f, f, f, 3 * f), rhypotf(f, 2 * f), normf(5, values));
    printf(" %.9e %.9e %.9e %.9e\n", norm4d(x * 1e270, x, x, x * 2e270), rnorm3d(x, x, x), rcbrt(x), rcbrtf(-f));
}

__host__ __device__ void cudaAdditions(const char* side, double x) {
    double sine, cosine;
    sincospi(x * 9, &sine, &cosine);
    printf("%s %g: %.9e %.9e %.9e %.9e %.9e", side, x, sine, cosine, rsqrt(x), erfinv(x), erfcinv(x));
    printf(" %.9e %.9e %.9e %.6e\n", normcdf(-20 * x), normcdfinv(x), erfcx(30 * x), rsqrtf(x) + sinpif(x) + exp10f(x));
}

__global__ void cudaAdditionsOnDevice(double x) { cudaAdditions("device", x); }

__global__ void overloads(float f, int n, unsigned u) {
    using namespace std;
    static_assert(is_same<decltype(exp(f)), float>::value && is_same<decltype(std::sqrt(n)), double>::value, "");
    static_assert(is_same<decltype(pow(f, n)), double>::value && is_same<decltype(fmax(f, 1.0)), double>::value, "");
    static_assert(is_same<decltype(::min(n, u)), unsigned>::value && is_same<decltype(abs(1ll)), long long>::value, "");
    printf("overloads %.6e %.6e %.6e %.6e", std::exp(f), std::pow(f, n), std::log(f), atan2(2 * f, f) + fma(f, f, 1.0f));
    printf(" %d %u %.6e %d\n", max(n, -4), ::min(-n, u), min(f, 2.0), abs(-n) + isnan(f) + std::isfinite(f));
    const cuDoubleComplex z = cuCdiv(cuCfma(make_cuDoubleComplex(f, n), make_cuDoubleComplex(1, -2), make_cuDoubleComplex(0, 1)),
                                     cuConj(cuComplexFloatToDouble(make_cuComplex(3, f))));
    printf("complex %.9e %.9e %.9e\n", cuCreal(z), cuCimag(z), cuCabs(z));
    printf("constants %.6e %.9e %.9e %d\n", CUDART_PI_F, CUDART_LN2_LO, CUDART_SQRT_2OPI, int(isinf(CUDART_INF_F)));
}

int main() {
    reportExact<float>("float");
    reportExact<double>("double");
    for (double x : {1e-3, 0.9, 2.4, 7.9, 24.5, 25.5, 300.0}) bessel<<<1, 1>>>(x);
    for (double x : {1e-30, 3.0, 1e30}) norms<<<1, 1>>>(x);
    overloads<<<1, 1>>>(1.25f, 3, 7);
    for (double x : {1e-9, 0.3, 0.97}) {
        cudaAdditionsOnDevice<<<1, 1>>>(x);
        cudaDeviceSynchronize();
        cudaAdditions("host", x);
    }
    return 0;
}
