//! What shows only from outside the process. Each test runs itself again as a child.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use crate::*;

/// Gives the status, stdout and stderr of a child that runs `work` with these variables.
fn in_child(variables: &[(&str, &str)], work: fn()) -> (ExitStatus, String, String) {
    const MARKER: &str = "ANYWARP_TEST_CHILD";
    if std::env::var_os(MARKER).is_some() {
        // SAFETY: the limit is valid. It keeps a crash from leaving a core file.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
        work();
        std::process::exit(0);
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env(MARKER, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    (output.status, String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn device_output_appears_whole_when_the_host_waits() {
    let (_, stdout, _) = in_child(&[("ANYWARP_CPU_THREADS", "4")], || {
        let print = |block: &Block<'_>| {
            block.ask(Request::Printf, [c"<%d %d>".as_ptr() as u64, [1, 2].as_ptr() as u64, 0, 0]);
        };
        // SAFETY: the text is a C string.
        let host = || unsafe { libc::printf(c"host".as_ptr()) };
        launch(LaunchConfig::new(200, 1), &print).unwrap();
        host();
        Device::CPU.synchronize().unwrap();
        host();
        launch(LaunchConfig::new(1, 1), &print).unwrap();
    });
    assert!(stdout.ends_with(&format!("host{}host<1 2>", "<1 2>".repeat(200))), "{stdout}");
}

#[test]
fn a_kernel_fault_is_reported_and_a_host_fault_still_kills() {
    let (status, _, stderr) = in_child(&[], || {
        launch(LaunchConfig::new(1, 1), &|_| touch_nothing()).unwrap();
        touch_nothing();
    });
    let report =
        format!("anywarp: kernel {NAME} failed in block [0,0,0]: illegal memory access at address 0x40");
    assert!(stderr.contains(&report), "{stderr}");
    assert_eq!(status.signal(), Some(libc::SIGSEGV));
}

#[test]
fn a_host_fault_reaches_the_programs_own_handler() {
    let (status, ..) = in_child(&[], || {
        extern "C" fn leave(_signal: libc::c_int) {
            // SAFETY: this is allowed in a handler.
            unsafe { libc::_exit(42) }
        }
        // SAFETY: `leave` is fit to be a handler.
        unsafe { libc::signal(libc::SIGSEGV, leave as *const () as usize) };
        launch(LaunchConfig::new(4, 1), &|_| touch_nothing()).unwrap();
        assert!(Device::CPU.synchronize().is_err());
        touch_nothing();
    });
    assert_eq!(status.code(), Some(42));
}

#[test]
fn settings_are_obeyed_or_refused_by_name() {
    let cases = [
        ("ANYWARP_CPU_THREADS", "3", "Ok(3)"),
        ("ANYWARP_CPU_THREADS", "0", "ANYWARP_CPU_THREADS is `0`"),
        ("ANYWARP_CPU_ISA", "mmx", "ANYWARP_CPU_ISA is `mmx`"),
        ("ANYWARP_DEVICE", "tpu", "`tpu` is not a device"),
        ("ANYWARP_DEVICE", "cpu:1", "device cpu:1 is not available"),
    ];
    for (name, value, expected) in cases {
        let (_, stdout, _) = in_child(&[("ANYWARP_DEVICE", "cpu"), (name, value)], || {
            let threads = Device::from_env().and_then(Device::capabilities).map(|it| it.multiprocessors);
            println!("{:?}", threads.map_err(|error| error.to_string()));
        });
        assert!(stdout.contains(expected), "{stdout}");
    }
}
