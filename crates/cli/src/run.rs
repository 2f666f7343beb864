//! `anywarp run`: builds a program into the cache, unless it is there, and becomes it.
//!
//! A command line maps to the list of files that its last build read. The command line and those
//! files' contents map to the executable. So an unchanged program starts without clang.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anywarp_core::Device;
use anywarp_core::cache::{Cache, Key};
use anywarp_core::toolchain::{Clang, host_isas};
use anywarp_cuda::bundle;
use anywarp_cuda::nvcc::{Goal, Invocation};

use crate::Result;
use crate::runtime::Runtime;

pub const USAGE: &str = "anywarp run FILE... [--device DEVICE] [COMPILE FLAGS] [-- ARGUMENTS]";
pub const DEVICE_VARIABLE: &str = "ANYWARP_DEVICE";
/// Variables that change what clang reads.
const CLANG_VARIABLES: [&str; 5] =
    ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "SDKROOT"];

pub fn main(mut words: Vec<OsString>) -> Result {
    let arguments = words.split_off(words.iter().position(|word| word == "--").unwrap_or(words.len()));
    let mut invocation = crate::parse(words).map_err(|error| format!("{error}\nUsage: {USAGE}"))?;
    let Invocation { goal, output, rules, options, copy_runtime, .. } = &invocation;
    let writes_files = output.is_some() || rules.while_compiling || *copy_runtime;
    if *goal != Goal::Link || writes_files || options.shared || options.target.is_some() {
        return Err("flags that choose an output, such as -o and -c, belong to `anywarp cc`".into());
    }
    let device = chosen_device(&invocation)?;
    let options = &mut invocation.options;
    if !invocation.chose_isas {
        let may_use_cpu = matches!(device, None | Some(Device::Cpu(_)));
        options.cpu_isas = Vec::from_iter(may_use_cpu.then_some(host_isas()[0]));
    }
    // First, so that the user's own -O wins.
    options.host_flags.insert(0, "-O2".into());

    let mut program = Command::new(executable(&invocation)?);
    // Programs look for their data files relative to their own name.
    program.arg0(invocation.inputs[0].path.with_extension("")).args(arguments.iter().skip(1));
    Err(become_program(program.envs(device.map(|device| (DEVICE_VARIABLE, device.to_string())))))
}

/// Replaces this process, so that the program has its input, signals and exit status. Returns only on failure.
pub fn become_program(program: &mut Command) -> Box<dyn std::error::Error> {
    let error = program.exec();
    format!("cannot run {}: {error}", program.get_program().display()).into()
}

/// Checked here, because a program that ignores CUDA's errors would go on without its device.
fn chosen_device(invocation: &Invocation) -> Result<Option<Device>> {
    let from_environment = || env::var_os(DEVICE_VARIABLE).map(|name| name.to_string_lossy().into_owned());
    let Some(name) = invocation.device.clone().or_else(|| from_environment().filter(|name| !name.is_empty()))
    else {
        return Ok(None);
    };
    let device: Device = name.parse()?;
    device.check()?;
    Ok(Some(device))
}

fn executable(invocation: &Invocation) -> Result<PathBuf> {
    let (cache, runtime) = (Cache::open()?, Runtime::choose(invocation)?);
    let command_key = command_key(invocation, &runtime)?;
    // These flags are given in order to watch a build.
    let must_build = invocation.options.verbose || invocation.options.keep_folder.is_some();
    if !must_build
        && let Some(list) = cache.get(&command_key)
        && let Some(found) = cache.get(&contents_key(command_key, &list.bytes))
    {
        return Ok(found.path);
    }
    crate::build(&invocation.options, |driver| {
        let (started, output) = (SystemTime::now(), driver.new_folder()?.join("program"));
        runtime.build(driver, &invocation.inputs, &output)?;
        let files = driver.consulted();
        let list = files.iter().map(|path| path.as_os_str().as_bytes()).collect::<Vec<_>>().join(&0);
        let mut key = contents_key(command_key, &list);
        // After an edit during the build, the executable may match neither version.
        if files.iter().any(|path| has_changed_since(path, started)) {
            key = key.with("never looked up");
        }
        cache.put(&command_key, &list)?;
        Ok(cache.put(&key, &std::fs::read(output)?)?.path)
    })
}

fn command_key(invocation: &Invocation, runtime: &Runtime) -> Result<Key> {
    let anywarp = env::current_exe()?.metadata()?;
    let build =
        (anywarp.len(), anywarp.modified()?, &runtime.path, bundle::headers()?, Clang::find()?.identity());
    let surroundings = (env::current_dir()?, CLANG_VARIABLES.map(env::var_os));
    let options = anywarp_cuda::Options { color: false, ..invocation.options.clone() };
    Ok(Key::new("program").with(format!("{build:?} {surroundings:?} {:?} {options:?}", invocation.inputs)))
}

/// `list` holds paths, with a zero byte between them. A file's absence counts too.
fn contents_key(command_key: Key, list: &[u8]) -> Key {
    list.split(|&byte| byte == 0).fold(command_key.with(list), |key, path| {
        match std::fs::read(OsStr::from_bytes(path)) {
            Ok(contents) => key.with("present").with(contents),
            Err(_) => key.with("absent"),
        }
    })
}

/// Goes by the inode's time, which copying and unpacking cannot set.
fn has_changed_since(path: &Path, moment: SystemTime) -> bool {
    path.metadata().is_ok_and(|file| {
        UNIX_EPOCH + Duration::new(file.ctime().unsigned_abs(), file.ctime_nsec() as u32) > moment
    })
}
