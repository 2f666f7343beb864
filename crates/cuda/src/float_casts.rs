//! Gives casts from floats to integers the results that they have under nvcc.
//!
//! LLVM makes garbage of a constant that is out of range, as in `int best = INFINITY`, where nvcc saturates.
//! nvcc also reaches narrow types through 32 bits, so `(unsigned char)` turns -5.f into 0 and 300.f into 44.
//! Clang is asked for saturating casts, which mark each place, and those are replaced before it optimises.

pub const FLAGS: [&str; 5] =
    ["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-fno-strict-float-cast-overflow"];

const FLOATS: [(&str, &str); 2] = [("f32", "float"), ("f64", "double")];

pub fn mend(mut llvm_ir: String) -> String {
    let mut definitions = String::new();
    let mut declarations = std::collections::BTreeSet::new();
    for (cast, bits, (suffix, float)) in casts() {
        let mark = format!("@llvm.{cast}.sat.i{bits}.{suffix}(");
        if !llvm_ir.contains(&mark) {
            continue;
        }
        let (name, wide) = (format!("@anywarp.{cast}.i{bits}.{suffix}("), bits.max(32));
        let lines = llvm_ir.split_inclusive('\n');
        let calls = lines.filter(|line| !(line.starts_with("declare ") && line.contains(&mark)));
        llvm_ir = calls.collect::<String>().replace(&mark, &name);
        let saturate = format!("i{wide} @llvm.{cast}.sat.i{wide}.{suffix}({float}");
        let is_constant = format!("i1 @llvm.is.constant.{suffix}({float}");
        let narrow = if bits < wide { "trunc" } else { "bitcast" };
        // The plain cast is one instruction, which saturates on the device.
        definitions += &format!(
            "define internal i{bits} {name}{float} %x) alwaysinline nounwind {{
  %known = call {is_constant} %x)
  %folded = call {saturate} %x)
  %plain = {cast} {float} %x to i{wide}
  %wide = select i1 %known, i{wide} %folded, i{wide} %plain
  %result = {narrow} i{wide} %wide to i{bits}
  ret i{bits} %result
}}
"
        );
        declarations.extend([saturate, is_constant]);
    }
    for callee in declarations {
        if !llvm_ir.contains(&format!("declare {callee}")) {
            definitions += &format!("declare {callee})\n");
        }
    }
    llvm_ir + &definitions
}

fn casts() -> impl Iterator<Item = (&'static str, u32, (&'static str, &'static str))> {
    let widths =
        |cast| [8, 16, 32, 64, 128].into_iter().flat_map(move |bits| FLOATS.map(|it| (cast, bits, it)));
    ["fptosi", "fptoui"].into_iter().flat_map(widths)
}
