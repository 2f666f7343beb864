//! Looks for a clang that is new enough and has the NVPTX target.

use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Clang;
use crate::cache::{Cache, Key};
use crate::environment::setting;

pub const VARIABLE: &str = "ANYWARP_CLANG";
pub const OLDEST_VERSION: u32 = 19;
/// How far the search for names like `clang-19` goes.
const NEWEST_VERSION: u32 = 40;
/// Homebrew keeps its LLVM off the PATH, where Apple's clang, which lacks NVPTX, would hide it.
const HOMEBREW: [&str; 2] = ["/opt/homebrew/opt/llvm/bin/clang", "/usr/local/opt/llvm/bin/clang"];

pub fn search() -> Result<Clang, String> {
    let cache = Cache::open().ok();
    if let Some(chosen) = setting(VARIABLE) {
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
    // An unfit clang's answers are kept too: Apple's comes first on every Mac, and is slow to start.
    let answer = |flag| -> Result<String, String> {
        let key = Key::new("clang-answer").with(&identity).with(flag);
        if let Some(entry) = cache.and_then(|cache| cache.get(&key)) {
            return Ok(String::from_utf8_lossy(&entry.bytes).into_owned());
        }
        let text = ask(path, flag)?;
        // Without the entry, the next run only asks again.
        let _ = cache.map(|cache| cache.put(&key, text.as_bytes()));
        Ok(text)
    };
    let (targets, version) = (answer("--print-targets")?, answer("-dumpversion")?);
    if version.split('.').next().and_then(|major| major.parse().ok()).unwrap_or(0) < OLDEST_VERSION {
        return Err(format!("is version {version}"));
    }
    if !targets.contains("nvptx64") {
        return Err("lacks the NVPTX target".into());
    }
    Ok(Clang { path: path.into(), identity: format!("{identity} {version}"), version })
}

fn ask(path: &Path, flag: &str) -> Result<String, String> {
    match Command::new(path).arg(flag).stdin(Stdio::null()).output() {
        Ok(done) if done.status.success() => Ok(String::from_utf8_lossy(&done.stdout).trim().to_owned()),
        Ok(_) => Err(format!("does not answer {flag} as clang does")),
        Err(error) => Err(format!("does not start ({error})")),
    }
}
