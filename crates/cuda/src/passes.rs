//! The clang flags that make it behave as nvcc with gcc does.

use std::ffi::OsString;
use std::path::Path;

use crate::{InputKind, Options, toolkit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Host,
    Device,
}

/// Clang warns of much that nvcc lets pass, and makes errors of some of it (narrowing, `register`),
/// so all is turned off but for what nvcc reports too.
const WARNINGS: &[&str] = &[
    "-Wno-everything",
    "-W#pragma-messages",
    "-W#warnings",
    "-Warray-bounds",
    "-Wdeprecated-declarations",
    "-Wdivision-by-zero",
    "-Wmacro-redefined",
    "-Wreturn-stack-address",
    "-Wreturn-type",
    "-Wshift-count-negative",
    "-Wshift-count-overflow",
    // Clang compiles such a call to a trap.
    "-Werror=non-pod-varargs",
    "-Qunused-arguments",
];

const CUDA: &[&str] = &[
    "-nocudainc",
    "-nocudalib",
    // So that an installed toolkit changes nothing.
    "--cuda-path=/dev/null",
    "--cuda-gpu-arch=sm_80",
    // Selects the launch calls that the runtime implements.
    "-Xclang",
    "-target-sdk-version=12.0",
    "-Xclang",
    "-fcuda-allow-variadic-functions",
];

const DEVICE: &[&str] = &[
    "--cuda-feature=+ptx78",
    "-O3",
    "-fno-jump-tables",
    // Unrolls loops about as far as nvcc does.
    "-mllvm",
    "-unroll-partial-threshold=300",
    "-mllvm",
    "-scev-cheap-expansion-budget=24",
    "-mllvm",
    "-unroll-max-count=8",
    // Source lines for messages, without DWARF.
    "-gline-directives-only",
    "-fdebug-compilation-dir=.",
    // Comments would repeat the file's name, and NVIDIA's driver takes only ASCII.
    "-fno-verbose-asm",
];

const OPTIMISER: &[&str] = &[
    "--target=nvptx64-nvidia-cuda",
    "-march=sm_80",
    "--cuda-path=/dev/null",
    "-w",
    "-Qunused-arguments",
    // There is no library to convert between `__int128` and floats.
    "-mllvm",
    "-expand-fp-convert-bits=64",
];

/// Programs that work under nvcc lean on these: its device compiler ignores aliasing rules, and it
/// leaves host code unoptimised unless asked.
const FORGIVING: &[&str] = &[
    "-fno-strict-aliasing",
    "-fno-strict-return",
    // A variable that only one lane sets is passed to a shuffle by all. Clang would drop the test of the lane.
    "-Xclang",
    "-no-enable-noundef-analysis",
    // An unset `float sum;` is seldom anything but zero on a GPU. Arrays would cost too much.
    "-ftrivial-auto-var-init=zero",
    "-ftrivial-auto-var-init-max-size=16",
];

/// The host compiler's flags that change what the source means, which the device pass must see too.
const LANGUAGE_FLAG_STARTS: [&str; 11] = [
    "-D",
    "-U",
    "-I",
    "-std=",
    "-pthread",
    "-fno-exceptions",
    "-fno-rtti",
    "-fshort-enums",
    "-fsigned-char",
    "-funsigned-char",
    "-fms-extensions",
];

/// All flags of one pass but for its input, its output and how far it goes.
pub fn flags(pass: Pass, kind: InputKind, options: &Options, headers: &Path) -> Vec<OsString> {
    let mut flags: Vec<OsString> = [WARNINGS, FORGIVING].concat().into_iter().map(Into::into).collect();
    let mut add = |more: &[&str]| flags.extend(more.iter().map(Into::into));
    add(&["-D__ANYWARP__", "-D__NVCC__"]);
    if options.color {
        add(&["-fcolor-diagnostics"]);
    }
    if let Some(triple) = &options.target {
        add(&["-target", triple]);
    }
    if kind != InputKind::C {
        add(&[&format!("-std={}", options.standard.as_deref().unwrap_or("gnu++17"))]);
    }
    if kind == InputKind::Cuda {
        add(CUDA);
        add(&match pass {
            Pass::Device => [&["--cuda-device-only"], DEVICE].concat(),
            Pass::Host => vec!["--cuda-host-only"],
        });
        if options.float.fast_math {
            add(&["-D__ANYWARP_FAST_MATH__"]);
        }
    }
    match pass {
        Pass::Device => add(&float_flags(options)),
        // gcc fuses nothing on baseline x86-64, which is where CUDA programs' host results come from.
        Pass::Host => add(&["-ffp-contract=off", "-fwrapv"]),
    }

    let mut add_path = |flag: &str, path: &Path| flags.extend([flag.into(), path.into()]);
    if kind == InputKind::Cuda {
        // Found by search, so that it counts as a system header.
        add_path("-include", "cuda_runtime.h".as_ref());
    }
    add_path("-isystem", headers);
    for (flag, folders) in [("-I", &options.include_folders), ("-isystem", &options.system_folders)] {
        folders.iter().filter(|it| !toolkit::is_include_folder(it)).for_each(|folder| add_path(flag, folder));
    }
    options.pre_includes.iter().for_each(|header| add_path("-include", header));

    let applies = |flag: &&OsString| {
        let starts = |start: &str| flag.as_encoded_bytes().starts_with(start.as_bytes());
        match pass {
            Pass::Device => LANGUAGE_FLAG_STARTS.into_iter().any(starts),
            Pass::Host => {
                kind != InputKind::C || !(starts("-std=") && flag.as_encoded_bytes().contains(&b'+'))
            }
        }
    };
    flags.extend(options.host_flags.iter().filter(applies).cloned());
    // `-w` would also hide the error below, which a repair answers.
    flags.extend(
        options
            .common_flags
            .iter()
            .map(|flag| if flag == "-w" { "-Wno-everything".into() } else { flag.clone() }),
    );
    if kind == InputKind::Cuda {
        // Clang would take a `__device__` declaration and a plain definition for two functions.
        flags.push("-Werror=nvcc-compat".into());
    }
    if pass == Pass::Device {
        flags.extend(options.device_flags.iter().cloned());
    }
    flags
}

/// The flags that take the device pass's LLVM IR further.
pub fn optimiser_flags(options: &Options) -> Vec<OsString> {
    let flags = [OPTIMISER, DEVICE, &float_flags(options)].concat();
    flags.into_iter().map(Into::into).chain(options.device_flags.iter().cloned()).collect()
}

fn float_flags(options: &Options) -> Vec<&'static str> {
    let float = options.float;
    let fused = float.fused_multiply_add.unwrap_or(true);
    // The second flag is for LLVM IR as the input, where clang ignores the first.
    let mut flags = match fused {
        true => vec!["-ffp-contract=fast", "-mllvm", "-nvptx-fma-level=2"],
        false => vec!["-ffp-contract=off"],
    };
    if float.flush_to_zero.unwrap_or(float.fast_math) {
        flags.push("-fgpu-flush-denormals-to-zero");
    }
    if !float.precise_division.unwrap_or(!float.fast_math) {
        let level = if float.fast_math { "-nvptx-prec-divf32=0" } else { "-nvptx-prec-divf32=1" };
        flags.extend(["-mllvm", level]);
    }
    if !float.precise_square_root.unwrap_or(!float.fast_math) {
        flags.extend(["-mllvm", "-nvptx-prec-sqrtf32=0"]);
    }
    flags
}
