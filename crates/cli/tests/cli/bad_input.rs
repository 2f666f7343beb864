//! Sources that are wrong, unsupported, or only untidy.

use crate::sandbox::{KERNEL, Sandbox, fails, succeeds};

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_compile_error_shows_the_users_file_and_line_once() {
    let sandbox = Sandbox::new();
    sandbox.write("mon dé/a.cu", "#include \"b.cuh\"");
    sandbox.write("mon dé/b.cuh", utf16("\n\n__global__ void f() { nonsense; }"));
    let printed = fails(sandbox.anywarp("run").arg("mon dé/a.cu"), &["mon dé/b.cuh:3:", "nonsense"]);
    assert_eq!(printed.matches("error").count(), 1, "{printed}");
}

#[test]
fn a_repair_that_does_not_help_leaves_no_trace() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", "struct A { int f(int); };\nint A::f(float) { return 0; }");
    let printed = fails(&mut sandbox.anywarp("cc -c a.cu"), &["a.cu:2:8", "int A::f(float)"]);
    assert!(!printed.contains("__attribute__"), "{printed}");
}

#[test]
fn a_kernel_that_needs_a_host_function_stops_and_names_it() {
    let sandbox = Sandbox::new();
    let source = "__host__ __device__ int draw() {\n return rand(); }\n\
                  __global__ void f() { printf(\"drew %d\", draw()); }\n\
                  int main() { f<<<1, 1>>>(); return cudaDeviceSynchronize() == cudaErrorAssert; }";
    sandbox.write("a.cu", source);
    let warning = "a.cu:2: warning: device code calls the host function rand";
    let printed = fails(&mut sandbox.anywarp("run a.cu --device cpu"), &[warning, "Assertion"]);
    assert!(!printed.contains("drew"), "{printed}");
}

#[test]
fn a_host_constructor_that_a_kernel_reaches_runs() {
    let sandbox = Sandbox::new();
    let source = "struct Pair { int value; Pair() : value(5) {} };\n\
                  __host__ __device__ int get() { return Pair().value; }\n\
                  __global__ void f() { printf(\"got %d\", get()); }\n\
                  int main() { f<<<1, 1>>>(); cudaDeviceSynchronize(); return 1; }";
    sandbox.write("a.cu", source);
    fails(&mut sandbox.anywarp("run a.cu --device cpu"), &["a.cu:2: warning", "got 5"]);
}

#[test]
fn an_unsupported_feature_is_refused_by_name_and_line() {
    let sandbox = Sandbox::new();
    for (second_line, name) in [
        ("__global__ void f() { asm volatile(\"wgmma.fence.sync.aligned;\"); }", "wgmma"),
        ("__global__ void f() {} __global__ void g() { f<<<1, 1>>>(); }", "dynamic parallelism"),
        ("#include <cufft.h>", "cuFFT"),
    ] {
        sandbox.write("é.cu", format!("\n{second_line}"));
        fails(&mut sandbox.anywarp("cc -c é.cu"), &["é.cu:2", name]);
    }
}

#[test]
fn a_device_function_in_another_file_needs_rdc() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", "__device__ int elsewhere();\n__global__ void f(int* out) { *out = elsewhere(); }");
    fails(&mut sandbox.anywarp("cc -c a.cu"), &["a.cu:2", "elsewhere", "-rdc"]);
}

#[test]
fn a_faulting_kernel_is_named() {
    let sandbox = Sandbox::new();
    let source = "__global__ void wild_write(int* nowhere) { *nowhere = 1; }\n\
                  int main() { wild_write<<<1, 1>>>(nullptr); return cudaDeviceSynchronize() == cudaErrorIllegalAddress; }";
    sandbox.write("a.cu", source);
    fails(&mut sandbox.anywarp("run a.cu"), &["wild_write"]);
}

#[test]
fn sources_run_however_they_were_saved() {
    let sandbox = Sandbox::new();
    let main = "#include \"été 1.cuh\"\n#include <latin.h>\n\
                int main() { printf(\"%d %s:%d %s\", from_device(), __FILE__, __LINE__, HEADER); }";
    sandbox.write("mes données/ça va.cu", utf16(main));
    sandbox.write("mes données/été 1.cuh", utf16("#include \"../bom.h\"\nconst char* HEADER = __FILE__;"));
    sandbox.write("bom.h", "\u{feff}#include \"value.h\"\r\n");
    sandbox.write("value.h", utf16("#define VALUE \\\n 6"));
    let spaced = KERNEL.replace("<<<1, 1>>>", "<< <1, 1 >> >").replace('\n', "\r\n");
    sandbox.write("en-têtes/latin.h", [b"// caf\xe9\r\n", spaced.as_bytes()].concat());
    let printed = succeeds(sandbox.anywarp("run -I en-têtes").arg("mes données/ça va.cu"));
    assert_eq!(printed, "6 mes données/ça va.cu:3 mes données/été 1.cuh");
}

#[test]
fn malformed_and_oversized_ptx_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", "");
    let start = ".version 7.8\n.target sm_80\n.address_size 64\n.entry f() ";
    for (body, words) in [("{ add.s32 %r1, ".into(), "error"), ("{".repeat(100_000), "nest")] {
        sandbox.write("a.ptx", format!("{start}{body}"));
        fails(&mut sandbox.anywarp("cc -c a.cu --device-ptx a.ptx"), &[words]);
    }
    std::fs::File::create(sandbox.path("a.ptx")).unwrap().set_len(257 << 20).unwrap();
    fails(&mut sandbox.anywarp("cc -c a.cu --device-ptx a.ptx"), &["limit of 256 MiB"]);
}
