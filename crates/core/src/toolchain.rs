//! Finds clang, and has it turn LLVM IR text into machine code.

use std::ffi::OsStr;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, fs, io};

use anywarp_compiler::back::cpu::abi::Isa;

use crate::cache::{Cache, Key};

const VARIABLE: &str = "ANYWARP_CLANG";
const OLDEST_VERSION: u32 = 19;
/// How far the search for names like `clang-19` goes.
const NEWEST_VERSION: u32 = 40;
/// Homebrew keeps its LLVM off the PATH, where Apple's clang, which lacks NVPTX, would hide it.
const HOMEBREW: [&str; 2] = ["/opt/homebrew/opt/llvm/bin/clang", "/usr/local/opt/llvm/bin/clang"];
const HOW_TO_INSTALL: &str = if cfg!(target_os = "macos") {
    "Install it with `brew install llvm`"
} else {
    "Install it with `sudo apt-get install clang-19` (Debian, Ubuntu) or `sudo dnf install clang` (Fedora)"
};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "clang {OLDEST_VERSION} or newer with the NVPTX target is needed, but {0}.\n\
         {HOW_TO_INSTALL}, or set {VARIABLE} to its path."
    )]
    NoClang(String),
    #[error("clang could not compile the generated code:\n{0}")]
    Failed(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A clang that is new enough and has the NVPTX target.
#[derive(Debug)]
pub struct Clang {
    path: PathBuf,
    version: String,
    identity: String,
}

impl Clang {
    /// Looks at `ANYWARP_CLANG`, else along the PATH and then for Homebrew's LLVM. What each
    /// candidate says of itself is cached, so this seldom starts a process.
    pub fn find() -> Result<&'static Clang, Error> {
        static FOUND: OnceLock<Result<Clang, String>> = OnceLock::new();
        FOUND.get_or_init(search).as_ref().map_err(|why| Error::NoClang(why.clone()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// For example `19.1.7`.
    pub fn version(&self) -> &str {
        &self.version
    }

    pub fn major_version(&self) -> u32 {
        major(&self.version)
    }

    /// Changes whenever clang is replaced: an input for cache keys.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// A command that treats `.c` files as C, even where the program found is `clang++`.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.arg("--driver-mode=gcc").stdin(Stdio::null());
        command
    }

    /// Compiles the CPU back end's output to an object file, for this machine unless `target` is given.
    pub fn object(&self, llvm_ir: &str, isa: Isa, target: Option<&str>) -> Result<Vec<u8>, Error> {
        let target = target.map(|triple| format!("--target={triple}"));
        self.compile(llvm_ir, isa, target.as_deref().into_iter().chain(["-c"]))
    }

    /// Compiles the CPU back end's output to a library that this process can load.
    pub fn shared_object(&self, llvm_ir: &str, isa: Isa) -> Result<Vec<u8>, Error> {
        self.compile(llvm_ir, isa, ["-shared", "-lm"])
    }

    fn compile<'a>(
        &self,
        llvm_ir: &str,
        isa: Isa,
        flags: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<u8>, Error> {
        let scratch = scratch_folder()?;
        let (input, output) = (scratch.path().join("kernels.ll"), scratch.path().join("kernels.out"));
        fs::write(&input, llvm_ir)?;
        let mut command = self.command();
        let done = command.args(isa.clang_flags()).arg(&input).args(flags).arg("-o").arg(&output).output()?;
        if !done.status.success() {
            return Err(Error::Failed(format!("{}({})", String::from_utf8_lossy(&done.stderr), done.status)));
        }
        Ok(fs::read(output)?)
    }
}

/// The instruction sets that this processor runs, best first.
pub fn host_isas() -> &'static [Isa] {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! has {
            ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
        }
        if !has!("avx2" "fma" "f16c" "bmi1" "bmi2" "lzcnt" "movbe") {
            &[Isa::Sse2]
        } else if !has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl") {
            &[Isa::Avx2, Isa::Sse2]
        } else {
            &[Isa::Avx512, Isa::Avx2, Isa::Sse2]
        }
    }
    #[cfg(target_arch = "aarch64")]
    &[Isa::Neon]
}

/// A folder for intermediate files, which is deleted when dropped.
pub fn scratch_folder() -> io::Result<tempfile::TempDir> {
    let parent = std::path::absolute(env::temp_dir())?;
    tempfile::Builder::new().prefix("anywarp-").tempdir_in(&parent).map_err(|error| {
        let (place, kind) = (parent.display(), error.kind());
        io::Error::new(kind, format!("cannot make a folder in {place} ({kind}); set TMPDIR to another place"))
    })
}

fn search() -> Result<Clang, String> {
    let cache = Cache::open().ok();
    if let Some(chosen) = env::var_os(VARIABLE).filter(|value| !value.is_empty()) {
        let blame = |why: &str| format!("{VARIABLE} is {}, which {why}", chosen.display());
        let path = programs_named(&chosen).into_iter().next().ok_or_else(|| blame("is not a program"))?;
        return examine(&path, cache.as_ref()).map_err(|why| blame(&why));
    }
    let versioned = (OLDEST_VERSION..=NEWEST_VERSION).rev().map(|version| format!("clang-{version}"));
    let names = ["clang".to_owned()].into_iter().chain(versioned).chain(HOMEBREW.map(String::from));
    let mut refusals = Vec::new();
    for path in names.flat_map(|name| programs_named(name.as_ref())) {
        match examine(&path, cache.as_ref()) {
            Ok(clang) => return Ok(clang),
            Err(why) => refusals.push(format!("{} {why}", path.display())),
        }
    }
    Err(if refusals.is_empty() { "there is no clang on the PATH".into() } else { refusals.join(", and ") })
}

/// The executable files that a shell would consider for `name`, in its order.
pub fn programs_named(name: &OsStr) -> Vec<PathBuf> {
    let candidates = if name.as_encoded_bytes().contains(&b'/') {
        vec![PathBuf::from(name)]
    } else {
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).map(|folder| folder.join(name)).collect()
    };
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    candidates.into_iter().filter(is_program).filter_map(|path| std::path::absolute(path).ok()).collect()
}

fn examine(path: &Path, cache: Option<&Cache>) -> Result<Clang, String> {
    let file = path.metadata().map_err(|error| format!("cannot be read ({error})"))?;
    let identity = format!("{} {} {}.{}", path.display(), file.len(), file.mtime(), file.mtime_nsec());
    let key = Key::new("clang-version").with(&identity);
    let version = match cache.and_then(|cache| cache.get(&key)) {
        Some(entry) => String::from_utf8_lossy(&entry.bytes).into_owned(),
        None => {
            let version = usable_version(path)?;
            if let Some(cache) = cache {
                // Without the entry, the next run only asks again.
                let _ = cache.put(&key, version.as_bytes());
            }
            version
        }
    };
    Ok(Clang { path: path.into(), identity: format!("{identity} {version}"), version })
}

fn usable_version(path: &Path) -> Result<String, String> {
    let ask = |flag| match Command::new(path).arg(flag).stdin(Stdio::null()).output() {
        Ok(done) if done.status.success() => Ok(String::from_utf8_lossy(&done.stdout).trim().to_owned()),
        Ok(_) => Err(format!("does not answer {flag} as clang does")),
        Err(error) => Err(format!("does not start ({error})")),
    };
    let (targets, version) = (ask("--print-targets")?, ask("-dumpversion")?);
    if major(&version) < OLDEST_VERSION {
        return Err(format!("is version {version}"));
    }
    if !targets.contains("nvptx64") {
        return Err("lacks the NVPTX target".into());
    }
    Ok(version)
}

fn major(version: &str) -> u32 {
    version.split('.').next().and_then(|number| number.parse().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn llvm_ir_becomes_machine_code() {
        let clang = Clang::find().unwrap();
        let text = "define i32 @the_answer() {\n  ret i32 42\n}\n";
        for code in [clang.object(text, host_isas()[0], None), clang.shared_object(text, host_isas()[0])] {
            assert!(code.unwrap().windows(10).any(|window| window == b"the_answer"));
        }
    }

    #[test]
    fn bad_llvm_ir_gives_clangs_message() {
        let error = Clang::find().unwrap().object("nonsense", host_isas()[0], None).unwrap_err();
        assert!(error.to_string().contains("kernels.ll:1"), "{error}");
    }
}
