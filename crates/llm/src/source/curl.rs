//! HTTP through the `curl` program, which brings the system's certificates and proxy settings with it.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// How many times in a row a broken transfer may get no further.
const ATTEMPTS: usize = 3;
/// curl's exit codes for a transfer that began and broke.
const BROKEN: &[i32] = &[18, 28, 52, 55, 56, 92];
const HTTP_ERROR: i32 = 22;
const CANNOT_RESUME: i32 = 33;

pub struct Request<'a> {
    pub url: String,
    pub token: Option<&'a str>,
    /// What to call it on standard error, and its size if that is known. `None` is silent.
    pub progress: Option<(&'a str, Option<u64>)>,
}

fn size_of(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |facts| facts.len())
}

impl Request<'_> {
    /// Completes the file at `path`, from where it ends now. The inner error is the server's refusal.
    pub fn download(&self, path: &Path) -> Result<std::result::Result<(), u16>> {
        let (mut failures, mut furthest) = (0, size_of(path));
        loop {
            let had = size_of(path);
            let (code, status, message) = self.attempt(path).map_err(|error| {
                Error::Unavailable(format!(
                    "downloading a model needs the program curl, which did not run: {error}"
                ))
            })?;
            match code {
                // 416 says that nothing follows what is there, which then may be too long.
                _ if had > 0 && (code == CANNOT_RESUME || status == 416) => {
                    fs::remove_file(path).map_err(Error::io(path))?;
                }
                0 => return Ok(Ok(())),
                HTTP_ERROR => return Ok(Err(status)),
                _ => {
                    failures = if size_of(path) > furthest { 0 } else { failures + 1 };
                    furthest = furthest.max(size_of(path));
                    if failures == ATTEMPTS || !BROKEN.contains(&code) {
                        return Err(Error::Unavailable(format!("cannot download {}: {message}", self.url)));
                    }
                }
            }
        }
    }

    /// Gives curl's exit code, the HTTP status and curl's complaint.
    fn attempt(&self, path: &Path) -> io::Result<(i32, u16, String)> {
        let mut child = Command::new("curl")
            .args(["--disable", "--silent", "--show-error", "--fail", "--location", "--globoff"])
            .args([
                "--proto",
                "=http,https",
                "--connect-timeout",
                "15",
                "--speed-time",
                "120",
                "--speed-limit",
                "1",
            ])
            .args(["--continue-at", "-", "--write-out", "%{http_code}", "--header", "@-", "--url", &self.url])
            .args(["--user-agent", concat!("anywarp/", env!("CARGO_PKG_VERSION")), "--output"])
            .arg(path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        // Other users could read an argument. curl does not pass this header on to another host.
        if let (Some(mut input), Some(token)) = (child.stdin.take(), self.token) {
            writeln!(input, "Authorization: Bearer {token}")?;
        }
        if let Some((name, size)) = self.progress {
            show_progress(&mut child, name, size, path)?;
        }
        let output = child.wait_with_output()?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        Ok((
            output.status.code().unwrap_or(-1),
            text(&output.stdout).parse().unwrap_or(0),
            text(&output.stderr),
        ))
    }
}

/// Rewrites one line on a terminal, and otherwise adds a line now and then.
fn show_progress(curl: &mut Child, name: &str, size: Option<u64>, path: &Path) -> io::Result<()> {
    let is_terminal = io::stderr().is_terminal();
    let (interval, end) = if is_terminal { (0.2, '\r') } else { (10.0, '\n') };
    let of = size.map(|size| format!(" of {:.1}", size as f64 / 1e6)).unwrap_or_default();
    // With standard error closed there is nobody to tell.
    let show =
        |end| drop(write!(io::stderr(), "downloading {name}: {:.1}{of} MB{end}", size_of(path) as f64 / 1e6));
    let mut shown = Instant::now();
    while curl.try_wait()?.is_none() {
        std::thread::sleep(Duration::from_millis(10));
        if shown.elapsed().as_secs_f64() > interval {
            show(end);
            shown = Instant::now();
        }
    }
    show('\n');
    Ok(())
}
