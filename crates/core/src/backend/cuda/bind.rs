//! Rewrites PTX so that named variables live at given addresses.
//!
//! The driver places a module's variables itself, and PTX has no absolute global addresses. So each
//! function gets a register that holds the address, and uses it wherever it used the name. An
//! initial value that holds the address gets the number. The declarations stay.

use std::collections::BTreeMap;

use crate::raw::Variable;

/// Splits PTX into words, comments, strings and single characters, which together are the text.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "_$%.".contains(c);
    std::iter::from_fn(move || {
        let through = |skip: usize, end: &str| text[skip..].find(end).map(|at| skip + at + end.len());
        let length = match text.chars().next()? {
            '/' if text.starts_with("//") => through(2, "\n"),
            '/' if text.starts_with("/*") => through(2, "*/"),
            '"' => through(1, "\""),
            first if is_word(first) => text.find(|c| !is_word(c)),
            first => Some(first.len_utf8()),
        };
        let token;
        (token, text) = text.split_at(length.unwrap_or(text.len()));
        Some(token)
    })
}

/// Where the scan is, at the level of the module.
#[derive(Clone, Copy, PartialEq)]
enum Within {
    Other,
    Signature,
    Body { depth: usize },
    InitialValue,
}

pub fn bind_variables(ptx: &str, bound: &BTreeMap<String, Variable>) -> String {
    let register = |variable: &Variable| format!("%anywarp_bound_{:x}", variable.address);
    let mut out = String::with_capacity(ptx.len());
    let mut within = Within::Other;
    let mut in_generic = false;
    for token in tokens(ptx) {
        match (within, bound.get(token)) {
            (Within::Body { .. }, Some(variable)) => out += &register(variable),
            (Within::InitialValue, Some(variable)) => {
                // `generic` takes only names, and the address is a generic one already.
                let call =
                    out.trim_end().strip_suffix('(').and_then(|it| it.trim_end().strip_suffix("generic"));
                in_generic = call.is_some();
                out.truncate(call.map_or(out.len(), str::len));
                out += &variable.address.to_string();
            }
            _ if token == ")" && in_generic => in_generic = false,
            _ => out += token,
        }
        within = match (within, token) {
            (Within::Other, ".entry" | ".func") => Within::Signature,
            (Within::Other, "=") => Within::InitialValue,
            (Within::Signature | Within::InitialValue, ";") | (Within::Body { depth: 1 }, "}") => {
                Within::Other
            }
            (Within::Signature, "{") => {
                // On the same line, so that the driver's messages keep their line numbers.
                for variable in bound.values() {
                    let (register, address) = (register(variable), variable.address);
                    out += &format!(" .reg .u64 {register}; mov.u64 {register}, {address};");
                }
                Within::Body { depth: 1 }
            }
            (Within::Body { depth }, "{") => Within::Body { depth: depth + 1 },
            (Within::Body { depth }, "}") => Within::Body { depth: depth - 1 },
            _ => within,
        };
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uses_change_while_declarations_comments_and_similar_names_stay() {
        let ptx = r#".file 1 "x = {"
.global .u32 x = 5;
.global .u64 p[2] = {generic(x)+4, x};
.func f();
.entry k() { // x }
 ld.global.v2.u32 {%r1, %r2}, [x+8]; mov.u32 %r1, %tid.x; mov.u64 %rd1, x; mov.u64 %rd1, x1; }
.section .debug_info { .b64 x }"#;
        let expected = r#".file 1 "x = {"
.global .u32 x = 5;
.global .u64 p[2] = {256+4, 256};
.func f();
.entry k() { .reg .u64 R; mov.u64 R, 256; // x }
 ld.global.v2.u32 {%r1, %r2}, [R+8]; mov.u32 %r1, %tid.x; mov.u64 %rd1, R; mov.u64 %rd1, x1; }
.section .debug_info { .b64 x }"#;
        let bound = BTreeMap::from([("x".to_owned(), Variable { address: 256, bytes: 4 })]);
        assert_eq!(bind_variables(ptx, &bound), expected.replace('R', "%anywarp_bound_100"));
    }
}
