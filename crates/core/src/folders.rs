//! Where anywarp keeps files between runs, and how it writes them.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::environment::setting;

/// One of the user's folders.
#[derive(Clone, Copy, Debug)]
pub struct Folder {
    purpose: &'static str,
    variable: &'static str,
    xdg_variable: &'static str,
    under_home: &'static str,
}

/// Compiled code, which may be deleted at any time.
pub const CACHE: Folder = Folder {
    purpose: "cache",
    variable: "ANYWARP_CACHE_DIR",
    xdg_variable: "XDG_CACHE_HOME",
    under_home: if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" },
};

/// The headers and the runtime library, which executables go on needing.
pub const DATA: Folder = Folder {
    purpose: "data",
    variable: "ANYWARP_DATA_DIR",
    xdg_variable: "XDG_DATA_HOME",
    under_home: if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" },
};

impl Folder {
    /// Creates the folder and gives its absolute path. Where the home folder is missing or
    /// read-only, a private temporary folder stands in.
    pub fn open(self) -> io::Result<PathBuf> {
        let Folder { purpose, variable, .. } = self;
        let unusable = |path: &Path, error: io::Error| {
            let (path, kind) = (path.display(), error.kind());
            let advice = format!("set {variable} to a folder that you can write to");
            io::Error::new(kind, format!("cannot use {path} as the {purpose} folder: {error}; {advice}"))
        };
        if let Some(chosen) = path_in(variable) {
            return writable(&chosen).map_err(|error| unusable(&chosen, error));
        }
        let base = path_in(self.xdg_variable).or_else(|| Some(path_in("HOME")?.join(self.under_home)));
        if let Some(Ok(usual)) = base.map(|base| writable(&base.join("anywarp"))) {
            return Ok(usual);
        }
        // SAFETY: geteuid has no preconditions and cannot fail.
        let user = unsafe { libc::geteuid() };
        let temporary = env::temp_dir().join(format!("anywarp-{purpose}-{user}"));
        private(&temporary, user).map_err(|error| unusable(&temporary, error))
    }
}

fn path_in(variable: &str) -> Option<PathBuf> {
    setting(variable).map(PathBuf::from)
}

fn writable(folder: &Path) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    tempfile::tempfile_in(folder)?;
    std::path::absolute(folder)
}

/// Code is run from these folders, so one in a shared place must be this user's alone.
fn private(folder: &Path, user: u32) -> io::Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = fs::symlink_metadata(folder)?;
    if !metadata.is_dir() || metadata.uid() != user || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "other users can write to it"));
    }
    writable(folder)
}

/// Replaces `path` in one step: a reader sees the old contents or the new, and a program that is
/// running from the old file goes on undisturbed.
pub fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let write = || {
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().set_permissions(Permissions::from_mode(mode))?;
        // Closed first, since a file that is open for writing cannot be executed.
        file.into_temp_path().persist(path).map_err(io::Error::from)
    };
    write().map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stand_in_folder_must_be_private() {
        let root = tempfile::tempdir().unwrap();
        let user = root.path().metadata().unwrap().uid();
        let folder = root.path().join("cache");
        assert_eq!(private(&folder, user).unwrap(), folder);
        assert!(private(&folder, user + 1).is_err());
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        assert!(private(&folder, user).is_err());
    }

    #[test]
    fn a_failed_write_names_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let error = write_atomically(&file.path().join("below"), b"", 0o644).unwrap_err();
        assert!(error.to_string().contains("below"), "{error}");
    }
}
