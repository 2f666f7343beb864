//! Launch brackets with spaces in them, `<< <` and `>> >`, as some editors format them.
//! nvcc accepts these and clang does not.

use std::ops::Range;

/// Closes the gaps by moving them inside the brackets, so that all other text keeps its line and column.
pub fn join(text: &mut [u8], tokens: &[Range<usize>]) {
    let original = text.to_vec();
    let word = |index: usize| tokens.get(index).map_or(&b""[..], |token| &original[token.clone()]);
    let is_triple = |index: usize, bracket: &[u8]| (index..index + 3).all(|index| word(index) == bracket);
    let span = |index: usize| tokens[index].start..tokens[index + 2].end;
    let mut depth_in_launch = None;
    for index in 0..tokens.len() {
        match (word(index), depth_in_launch) {
            (b"<", _) if is_triple(index, b"<") && word(index.wrapping_sub(1)) != b"operator" => {
                text[span(index)].sort_by_key(|&byte| byte != b'<');
                depth_in_launch = Some(0);
            }
            // Any earlier `>` of a longer run closes a template.
            (b">", Some(0)) if is_triple(index, b">") && word(index + 3) != b">" => {
                text[span(index)].sort_by_key(|&byte| byte == b'>');
                depth_in_launch = None;
            }
            (b"(" | b"[" | b"{", Some(depth)) => depth_in_launch = Some(depth + 1),
            (b")" | b"]" | b"}", Some(depth)) => depth_in_launch = usize::checked_sub(depth, 1),
            (b";", Some(0)) => depth_in_launch = None,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::tokens::tokens;

    fn joined(text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        join(&mut bytes, &tokens(text.as_bytes()));
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn gaps_move_inside() {
        assert_eq!(joined("k << <1, 2 >> > (x);"), "k <<< 1, 2  >>> (x);");
        assert_eq!(
            joined("k<A<B> > < < <n >> 1, f(a<b<c<d> > >())>\n>>();"),
            "k<A<B> > <<<  n >> 1, f(a<b<c<d> > >())\n>>>();"
        );
        assert_eq!(joined("k<<<1, size<T>>> >();"), "k<<<1, size<T> >>>();");
        assert_eq!(joined("#define L(n) << \\\n< n, 1 >> >"), "#define L(n) <<< \\\n n, 1  >>>");
    }

    #[test]
    fn look_alikes_are_left_alone() {
        for text in
            ["operator<< <T>(o, x); a<b<c<d> > > e;", "puts(\"<< <1 >> >\"); // << <", "k<<<1, 1>>>();"]
        {
            assert_eq!(joined(text), text);
        }
    }
}
