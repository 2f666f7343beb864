//! Names of models on the hub, and how they are told from paths.

use std::path::Path;

use crate::{Error, Result};

const SCHEME: &str = "hf://";
const FORMS: &str = "OWNER/NAME, OWNER/NAME:Q4_K_M or OWNER/NAME/FILE.gguf";

pub struct Name<'a> {
    /// `OWNER/NAME`
    pub repository: &'a str,
    /// A GGUF file's whole name, or the type at its end.
    pub choice: Option<&'a str>,
}

/// Whether this stays within a folder, and needs no escaping in a URL.
pub fn is_plain_path(path: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-+".contains(&byte);
    path.split('/').all(|part| !part.is_empty() && !part.starts_with('.') && part.bytes().all(is_plain))
}

impl<'a> Name<'a> {
    pub fn parse(text: &'a str) -> Result<Name<'a>> {
        let bare = text.strip_prefix(SCHEME).unwrap_or(text);
        let (repository, choice) = match (bare.match_indices('/').nth(1), bare.split_once(':')) {
            (Some((at, _)), _) if bare.ends_with(".gguf") => (&bare[..at], Some(&bare[at + 1..])),
            (_, Some((repository, choice))) => (repository, Some(choice)),
            _ => (bare, None),
        };
        let is_file = [".gguf", ".safetensors", ".bin"].iter().any(|ending| repository.ends_with(ending));
        if is_file
            || repository.matches('/').count() != 1
            || !is_plain_path(repository)
            || !choice.is_none_or(is_plain_path)
        {
            return Err(Error::Unavailable(format!(
                "there is no file or folder {text}, and it is no model's name ({FORMS})"
            )));
        }
        Ok(Name { repository, choice })
    }

    /// The files that are left of `files` once the choice is made: one, or the parts of one.
    pub fn choose_gguf<'f>(&self, files: &'f [String]) -> Result<Vec<&'f str>> {
        let all: Vec<&str> =
            files.iter().map(String::as_str).filter(|file| file.ends_with(".gguf")).collect();
        let is_chosen = |file: &&str| {
            self.choice.is_none_or(|choice| {
                let before = stem(file).to_lowercase().strip_suffix(&choice.to_lowercase()).map(String::from);
                stem(file) == stem(choice)
                    || before.is_some_and(|before| before.ends_with(['-', '.', '_', '/']))
            })
        };
        let chosen: Vec<&str> = all.iter().copied().filter(is_chosen).collect();
        if chosen.first().is_some_and(|first| chosen.iter().all(|file| stem(file) == stem(first))) {
            return Ok(chosen);
        }
        let Name { repository, choice } = self;
        let problem = match choice {
            _ if all.is_empty() && choice.is_none() => "has neither safetensors nor GGUF files".to_owned(),
            _ if all.is_empty() => "has no GGUF files".to_owned(),
            Some(choice) if chosen.is_empty() => format!("has no {choice}, but has {}", all.join(", ")),
            _ => format!("has several GGUF files, so name one as {repository}/FILE: {}", chosen.join(", ")),
        };
        Err(Error::Unavailable(format!("{repository} {problem}")))
    }
}

/// A GGUF file's name without its ending, and without its number if it is a part.
fn stem(file: &str) -> &str {
    let stem = file.strip_suffix(".gguf").unwrap_or(file);
    let numbered =
        stem.rsplit_once("-of-").filter(|(_, count)| count.len() == 5 && count.parse::<u16>().is_ok());
    numbered.and_then(|(before, _)| before.rsplit_once('-')).map_or(stem, |(stem, _)| stem)
}

/// `path` does not exist. If it starts with a folder that does, it is a mistyped path and not for the network.
pub fn instead_of_path(path: &Path) -> Result<&str> {
    let missing = format!("there is no file or folder {}", path.display());
    match path.to_str().zip(path.iter().next()) {
        Some((text, first)) if !Path::new(first).is_dir() => Ok(text),
        Some((text, _)) if Name::parse(text).is_ok() => Err(Error::Unavailable(format!(
            "{missing}; to download a model of that name, write {SCHEME}{text}"
        ))),
        _ => Err(Error::Unavailable(missing)),
    }
}
