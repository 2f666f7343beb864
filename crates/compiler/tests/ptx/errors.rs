//! What is refused, and how.

use anywarp_compiler::front::ptx::{self, limits};
use anywarp_compiler::{Error, ErrorKind};

use crate::{HEADER, harness};

fn refusal(items: &str) -> Error {
    match ptx::parse(&format!("{HEADER}{items}")) {
        Ok(_) => panic!("accepted: {items:.300}"),
        Err(error) => error,
    }
}

#[track_caller]
fn assert_refused(items: &str, kind: ErrorKind, mention: &str) {
    let error = refusal(items);
    assert!(
        error.kind == kind && error.message.contains(mention),
        "{items:.300}\ngave {:?}: {error}",
        error.kind
    );
}

#[test]
fn unknown_features_are_refused_by_name() {
    let bodies = [
        ("wgmma.fence.sync.aligned", "`wgmma.fence.sync.aligned`"),
        ("add.mystery.s32 d, a, b", "`.mystery`"),
        ("add.rn.rz.f32 d, a, b", "`.rz`"),
        ("add.sat.u32 d, a, b", "`.sat`"),
        ("add.rz.f16 w, x, y", "`add.rz.f16`"),
        ("cvt.s32.f32 d, a", "`cvt.s32.f32`"),
        ("cp.async.bulk.commit_group", "bulk"),
        ("barrier.cluster.wait", "cluster"),
        ("mov.u64 D, %gridid", "`%gridid`"),
        ("call elsewhere", "`elsewhere`"),
        ("ld.u32 d, [outside]", "`outside`"),
    ];
    for (body, mention) in bodies {
        let items = format!(".extern .func elsewhere(); .extern .global .u32 outside; {}", harness(body));
        assert_refused(&items, ErrorKind::Unsupported, mention);
    }
    assert_refused(".address_size 32", ErrorKind::Unsupported, "address size");
    assert_refused(".func f(.param .b8 rest[]);", ErrorKind::Unsupported, "`rest`");
    assert_refused(".global .texref t;", ErrorKind::Unsupported, "`.texref`");
    assert_refused(".global .u8 a[2] = {0xFF(a), 0xFF00(a)};", ErrorKind::Unsupported, "part of an address");
}

#[test]
fn mistakes_are_explained() {
    let bodies = [
        ("add.s32 d, a", "3 operands"),
        ("add.s32 d, a, %r9", "`%r9`"),
        ("add.s64 D, a, B", "`a` cannot hold"),
        ("selp.b32 d, a, b, c", "`c` cannot hold"),
        ("{ inner: } bra inner", "`inner`"),
        ("twice: twice: ret", "defined twice"),
        ("ld.v4.u32 {a, b}, [A]", "4 elements"),
        (".param .b32 t; st.param.b32 [t+4], a", "outside `t`"),
        (".shared .b32 s; ld.global.b32 d, [s]", "`.shared`"),
        ("st.const.b32 [A], a", "read-only"),
        ("call test, (A)", "not as many"),
        ("mov.u32 d, 1 / 0", "`/`"),
        ("mov.u32 d, 0x", "malformed number"),
        ("mov.u32 d, é", "character"),
        ("/* open", "comment"),
    ];
    for (body, mention) in bodies {
        assert_refused(&harness(body), ErrorKind::Malformed, mention);
    }
    assert_refused(".global .u32 a[1] = {1, 2};", ErrorKind::Malformed, "more initial values");
    assert_refused(".func f() {} .func f() {}", ErrorKind::Malformed, "defined twice");
    assert_refused(
        ".extern .func free(); .func f() { call free; }",
        ErrorKind::Malformed,
        "wrong parameters",
    );
    assert_eq!(ptx::parse("").unwrap_err().kind, ErrorKind::Malformed);
}

#[test]
fn errors_name_the_users_line() {
    let inlined = ".loc 1 10 3 .loc 2 20 1, function_name f, inlined_at 1 10 3 .loc 2 30 1, function_name g, inlined_at 2 20 1";
    let files = r#".file 1 "./d\303\251 j/k.cu" .file 2 "helper.h""#;
    for statement in ["mystery;", "mov.u32 ?;"] {
        assert_eq!(refusal(&format!(".func f() {{ {inlined}\n{statement} }} {files}")).place, "dé j/k.cu:10");
        assert_eq!(refusal(&format!(".func f() {{ /* \n */\r\n{statement} }}")).place, "<ptx>:6");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep = 1_000_000;
    let in_function = |body: String| format!(".func f() {{ {body} }}");
    let inputs = [
        in_function("{".repeat(deep)),
        in_function(format!("mov.u32 d, {}", "[".repeat(deep))),
        in_function(format!("mov.u32 d, {}", "(".repeat(deep))),
        in_function(format!("mov.u32 d, {}", "-~".repeat(deep))),
        in_function(format!("mov.u32 d, {}", "1?1:".repeat(deep))),
        in_function(format!("mov{}", ".u32".repeat(deep))),
        in_function(format!(".local .b8 a[{0}], b[{0}];", limits::MAX_WINDOW_BYTES)),
        in_function(".reg .b32 %r<99999999999>;".to_owned()),
        format!(".global .b8 a{};", "[1]".repeat(deep)),
        format!(".shared .b8 a[{}];", limits::MAX_WINDOW_BYTES + 1),
        format!(".entry k(.param .b8 a[{}], .param .b8 b) {{}}", limits::MAX_PARAM_BYTES),
        ".global .b64 a[0xffffffffffff][0xffffffffffff];".to_owned(),
        ".global .b8 a[2][0x7fffffffff] = {{1}, {2}};".to_owned(),
        ".global .align 0x40000000 .b8 a;".to_owned(),
    ];
    for items in inputs {
        assert_refused(&items, ErrorKind::TooLarge, "");
    }
    let too_long = " ".repeat(limits::MAX_SOURCE_BYTES as usize + 1);
    assert_eq!(ptx::parse(&too_long).unwrap_err().kind, ErrorKind::TooLarge);
}
