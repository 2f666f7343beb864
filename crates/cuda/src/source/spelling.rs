//! Spellings that nvcc accepts and clang does not, which the tokens alone give away.

use super::tokens::{Edit, Tokens, apply};

/// The text as clang wants it.
pub fn standardize(tokens: &Tokens) -> Vec<u8> {
    let mut edits = Vec::new();
    for index in tokens.indices() {
        match (tokens.word(index), tokens.word(index + 1)) {
            // In `operator<<<T>`, clang would see a launch.
            ("<", _) if is_triple(tokens, index, "<") && tokens.before(index, 1) == "operator" => {
                edits.extend(
                    (tokens.span(index + 1).end == tokens.span(index + 2).start)
                        .then(|| tokens.prepend(index + 2, " ")),
                );
            }
            ("<", _) if is_triple(tokens, index, "<") => edits.extend(launch_brackets(tokens, index)),
            ("__device__", "__shared__") => edits.push(tokens.replace(index, "")),
            ("__shared__", "__device__") => edits.push(tokens.replace(index + 1, "")),
            ("asm" | "__asm" | "__asm__", "(") => edits.extend(register_names(tokens, index + 2)),
            ("asm" | "__asm" | "__asm__", "volatile" | "__volatile" | "__volatile__") => {
                edits.extend(register_names(tokens, index + 3));
            }
            _ => {}
        }
    }
    apply(tokens.text, edits)
}

fn is_triple(tokens: &Tokens, index: usize, bracket: &str) -> bool {
    tokens.reads(index, &[bracket; 3])
}

/// Some editors format a launch as `<< <` and `>> >`. The gaps move inside the brackets, so that all
/// other text keeps its line and column.
fn launch_brackets(tokens: &Tokens, open: usize) -> Vec<Edit> {
    let gather = |index: usize, goes_last: fn(&u8) -> bool| {
        let range = tokens.span(index).start..tokens.span(index + 2).end;
        let mut text = tokens.text[range.clone()].to_vec();
        text.sort_by_key(goes_last);
        Edit { range, text }
    };
    let mut edits = vec![gather(open, |&byte| byte != b'<')];
    // Clang takes no bare braces for the grid and the block.
    let block = tokens.next_outside_brackets(open + 3, &[",", ";"]).filter(|&at| tokens.word(at) == ",");
    let sizes = [open + 2].into_iter().chain(block).filter(|&at| tokens.word(at + 1) == "{");
    edits.extend(sizes.map(|at| tokens.prepend(at + 1, "dim3")));
    let mut from = open + 3;
    while let Some(close) =
        tokens.next_outside_brackets(from, &[">", ";"]).filter(|&at| tokens.word(at) == ">")
    {
        // Any earlier `>` of a longer run closes a template.
        if is_triple(tokens, close, ">") && tokens.word(close + 3) != ">" {
            edits.push(gather(close, |&byte| byte == b'>'));
            break;
        }
        from = close + 1;
    }
    edits
}

/// Inline assembly with operands may write `%laneid` where clang needs `%%laneid`.
fn register_names(tokens: &Tokens, template: usize) -> Vec<Edit> {
    let Some(colon) = tokens.next_outside_brackets(template, &[":"]) else { return Vec::new() };
    let mut edits = Vec::new();
    for literal in (template..colon).filter(|&index| tokens.word(index).ends_with('"')) {
        let mut span = tokens.span(literal);
        while let Some(at) = span.next() {
            match tokens.text[at..span.end] {
                [b'%', b'%', ..] => span.start += 1,
                // A modifier and its operand.
                [b'%', b'n', b'0'..=b'9', ..] => {}
                [b'%', b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
                    edits.push(Edit { range: at..at, text: "%".into() })
                }
                _ => {}
            }
        }
    }
    edits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn standard(text: &str) -> String {
        String::from_utf8(standardize(&Tokens::new(text.as_bytes()))).unwrap()
    }

    #[test]
    fn gaps_move_inside_launch_brackets() {
        assert_eq!(standard("k << <1, 2 >> > (x);"), "k <<< 1, 2  >>> (x);");
        assert_eq!(
            standard("k< < <n >> 1, f(a<b<c<d> > >())>\n>>();"),
            "k<<<  n >> 1, f(a<b<c<d> > >())\n>>>();"
        );
        assert_eq!(standard("k<<<1, size<T>>> >();"), "k<<<1, size<T> >>>();");
        assert_eq!(standard("#define L(n) << \\\n< n, 1 >> >"), "#define L(n) <<< \\\n n, 1  >>>");
    }

    #[test]
    fn register_names_get_a_second_percent_sign() {
        let text = r#"asm volatile("mov.u32 %0, %laneid;" "mov.u32 %1, %%smid;" : "=r"(a%b), "=r"(c));"#;
        assert_eq!(standard(text), text.replace("%laneid", "%%laneid"));
    }

    #[test]
    fn look_alikes_are_left_alone() {
        for text in [
            "operator<< <T>(o, x); a<b<c<d> > > e;",
            "puts(\"<< <1 >> >\"); // << <",
            "k<<<1, 1>>>();",
            "asm(\".reg .pred %p;\"); a ? b : c;",
        ] {
            assert_eq!(standard(text), text);
        }
    }
}
