//! `anywarp devices`, `anywarp doctor`, and machines that lack something.

use anywarp_core::Device;

use crate::sandbox::{Sandbox, fails, succeeds};

#[test]
fn devices_lists_the_cpu() {
    let printed = succeeds(&mut Sandbox::new().anywarp("devices"));
    assert!(printed.lines().any(|line| line.starts_with("cpu ") && line.ends_with("(default)")), "{printed}");
}

#[test]
fn doctor_runs_a_kernel() {
    let printed = succeeds(&mut Sandbox::new().anywarp("doctor"));
    assert!(printed.contains("ok      cpu") && printed.ends_with("anywarp is ready.\n"), "{printed}");
}

#[test]
fn a_missing_or_unfit_clang_says_how_to_get_one() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", "");
    let old = sandbox.script("old", "echo 14.0.6");
    let without_nvptx = sandbox.script("apple", "echo 21.0.0");
    for (clang, why) in
        [(sandbox.path("absent"), "not a program"), (old, "version 14"), (without_nvptx, "lacks the NVPTX")]
    {
        for line in ["run a.cu", "doctor"] {
            fails(
                sandbox.anywarp(line).env("ANYWARP_CLANG", &clang),
                &[why, "Install it with", "ANYWARP_CLANG"],
            );
        }
    }
}

/// On macOS, Homebrew's LLVM is found without the PATH.
#[cfg(target_os = "linux")]
#[test]
fn an_old_clang_on_the_path_does_not_hide_a_versioned_one() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", "");
    sandbox.script("clang", "echo >>old-log; echo 14.0.6");
    let mut command = sandbox.anywarp("cc -ptx a.cu");
    command.env_remove("ANYWARP_CLANG").env("PATH", sandbox.path(""));
    fails(&mut command, &["clang is version 14.0.6", "apt-get install clang-19"]);
    let questions = sandbox.read("old-log");
    std::fs::rename(sandbox.logging_clang(), sandbox.path("clang-21")).unwrap();
    succeeds(&mut command);
    assert_eq!(sandbox.read("old-log"), questions, "the old clang is asked only once");
}

#[test]
fn a_missing_device_or_driver_stops_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", "int main() {}");
    fails(&mut sandbox.anywarp("run a.cu --device gpu"), &["`gpu` is not a device", "cpu, cuda"]);
    fails(sandbox.anywarp("run a.cu").env("ANYWARP_DEVICE", "cpu:7"), &["cpu:7 is not available"]);
    let cause = if Device::Cuda(0).is_available() { "cuda:99" } else { "NVIDIA" };
    fails(&mut sandbox.anywarp("run a.cu --device cuda:99"), &["not available", cause]);
}
