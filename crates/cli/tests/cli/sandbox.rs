//! A folder with a cache of its own, in which to run commands.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anywarp_core::toolchain::Clang;

/// Defines `from_device()`, which gives `VALUE` as a kernel sees it.
pub const KERNEL: &str = "
__global__ void store(int* out) { *out = VALUE; }
int from_device() {
    int *out, value = -1;
    cudaMalloc(&out, sizeof(int));
    store<<<1, 1>>>(out);
    cudaMemcpy(&value, out, sizeof(int), cudaMemcpyDeviceToHost);
    return value;
}
";

/// A whole program that prints `VALUE` as a kernel sees it.
pub fn program(prelude: &str) -> String {
    format!("{prelude}\n{KERNEL}int main() {{ printf(\"%d\\n\", from_device()); }}\n")
}

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes a shell script. A child process writes it, because a file that this one has had open
    /// while another test forks cannot be executed.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        self.write("script-text", format!("#!/bin/sh\n{body}\n"));
        succeeds(self.command("cp").args(["script-text", name]));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self.path(name)
    }

    /// A clang that adds a line to the file `clang-log` whenever it starts.
    pub fn logging_clang(&self) -> PathBuf {
        let (log, clang) = (self.path("clang-log"), Clang::find().unwrap().path());
        self.script("logging-clang", &format!("echo >>{log:?}\nexec {clang:?} \"$@\""))
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env("ANYWARP_DEVICE", "cpu");
        command.env("ANYWARP_CACHE_DIR", self.path("cache")).env("ANYWARP_DATA_DIR", self.path("data"));
        // Cargo's own would hide a wrong RUNPATH.
        command.env_remove("LD_LIBRARY_PATH").env_remove("DYLD_FALLBACK_LIBRARY_PATH");
        command
    }

    /// `anywarp`, with the words of `line`.
    pub fn anywarp(&self, line: &str) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_anywarp"));
        command.args(line.split_whitespace());
        command
    }

    /// The files under a folder, at any depth.
    pub fn files(&self, folder: impl AsRef<Path>) -> Vec<PathBuf> {
        let children = self.path(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
        children.flat_map(|path| if path.is_dir() { self.files(path) } else { vec![path] }).collect()
    }
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Expects success and no remarks, and gives standard output.
#[track_caller]
pub fn succeeds(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let (stdout, stderr) = (text(stdout), text(stderr));
    assert!(status.success() && stderr.is_empty(), "{command:?}: {status}\n{stdout}{stderr}");
    stdout
}

/// Expects exit status 1, with all the `words` among what is printed, and gives that text.
#[track_caller]
pub fn fails(command: &mut Command, words: &[&str]) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let printed = text([stdout, stderr].concat());
    assert_eq!(status.code(), Some(1), "{command:?}:\n{printed}");
    for word in words {
        assert!(printed.contains(word), "no `{word}` in:\n{printed}");
    }
    assert!(!printed.contains("panicked"), "{printed}");
    printed
}
