//! `anywarp run` and its cache.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use crate::sandbox::{Sandbox, fails, program, succeeds};

#[test]
fn the_program_gets_arguments_input_and_folder_and_gives_its_status() {
    let sandbox = Sandbox::new();
    sandbox.write("input", "typed");
    let source = r#"
        #include <csignal>
        int main(int count, char** words) {
            if (count == 1) raise(SIGTERM);
            char line[16] = "";
            fgets(line, sizeof line, stdin);
            printf("%s|%s|%s|%s|%d", words[0], words[1], words[2], line, fopen("input", "r") != nullptr);
            return 42;
        }"#;
    sandbox.write("src/echo.cu", source);
    let mut command = sandbox.anywarp("run src/echo.cu --device cpu -- --help");
    let done = command.arg("a b").stdin(fs::File::open(sandbox.path("input")).unwrap()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&done.stdout), "src/echo|--help|a b|typed|1");
    assert_eq!(done.status.code(), Some(42));
    assert_eq!(sandbox.anywarp("run src/echo.cu").status().unwrap().signal(), Some(15));
}

#[test]
fn only_a_change_starts_clang() {
    let sandbox = Sandbox::new();
    let clang = sandbox.logging_clang();
    let run = |flags: &str| {
        sandbox.write("clang-log", "");
        let printed = succeeds(
            sandbox.anywarp(&format!("run a.cu -Ifirst -Isecond {flags}")).env("ANYWARP_CLANG", &clang),
        );
        (printed.trim().parse::<i32>().unwrap(), !sandbox.read("clang-log").is_empty())
    };
    sandbox.write("a.cu", program("#include <value.h>"));
    sandbox.write("second/value.h", "#define VALUE (10 + EXTRA)");
    assert_eq!(run("-DEXTRA=1"), (11, true));
    assert_eq!(run("-DEXTRA=1"), (11, false));
    assert_eq!(run("-DEXTRA=2"), (12, true));
    sandbox.write("second/value.h", "#define VALUE (20 + EXTRA)");
    assert_eq!(run("-DEXTRA=2"), (22, true));
    sandbox.write("first/value.h", "#define VALUE 30");
    assert_eq!(run("-DEXTRA=2"), (30, true));
}

#[test]
fn concurrent_runs_share_the_cache_and_damage_is_mended() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", program("#define VALUE 7"));
    let run = || assert_eq!(succeeds(&mut sandbox.anywarp("run a.cu")), "7\n");
    std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(run))));

    let entries = sandbox.files("cache");
    let executables =
        entries.iter().filter(|file| fs::read(file).unwrap().windows(6).any(|it| it == b".entry"));
    let flip_a_bit = |file| {
        let mut bytes = fs::read(file).unwrap();
        bytes[0] ^= 1;
        fs::write(file, bytes).unwrap();
    };
    assert_ne!(executables.map(flip_a_bit).count(), 0);
    run();

    for file in [sandbox.files("cache"), sandbox.files("data")].concat() {
        fs::write(file, "damaged").unwrap();
    }
    run();
}

#[test]
fn a_temporary_folder_stands_in_for_an_unusable_home() {
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", program("#define VALUE 7"));
    sandbox.write("tmp/other", "");
    let mut command = sandbox.anywarp("run a.cu");
    for variable in ["ANYWARP_CACHE_DIR", "ANYWARP_DATA_DIR", "XDG_CACHE_HOME", "XDG_DATA_HOME"] {
        command.env_remove(variable);
    }
    // Not even root can make a folder under a file.
    command.env("HOME", sandbox.path("a.cu")).env("TMPDIR", sandbox.path("tmp"));
    assert_eq!(succeeds(&mut command), "7\n");
    assert!(sandbox.files("tmp").iter().any(|file| file.ends_with("cuda_runtime.h")));
    fails(command.env("ANYWARP_CACHE_DIR", "a.cu/cache"), &["a.cu/cache", "set ANYWARP_CACHE_DIR"]);
}
