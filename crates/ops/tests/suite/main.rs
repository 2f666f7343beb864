//! Every operation against its plain f64 reference, on each device that `ANYWARP_TEST_DEVICES` lists
//! (by default, the CPU).

mod attention;
mod attention_cpu;
mod attention_reference;
mod gemm;
mod gemm_cpu;
mod harness;
mod quant;
mod quant_reference;
