//! The PTX back end: its text must assemble, and mean the same when the front end reads it back.

mod operations;

use std::fmt::Write;
use std::io::ErrorKind::NotFound;
use std::process::Command;

use anywarp_compiler::back::ptx::{emit, link};
use anywarp_compiler::front::ptx::{interface, parse};
use anywarp_compiler::passes::expand::expand;
use anywarp_ir::interpret::Interpreter;
use anywarp_ir::{Builder, Factor, Function, FunctionId, MathFn, Module, Op, Role, Tile, Type};

const PREAMBLE: &str = ".version 7.8\n.target sm_80\n.address_size 64\n";

fn assert_assembles(name: &str, ptx: &str) {
    let path = format!("{}/{name}.ptx", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&path, ptx).unwrap();
    match Command::new("ptxas").args(["-arch=sm_80", "-O0", &path, "-o", &format!("{path}.cubin")]).output() {
        Err(error) if error.kind() == NotFound => {
            eprintln!("not assembling {name}: ptxas is not on the PATH")
        }
        result => {
            let output = result.unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        }
    }
}

#[test]
fn every_operation_keeps_its_meaning() {
    const ROWS: usize = 48;
    let (module, cases) = operations::kernels();
    let ptx = emit(&module).unwrap();
    assert_assembles("operations", &ptx);
    let expected = operations::interpret(module, &cases, ROWS);
    let found = operations::interpret(parse(&ptx).unwrap(), &cases, ROWS);
    for ((case, found), expected) in cases.iter().zip(found).zip(expected) {
        let differing = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert!(differing.is_none(), "{case:?}: {differing:x?}");
    }
}

#[test]
fn control_flow_calls_and_variables() {
    let mut module: Module = include_str!("features.ir").parse().unwrap();
    assert_assembles("features", &emit(&module).unwrap());

    module.functions.retain(|function| function.name != "cooperation");
    let ptx = emit(&module).unwrap();
    let kernel = &interface(&ptx).unwrap().kernels[0].1;
    assert_eq!(kernel.params.iter().map(|it| (it.offset, it.size)).collect::<Vec<_>>(), [(0, 4), (16, 8)]);
    assert_eq!(kernel.max_threads, Some(64));

    let module = parse(&ptx).unwrap();
    let mut interpreter = Interpreter::new(&module);
    let out = interpreter.allocate(&[0; 32]);
    interpreter.run_kernel(FunctionId(0), [6, 0, out].map(u64::to_le_bytes).as_flattened()).unwrap();
    let expected = [14, 720, 9, 2, 5, 1, 13, 6].map(u32::to_le_bytes);
    assert_eq!(interpreter.bytes(out, 32).unwrap(), expected.as_flattened());
}

#[test]
fn halves_of_words_are_joined_in_one_instruction() {
    fn pieces(word: anywarp_ir::Expr<'_>) -> [anywarp_ir::Expr<'_>; 8] {
        let (low, high, narrow) = (word & 0xffff, word & -0x10000, word.cast(Type::I16).cast_u(Type::I32));
        [
            low,
            high,
            word << 16,
            word >> 16,
            (word >> 16) << 16,
            high >> 16,
            (word << 16) & 0xffff,
            narrow << 16,
        ]
    }
    let b = Builder::new(Function::new("join"));
    let [first, second] = [(); 2].map(|_| pieces(b.param(Type::I32)));
    let words: Vec<_> = first.iter().flat_map(|&one| second.map(|other| (one | other).value())).collect();
    let module = Module { functions: vec![b.finish(&words)], ..Module::default() };
    let ptx = emit(&module).unwrap();
    assert!(ptx.contains("prmt.b32"));
    let [expected, found] = [module, parse(&ptx).unwrap()]
        .map(|module| Interpreter::new(&module).call(FunctionId(0), &[0x8123_9456, 0xa789_bcde]).unwrap());
    assert_eq!(found, expected);
}

#[test]
fn tiles_become_mma_or_are_refused() {
    for tile in Tile::all() {
        let b = Builder::new(Function::new("multiply"));
        let types = Role::ALL.map(|role| tile.value_types(role));
        let args: Vec<_> = types.concat().into_iter().chain([Type::I32]).map(|ty| b.param(ty)).collect();
        let sum = b.inst(Op::TileMultiply(tile), &args, &types[2])[0].value();
        let ptx = emit(&Module { functions: vec![b.finish(&[sum])], ..Module::default() });
        let [m, n, _] = tile.size();
        if m == 16 && tile.factor != Factor::F32 {
            let ptx = ptx.unwrap();
            assert_eq!(ptx.matches("mma.sync").count(), n / 8);
            assert_assembles("tiles", &ptx);
        } else {
            assert!(ptx.unwrap_err().to_string().contains("cannot multiply"));
        }
    }
}

#[test]
fn what_ptx_cannot_express_is_refused() {
    for (text, cause) in [
        ("kernel @\"a b\"() { return }", "not valid in PTX"),
        ("kernel @k(a: 0 1, b: 3 1) { return }", "parameter `b`"),
        ("func @f(%at: i64) { %x: i32 = load.param %at; return }", "only a kernel"),
        ("func @f() -> i32 { return }", "return gives ()"),
    ] {
        let message = emit(&text.parse().unwrap()).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn link_defines_every_math_function() {
    let mut ptx =
        format!("{PREAMBLE}.extern .func free(.param .b64 p);\n.extern .func __anywarp_other_f32();\n");
    for function in MathFn::ALL.iter().filter(|it| !it.name().starts_with("fast_")) {
        for bits in [32, 64] {
            let params: Vec<_> =
                (0..function.arity()).map(|index| format!(".param .b{bits} p{index}")).collect();
            let name = format!("__anywarp_{function}_f{bits}");
            writeln!(ptx, ".extern .func  (.param .b{bits} r) {name}\n(\n{}\n)\n;", params.join(",\n"))
                .unwrap();
        }
    }
    let linked = link(&ptx).unwrap();
    assert_eq!(interface(&linked).unwrap().extern_functions, ["free", "__anywarp_other_f32"]);
    assert_assembles("math", &linked);

    let module = parse(&linked).unwrap();
    let hypot = module.functions.iter().position(|it| it.name == "__anywarp_hypot_f64").unwrap();
    let result = Interpreter::new(&module).call(FunctionId(hypot as u32), &[3.0, 4.0].map(f64::to_bits));
    assert_eq!(result, Ok(vec![5f64.to_bits()]));
}

#[test]
fn link_drops_line_tables_and_keeps_lines() {
    let body = ".entry k() {\n\t.loc 1 2 3 // a.cu:2\nret;\n}\n.file 1 \"a.cu\"\n.section .debug_loc\n{\n}\n";
    let linked = link(&format!("{PREAMBLE}{body}")).unwrap();
    assert_eq!(linked, format!("{PREAMBLE}.entry k() {{\n\nret;\n}}\n\n\n\n\n"));

    let for_debugging = PREAMBLE.replace("sm_80", "sm_80, debug") + body;
    let with_code_after_loc = PREAMBLE.to_owned() + &body.replace("ret;", ".loc 1 3 1 ret;");
    for ptx in [for_debugging, with_code_after_loc] {
        assert_eq!(link(&ptx).unwrap().trim_end(), ptx.trim_end());
    }
}

#[test]
fn link_inlines_the_calls_that_compilers_write() {
    let ptx = PREAMBLE.to_owned()
        + ".extern .func (.param .b64 r) __anywarp_hypot_f64(.param .b64 a, .param .b64 b);
        .func (.param .b64 out) f(.param .b64 in) {
            .reg .b64 %d<3>;
            ld.param.b64 %d0, [in];
            { // callseq 0, 0
            .param .b64 param0;
            st.param.f64 [param0+0], %d0;
            .param .b64 param1;
            st.param.f64 [param1+0], 0d4010000000000000;
            .param .b64 retval0;
            call.uni (retval0),
            __anywarp_hypot_f64, (param0, param1);
        $L__tmp0:
            ld.param.f64 %d1, [retval0+0];
            } // callseq 0
            { .param .b64 a; .param .b64 r; st.param.b64 [a], %d1;
            call (r), __anywarp_hypot_f64, (a, a); ld.param.b64 %d2, [r]; add.f64 %d2, %d2, %d2; }
            st.param.b64 [out], %d1;
            ret; // last
        }";
    let linked = link(&ptx).unwrap();
    assert_assembles("inlined", &linked);
    assert!(!linked.contains("call.uni") && linked.contains("call (r)"), "{linked}");
    let [before, after] = [&ptx, &linked].map(|text| text.lines().position(|line| line.contains("// last")));
    assert_eq!(before, after);

    let mut module = parse(&linked).unwrap();
    expand(&mut module, |_, _| false);
    assert_eq!(Interpreter::new(&module).call(FunctionId(0), &[3f64.to_bits()]), Ok(vec![5f64.to_bits()]));
}
