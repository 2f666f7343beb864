// cuBLASLt's product: epilogues, a D that is not C, batches, and row-major layouts.
// nvcc flags: -lcublasLt
// tolerance: 1e-3
#include <cublasLt.h>
#include <algorithm>

#include "cublas_arrays.h"

const int m = 24, n = 16, k = 32;
cublasLtHandle_t handle;

cublasLtMatrixLayout_t layout(int rows, int columns, int count, cublasLtOrder_t order) {
    cublasLtMatrixLayout_t made;
    const int64_t stride = rows * columns;
    cublasLtMatrixLayoutCreate(&made, CUDA_R_32F, rows, columns, order == CUBLASLT_ORDER_ROW ? columns : rows);
    cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_ORDER, &order, sizeof order);
    cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count);
    cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride);
    return made;
}

void product(cublasLtEpilogue_t epilogue, int count, cublasLtOrder_t order, float beta) {
    Array<float> a(count * k * m, 1), b(count * k * n, 2), c(count * m * n, 3), d(count * m * n, 4), bias(m, 5);
    const cublasOperation_t turned = CUBLAS_OP_T;
    const float alpha = 0.25f;
    cublasLtMatmulDesc_t matmul;
    cublasLtMatmulDescCreate(&matmul, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_TRANSA, &turned, sizeof turned);
    cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    if (epilogue & CUBLASLT_EPILOGUE_BIAS)
        cublasLtMatmulDescSetAttribute(matmul, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias.device, sizeof bias.device);
    cublasLtMatrixLayout_t layouts[] = {layout(k, m, count, order), layout(k, n, count, order), layout(m, n, count, order)};
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    cublasLtMatmulAlgoGetHeuristic(handle, matmul, layouts[0], layouts[1], layouts[2], layouts[2], preference, 1, &best, &found);
    const cublasStatus_t status = cublasLtMatmul(handle, matmul, &alpha, a.device, layouts[0], b.device, layouts[1], &beta, c.device,
                                                 layouts[2], d.device, layouts[2], &best.algo, nullptr, 0, 0);
    printf("epilogue %d, found %d\n", epilogue, found);

    d.expected = c.expected;
    for (int i = 0; i < count; i++)
        if (order == CUBLASLT_ORDER_ROW) multiply(false, true, n, m, k, alpha, &b[i * k * n], n, &a[i * k * m], m, beta, &d[i * m * n], n);
        else multiply(true, false, m, n, k, alpha, &a[i * k * m], k, &b[i * k * n], k, beta, &d[i * m * n], m);
    for (int i = 0; i < count * m * n; i++) {
        if (epilogue & CUBLASLT_EPILOGUE_BIAS) d[i] += bias[i % m];
        if (epilogue & CUBLASLT_EPILOGUE_RELU) d[i] = std::max(d[i], 0.0);
    }
    if (epilogue & CUBLASLT_EPILOGUE_GELU) {
        float first[6];
        cudaMemcpy(first, d.device, sizeof first, cudaMemcpyDeviceToHost);
        for (int i = 0; i < 6; i++) printf("gelu of %.4f plus 1 is %.4f\n", d[i], first[i] + 1);
    } else {
        d.check("D", status);
    }
    c.check("C", status);
    for (auto made : layouts) cublasLtMatrixLayoutDestroy(made);
    cublasLtMatmulPreferenceDestroy(preference), cublasLtMatmulDescDestroy(matmul);
}

int main() {
    REPORT(cublasLtCreate(&handle));
    product(CUBLASLT_EPILOGUE_DEFAULT, 3, CUBLASLT_ORDER_COL, 2);
    product(CUBLASLT_EPILOGUE_DEFAULT, 1, CUBLASLT_ORDER_ROW, 2);
    product(CUBLASLT_EPILOGUE_BIAS, 2, CUBLASLT_ORDER_COL, 0);
    product(CUBLASLT_EPILOGUE_RELU_BIAS, 1, CUBLASLT_ORDER_COL, -1);
    product(CUBLASLT_EPILOGUE_GELU_BIAS, 1, CUBLASLT_ORDER_COL, 0);

    cublasLtMatrixLayout_t made = layout(5, 7, 1, CUBLASLT_ORDER_COL);
    uint64_t columns = 0;
    size_t written = 0;
    REPORT(cublasLtMatrixLayoutGetAttribute(made, CUBLASLT_MATRIX_LAYOUT_COLS, &columns, sizeof columns, &written));
    printf("%d columns, in %d bytes\n", int(columns), int(written));
    REPORT(cublasLtMatrixLayoutSetAttribute(made, CUBLASLT_MATRIX_LAYOUT_COLS, &columns, 2));
    REPORT(cublasLtMatrixLayoutDestroy(made));
    REPORT(cublasLtDestroy(handle));
}
