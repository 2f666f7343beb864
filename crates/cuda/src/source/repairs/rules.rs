//! Each of clang's errors that nvcc does not share, and its repair.

use super::Mender;
use crate::diagnostics::Remark;
use crate::source::tokens::{Edit, Tokens};

/// Gives `None` where the error is not one of these.
pub(super) fn repair(mender: &mut Mender, error: &Remark, notes: &[Remark]) -> Option<()> {
    let says = |words: &str| error.text.contains(words);
    let noted = |words: &'static str| notes.iter().filter(move |note| note.text.contains(words));
    // Within a macro, the tokens are where the last such note points.
    let place = noted("expanded from macro").next_back().unwrap_or(error);
    if says("to follow '#pragma unroll'") || says("to follow '#pragma nounroll'") {
        mender.edit(error, drop_unroll_pragma)
    } else if says("initialization is not supported for __shared__") {
        mender.edit(place, leave_shared_unconstructed)
    } else if says("__shared__ variable") && says("cannot be 'extern'") {
        mender.edit(error, drop_dynamic_shared_length)
    } else if says("cannot overload __") && !says("__global__") {
        // nvcc gives a function the execution spaces of all its declarations.
        mender.edit(noted("previous declaration").next()?, run_anywhere)?;
        mender.edit(error, run_anywhere)
    } else if says("out-of-line definition of") && says("does not match any declaration")
        || noted("target attributes do not match").next().is_some()
    {
        mender.edit(error, run_on_device)
    } else if says("reference to __host__") && says("in __host__ __device__ function") {
        mender.edit(noted("called by").next_back().unwrap_or(error), compile_only_if_called)
    } else if says("cannot jump from switch statement") {
        let mut variables = noted("jump bypasses variable initialization").peekable();
        variables.peek()?;
        variables.try_for_each(|variable| mender.edit(variable, assign_after_declaring))
    } else if says("variable-sized object may not be initialized") {
        mender.edit(place, clear_variable_length_array)
    } else if says("arithmetic on a pointer to void") {
        mender.edit(place, step_by_bytes)
    } else if says("ordered comparison between pointer and zero") {
        mender.edit(place, compare_with_null)
    } else if says("a type specifier is required") {
        mender.edit(error, |tokens, at| {
            tokens.reads(at, &["main", "("]).then(|| vec![tokens.prepend(at, "int ")])
        })
    } else if says("cast from pointer to smaller type") {
        mender.flags.push("-fms-extensions");
        Some(())
    } else {
        None
    }
}

/// nvcc ignores the pragma where no loop follows.
fn drop_unroll_pragma(tokens: &Tokens, statement: usize) -> Option<Vec<Edit>> {
    let directive = (0..statement).rev().take_while(|&at| tokens.is_in_directive(at));
    let mut names =
        directive.filter(|&at| tokens.before(at, 1) == "pragma" && tokens.word(at).ends_with("unroll"));
    Some(vec![tokens.replace(names.next()?, "no_loop_follows")])
}

/// `__shared__ T name[n];` becomes a name for the type, room for it, and a constant reference.
fn leave_shared_unconstructed(tokens: &Tokens, at: usize) -> Option<Vec<Edit>> {
    let start = tokens.statement_start(at);
    let end = tokens.next_outside_brackets(start, &[";", "="]).filter(|&end| tokens.word(end) == ";")?;
    let name = tokens.word(at);
    let mut edits = vec![
        tokens.replace((start..at).find(|&index| tokens.word(index) == "__shared__")?, "typedef"),
        tokens.append(at, "__type"),
        tokens.append(
            end,
            &format!(
                " __shared__ __anywarp_repair::unconstructed<{name}__type> {name}__room \
                 __attribute__((aligned(alignof({name}__type)))); \
                 static constexpr {name}__type& {name} = {name}__room.value;"
            ),
        ),
    ];
    edits.extend(
        (start..at).filter(|&index| tokens.word(index) == "static").map(|index| tokens.replace(index, "")),
    );
    matches!(tokens.word(at + 1), "[" | "," | ";").then_some(edits)
}

/// The launch gives the length of `extern __shared__ T name[n]`, whatever `n` is.
fn drop_dynamic_shared_length(tokens: &Tokens, qualifier: usize) -> Option<Vec<Edit>> {
    let open = tokens.next_outside_brackets(qualifier, &["[", ";"]).filter(|&at| tokens.word(at) == "[")?;
    let close = tokens.next_outside_brackets(open + 1, &["]"])?;
    Some((open + 1..close).map(|index| tokens.replace(index, "")).collect())
}

fn run_anywhere(tokens: &Tokens, name: usize) -> Option<Vec<Edit>> {
    Some(vec![tokens.prepend(qualified_name_start(tokens, name)?, " __attribute__((host, device)) ")])
}

/// A definition may leave out the `__device__` that its declaration has.
fn run_on_device(tokens: &Tokens, name: usize) -> Option<Vec<Edit>> {
    Some(vec![tokens.prepend(qualified_name_start(tokens, name)?, " __attribute__((device)) ")])
}

/// Steps back over the likes of `outer::Type<T>::`.
fn qualified_name_start(tokens: &Tokens, mut name: usize) -> Option<usize> {
    while tokens.before(name, 1) == ":" && tokens.before(name, 2) == ":" {
        name = name.checked_sub(3)?;
        if tokens.word(name) == ">" {
            name = tokens.enclosing(name, "<", ">")?.checked_sub(1)?;
        }
    }
    Some(name)
}

/// A `__host__ __device__` function may call host code so long as no kernel calls it. Clang agrees
/// if the function is inline.
fn compile_only_if_called(tokens: &Tokens, inside: usize) -> Option<Vec<Edit>> {
    let blocks = std::iter::successors(Some(inside), |&index| tokens.enclosing(index, "{", "}")).skip(1);
    let body = blocks.filter(|&open| matches!(tokens.before(open, 1), ")" | "const" | "noexcept")).last();
    // Outside any body, the place is the function's name.
    let start = tokens.statement_start(body.unwrap_or(inside));
    let linkage = if tokens.reads(start, &["extern", "\"C\""]) { 2 } else { 0 };
    Some(vec![tokens.prepend(start + linkage, "inline ")])
}

/// A `case` may jump past `T name = value;` in device code, but in C++ only past `T name;`.
fn assign_after_declaring(tokens: &Tokens, name: usize) -> Option<Vec<Edit>> {
    let end = tokens.next_outside_brackets(name, &[";", ","])?;
    let is_simple = tokens.word(name + 1) == "=" && tokens.word(end) == ";";
    let constant = (tokens.statement_start(name)..name).filter(|&index| tokens.word(index) == "const");
    let is_pointer = tokens.before(name, 1) == "*";
    let mut edits: Vec<_> = constant.filter(|_| !is_pointer).map(|index| tokens.replace(index, "")).collect();
    edits.push(tokens.append(name, &format!("; {}", tokens.word(name))));
    is_simple.then_some(edits)
}

/// gcc allows `T name[n] = {0};`. Clang points at the length.
fn clear_variable_length_array(tokens: &Tokens, length: usize) -> Option<Vec<Edit>> {
    let mut name = tokens.enclosing(length, "[", "]")?.checked_sub(1)?;
    while tokens.word(name) == "]" {
        name = tokens.enclosing(name, "[", "]")?.checked_sub(1)?;
    }
    let start = tokens.next_outside_brackets(name, &["=", "{"])?;
    let end = tokens.next_outside_brackets(start, &[";", ","]).filter(|&end| tokens.word(end) == ";")?;
    let is_zero =
        |word| matches!(word, "=" | "{" | "}" | "." | "0" | "0f" | "f" | "false" | "NULL" | "nullptr");
    let name = tokens.word(name);
    let clear = format!(
        " static_assert(__is_trivial(decltype({name})), \"\"); __builtin_memset({name}, 0, sizeof {name});"
    );
    let edits = (start..end).map(|index| tokens.replace(index, "")).chain([tokens.append(end, &clear)]);
    (start..end).all(|index| is_zero(tokens.word(index))).then(|| edits.collect())
}

/// gcc and nvcc count a `void` as one byte.
fn step_by_bytes(tokens: &Tokens, operator: usize) -> Option<Vec<Edit>> {
    let sign = Some(tokens.word(operator)).filter(|word| matches!(*word, "+" | "-"))?;
    let conversion = match tokens.word(operator + 1) {
        "=" => " ->* __anywarp_repair::bytes() ",
        next if next == sign => return None,
        _ => " + __anywarp_repair::bytes() ",
    };
    Some(vec![tokens.prepend(operator, conversion)])
}

/// `pointer > 0`
fn compare_with_null(tokens: &Tokens, operator: usize) -> Option<Vec<Edit>> {
    let zero = operator + if tokens.word(operator + 1) == "=" { 2 } else { 1 };
    matches!(tokens.word(zero), "0" | "NULL").then(|| vec![tokens.prepend(zero, "(const volatile void*)")])
}
