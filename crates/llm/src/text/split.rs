//! Cuts text into words, which no token crosses.

use regex_automata::Input;
use regex_automata::meta::Regex;

/// Most patterns end in this, which leaves the last of several spaces to the word after them. It is their only
/// look-ahead. Doing it by hand allows an engine that never backtracks, so that no input is too long for it.
const SPACES: &str = r"|\s+(?!\S)|\s+";

/// Each pattern in turn cuts what the one before it left. Matches and the text between them are both kept.
#[derive(Default)]
pub struct Splitter(Vec<Regex>);

impl Splitter {
    /// The error names a pattern that cannot be used.
    pub fn new(patterns: &[impl AsRef<str>]) -> Result<Splitter, String> {
        let compile = |pattern: &str| {
            let parts = pattern.strip_suffix(SPACES).map_or(vec![pattern], |head| vec![head, r"\s+"]);
            Regex::new_many(&parts).map_err(|_| format!("the pre-tokenizer's pattern {pattern:?}"))
        };
        patterns.iter().map(|pattern| compile(pattern.as_ref())).collect::<Result<_, _>>().map(Splitter)
    }

    pub fn split(&self, text: &str, word: &mut dyn FnMut(&str)) {
        split(&self.0, text, word);
    }
}

fn split(patterns: &[Regex], text: &str, word: &mut dyn FnMut(&str)) {
    let [pattern, later @ ..] = patterns else { return word(text) };
    let mut pass_on = |piece: &str| {
        if !piece.is_empty() {
            split(later, piece, word);
        }
    };
    let (mut done, mut from) = (0, 0);
    while from < text.len()
        && let Some(found) = pattern.search(&Input::new(text).range(from..))
    {
        let last_start = text.floor_char_boundary(found.end().saturating_sub(1));
        let leaves_one =
            found.pattern().as_usize() == 1 && found.end() < text.len() && last_start > found.start();
        let end = if leaves_one { last_start } else { found.end() };
        pass_on(&text[done..found.start()]);
        pass_on(&text[found.start()..end]);
        (done, from) = (end, if found.is_empty() { text.ceil_char_boundary(end + 1) } else { end });
    }
    pass_on(&text[done..]);
}
