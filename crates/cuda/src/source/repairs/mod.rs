//! Code that nvcc accepts and clang refuses, which only the compiler can recognise.
//!
//! Clang's error gives the place. A rule rewrites the tokens there into standard C++ with the same
//! meaning, on the same lines, and clang runs again. Sources that clang accepts never come here.

mod rules;
mod spaces;

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::tokens::{Edit, Tokens, apply};
use super::{File, Source, identity};
use crate::InputKind;
use crate::diagnostics::{self, Remark};

/// Clang stops after twenty errors, and one repair can uncover the need for another.
const MAX_ROUNDS: usize = 12;

/// One pass's view of a source.
pub struct Repairs<'a> {
    files: Cow<'a, [File]>,
    flags: Vec<&'static str>,
    warnings: String,
    rounds_left: usize,
    /// The errors answered so far, as file, line and text, and whether each has had its last try.
    answered: HashMap<(PathBuf, usize, String), bool>,
}

impl<'a> Repairs<'a> {
    pub fn new(source: &'a Source) -> Repairs<'a> {
        let rounds_left = if source.input.kind == InputKind::C { 0 } else { MAX_ROUNDS };
        Repairs {
            files: Cow::Borrowed(&source.files),
            flags: Vec::new(),
            warnings: String::new(),
            rounds_left,
            answered: HashMap::new(),
        }
    }

    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// What clang needs in order to compile the repaired files.
    pub fn flags(&self) -> &[&'static str] {
        &self.flags
    }

    /// What the user should know of the repairs, in the form of clang's messages.
    pub fn warnings(&self) -> &str {
        &self.warnings
    }

    /// Repairs what it can of the errors in clang's `output`, and says whether to try again.
    pub fn answer(&mut self, output: &str) -> bool {
        if self.rounds_left == 0 {
            return false;
        }
        let mut mender = Mender::new(&self.files);
        let mut answered = Vec::new();
        for remarks in diagnostics::errors(output) {
            let error = &remarks[0];
            let key = (error.path.clone(), error.line, error.text.clone());
            let notes = &remarks[1..];
            let (repaired, is_last_try) = match self.answered.get(&key) {
                None => {
                    let by_rule = rules::repair(&mut mender, error, notes);
                    (by_rule.or_else(|| spaces::repair(&mut mender, error, notes, false)), false)
                }
                Some(false) => (spaces::repair(&mut mender, error, notes, true), true),
                Some(true) => continue,
            };
            answered.extend(repaired.map(|()| (key, is_last_try)));
        }
        if answered.is_empty() {
            return false;
        }
        let Mender { edits, flags, warnings, .. } = mender;
        for (index, edits) in edits.into_iter().enumerate().filter(|(_, edits)| !edits.is_empty()) {
            let file = &mut self.files.to_mut()[index];
            (file.text, file.is_mended) = (apply(&file.text, edits), true);
        }
        if self.flags.is_empty() {
            self.flags = vec!["-include", "anywarp/repairs.h"];
        }
        self.flags.extend(flags);
        self.warnings += &warnings;
        self.answered.extend(answered);
        self.rounds_left -= 1;
        true
    }

    /// Whether `output` has an error on a repaired line, which would speak of code that the user never wrote.
    pub fn backfired(&self, output: &str) -> bool {
        let is_on = |error: &Remark, path: &Path, line| line == error.line && error.path == path;
        let errors = diagnostics::errors(output);
        self.answered
            .keys()
            .any(|(path, line, _)| errors.iter().any(|remarks| is_on(&remarks[0], path, *line)))
    }
}

/// Collects one round's changes.
struct Mender<'a> {
    files: &'a [File],
    tokens: Vec<Option<Tokens<'a>>>,
    edits: Vec<Vec<Edit>>,
    flags: Vec<&'static str>,
    warnings: String,
}

impl<'a> Mender<'a> {
    fn new(files: &'a [File]) -> Mender<'a> {
        let tokens = files.iter().map(|_| None).collect();
        Mender {
            files,
            tokens,
            edits: vec![Vec::new(); files.len()],
            flags: Vec::new(),
            warnings: String::new(),
        }
    }

    /// Only the user's own files are repaired.
    fn file(&self, remark: &Remark) -> Option<usize> {
        let wanted = identity(&remark.path)?;
        self.files.iter().position(|file| identity(&file.path) == Some(wanted))
    }

    /// The file and the token that a message points at.
    fn locate(&mut self, place: &Remark) -> Option<(usize, &Tokens<'a>, usize)> {
        let file = self.file(place)?;
        let tokens = self.tokens[file].get_or_insert_with(|| Tokens::new(&self.files[file].text));
        Some((file, tokens, tokens.at(place.line, place.column)?))
    }

    fn warn(&mut self, place: &Remark, text: &str) {
        self.warnings += &format!("{}:{}: warning: {text}\n", place.path.display(), place.line);
    }

    fn asks(&mut self, place: &Remark, question: fn(&Tokens, usize) -> bool) -> bool {
        self.locate(place).is_some_and(|(_, tokens, at)| question(tokens, at))
    }

    /// `rule` gives the edits for the token at `place`, if the code there has the expected shape.
    fn edit(&mut self, place: &Remark, rule: impl Fn(&Tokens, usize) -> Option<Vec<Edit>>) -> Option<()> {
        let (file, tokens, at) = self.locate(place)?;
        let edits = rule(tokens, at)?;
        self.edits[file].extend(edits);
        Some(())
    }
}
