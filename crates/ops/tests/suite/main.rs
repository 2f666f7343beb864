//! Every operation against its plain f64 reference, on each device that `ANYWARP_TEST_DEVICES` lists
//! (by default, the CPU).

mod attention;
mod attention_cpu;
mod attention_reference;
mod conv;
mod copy;
mod elementwise;
mod elementwise_cpu;
mod embedding;
mod gemm;
mod gemm_cpu;
mod harness;
mod norm;
mod optimizer;
mod pool;
mod quant;
mod quant_cpu;
mod quant_reference;
mod reduction;
mod rope;
mod rows;
mod softmax;
mod strides;
mod vendor;
