//! Joins the bytes of tokens into whole characters.

/// Turns a stream of bytes into text. A token can end inside a character, whose start is then held back.
#[derive(Clone, Debug, Default)]
pub struct Characters {
    held: Vec<u8>,
}

impl Characters {
    /// The characters that `bytes` complete. Bytes that can be no part of one become U+FFFD.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        self.held.extend_from_slice(bytes);
        let last = self.held.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let ready = self.held.len() - if is_unfinished { last.len() } else { 0 };
        String::from_utf8_lossy(self.held.drain(..ready).as_slice()).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_cut_gives_the_same_whole_characters() {
        let bytes = ["aé語🦀".as_bytes(), b"\xff\xe8\xaa!\xf0\x9f"].concat();
        for size in 1..bytes.len() {
            let mut characters = Characters::default();
            let text: String = bytes.chunks(size).map(|chunk| characters.push(chunk)).collect();
            assert_eq!(text, "aé語🦀\u{fffd}\u{fffd}!");
            assert_eq!(characters.push(b"\xa6\x80"), "🦀");
        }
    }
}
