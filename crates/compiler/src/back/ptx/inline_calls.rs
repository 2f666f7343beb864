//! Replaces calls in a user's PTX by the bodies of their callees, as the driver inlines nothing.

use rustc_hash::FxHashMap;

/// A function's code, which reads the registers `$param0`, ... and writes the register `$result`.
pub struct Inlined {
    pub code: String,
    /// The width of the parameters and the result.
    pub bits: u32,
    pub arity: usize,
}

/// Inlines each call that stands in a block of its own, as compilers write them. Other calls stay.
/// The code around them keeps its lines.
pub fn inline_calls(ptx: &str, callees: &FxHashMap<&str, Inlined>) -> String {
    let mut text = String::with_capacity(ptx.len());
    for piece in ptx.split_inclusive('{') {
        let replaced =
            piece.split_once('}').and_then(|(block, rest)| Some((inline(block, callees)?, block, rest)));
        match replaced {
            Some((code, block, rest)) => {
                text.extend([&code, &"\n".repeat(block.matches('\n').count()), "}", rest]);
            }
            None => text += piece,
        }
    }
    text
}

/// The contents of a block that does nothing but pass arguments, call and take the result.
fn inline(block: &str, callees: &FxHashMap<&str, Inlined>) -> Option<String> {
    if !block.contains("call") {
        return None;
    }
    let code: Vec<&str> = block.lines().map(|line| line.split("//").next().unwrap_or_default()).collect();
    let code = code.join(" ");
    let (mut labels, mut stored, mut call, mut loaded) = (String::new(), Vec::new(), None, Vec::new());
    for statement in code.split(';') {
        let (label, statement) = statement.split_at(statement.rfind(':').map_or(0, |colon| colon + 1));
        labels += label;
        let words =
            statement.split(|c: char| c.is_whitespace() || ",()[]".contains(c)).filter(|it| !it.is_empty());
        let words: Vec<&str> = words.map(|word| word.trim_end_matches("+0")).collect();
        match words[..] {
            [] | [".param", _, _] => {}
            ["call" | "call.uni", result, name, ref params @ ..] if call.is_none() => {
                call = Some((result, callees.get(name)?, params.to_vec()));
            }
            [store, param, value] if call.is_none() => {
                stored.push((param, store.strip_prefix("st.param")?, value))
            }
            [load, register, param] => loaded.push((param, load.strip_prefix("ld.param")?, register)),
            _ => return None,
        }
    }

    let (result, callee, params) = call.filter(|(_, callee, params)| params.len() == callee.arity)?;
    let bits = callee.bits;
    let is_whole = |ty: &str| ty == format!(".b{bits}") || ty == format!(".f{bits}");
    let mut text = format!("{labels} .reg .b{bits} $result;");
    for (index, name) in params.iter().enumerate() {
        let (_, ty, value) = stored.iter().rfind(|(param, ..)| param == name).filter(|it| is_whole(it.1))?;
        text += &format!(" .reg .b{bits} $param{index}; mov{ty} $param{index}, {value};");
    }
    text += &format!(" {{ {} }}", callee.code.replace(['\n', '\t'], " "));
    for (param, ty, register) in loaded {
        if param != result || !is_whole(ty) {
            return None;
        }
        text += &format!(" mov{ty} {register}, $result;");
    }
    Some(text)
}
