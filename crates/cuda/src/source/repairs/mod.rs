//! Code that nvcc accepts and clang refuses, which only the compiler can recognise.
//!
//! Clang's error gives the place. A rule rewrites the tokens there into standard C++ with the same
//! meaning, on the same lines, and clang runs again. Sources that clang accepts never come here.

mod rules;

use std::borrow::Cow;
use std::collections::HashSet;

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
    rounds_left: usize,
    /// The errors answered so far, as file, line and text.
    answered: HashSet<(usize, usize, String)>,
}

impl<'a> Repairs<'a> {
    pub fn new(source: &'a Source) -> Repairs<'a> {
        let rounds_left = if source.input.kind == InputKind::C { 0 } else { MAX_ROUNDS };
        Repairs {
            files: Cow::Borrowed(&source.files),
            flags: Vec::new(),
            rounds_left,
            answered: HashSet::new(),
        }
    }

    pub fn files(&self) -> &[File] {
        &self.files
    }

    /// What clang needs in order to compile the repaired files.
    pub fn flags(&self) -> &[&'static str] {
        &self.flags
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
            let Some(file) = mender.file(error) else { continue };
            let key = (file, error.line, error.text.clone());
            if !self.answered.contains(&key) && rules::repair(&mut mender, error, &remarks[1..]).is_some() {
                answered.push(key);
            }
        }
        if answered.is_empty() {
            return false;
        }
        let Mender { edits, flags, .. } = mender;
        for (index, edits) in edits.into_iter().enumerate().filter(|(_, edits)| !edits.is_empty()) {
            let file = &mut self.files.to_mut()[index];
            (file.text, file.is_mended) = (apply(&file.text, edits), true);
        }
        if self.flags.is_empty() {
            self.flags = vec!["-include", "anywarp/repairs.h"];
        }
        self.flags.extend(flags);
        self.answered.extend(answered);
        self.rounds_left -= 1;
        true
    }

    /// Whether `output` has an error on a repaired line, which would speak of code that the user never wrote.
    pub fn backfired(&self, output: &str) -> bool {
        let is_on = |error: &Remark, file: usize, line: usize| {
            line == error.line && identity(&error.path) == identity(&self.files[file].path)
        };
        let errors = diagnostics::errors(output);
        self.answered
            .iter()
            .any(|&(file, line, _)| errors.iter().any(|remarks| is_on(&remarks[0], file, line)))
    }
}

/// Collects one round's changes.
struct Mender<'a> {
    files: &'a [File],
    tokens: Vec<Option<Tokens<'a>>>,
    edits: Vec<Vec<Edit>>,
    flags: Vec<&'static str>,
}

/// Gives the edits for the token that a message points at, if the code there has the expected shape.
type Rule = fn(&Tokens, usize) -> Option<Vec<Edit>>;

impl<'a> Mender<'a> {
    fn new(files: &'a [File]) -> Mender<'a> {
        let tokens = files.iter().map(|_| None).collect();
        Mender { files, tokens, edits: vec![Vec::new(); files.len()], flags: Vec::new() }
    }

    /// Only the user's own files are repaired.
    fn file(&self, remark: &Remark) -> Option<usize> {
        let wanted = identity(&remark.path)?;
        self.files.iter().position(|file| identity(&file.path) == Some(wanted))
    }

    fn edit(&mut self, place: &Remark, rule: Rule) -> Option<()> {
        let file = self.file(place)?;
        let tokens = self.tokens[file].get_or_insert_with(|| Tokens::new(&self.files[file].text));
        self.edits[file].extend(rule(tokens, tokens.at(place.line, place.column)?)?);
        Some(())
    }
}
