//! Turns function pointers into numbers, and indirect calls into a search for the callee.

use std::collections::BTreeMap;

use anywarp_ir::{Builder, Expr, FunctionId, Module, Op, Symbol, TrapCause, Type, Var};
use rustc_hash::FxHashMap;

use super::rewrite::rewrite;

/// A function's number and its index.
type Candidate = (i64, FunctionId);

pub fn resolve_function_pointers(module: &mut Module) {
    let numbers = number_functions(module);
    let number_of: FxHashMap<FunctionId, i64> = numbers.iter().map(|(&number, &id)| (id, number)).collect();
    let mut by_signature: FxHashMap<(Vec<Type>, Vec<Type>), Vec<Candidate>> = FxHashMap::default();
    for (&number, &id) in &numbers {
        let function = &module.functions[id.index()];
        if function.kernel.is_none() {
            let params = function.params.iter().map(|&param| function.type_of(param)).collect();
            by_signature.entry((params, function.results.clone())).or_default().push((number, id));
        }
    }

    for global in &mut module.globals {
        global.relocations.retain(|relocation| {
            let Symbol::Function(id) = relocation.target else { return true };
            let at = relocation.offset as usize;
            global.init.resize(global.init.len().max(at + 8), 0);
            global.init[at..at + 8]
                .copy_from_slice(&number_of[&id].wrapping_add(relocation.addend).to_le_bytes());
            false
        });
    }
    for function in &mut module.functions {
        rewrite(function, |b, inst, args| match inst.op {
            Op::FunctionAddress(id) => Some(vec![b.int(Type::I64, number_of[&id])]),
            Op::CallIndirect => {
                let types: Vec<Type> = inst.results.iter().map(|&result| b.expr(result).ty()).collect();
                let results: Vec<Var> = types.iter().map(|&ty| b.var(b.bits(ty, 0))).collect();
                let signature = (args[1..].iter().map(|arg| arg.ty()).collect(), types);
                let candidates = by_signature.get(&signature).map_or(&[][..], Vec::as_slice);
                search(b, args[0], candidates, &|callee| {
                    let values = b.inst(Op::Call(callee), &args[1..], &signature.1);
                    results.iter().zip(values).for_each(|(&var, value)| b.set(var, value));
                });
                Some(results.into_iter().map(|var| b.get(var)).collect())
            }
            _ => None,
        });
    }
}

/// Numbers come from names, so that modules which both define a function agree on its pointer.
/// They are even, since an odd C++ member pointer means a virtual function.
fn number_functions(module: &Module) -> BTreeMap<i64, FunctionId> {
    let mut taken = Vec::new();
    for relocation in module.globals.iter().flat_map(|global| &global.relocations) {
        if let Symbol::Function(id) = relocation.target {
            taken.push(id);
        }
    }
    for function in &module.functions {
        function.body.for_each_inst(&mut |inst| {
            if let Op::FunctionAddress(id) = inst.op {
                taken.push(id);
            }
        });
    }
    taken.sort_unstable();
    taken.dedup();
    let mut numbers = BTreeMap::new();
    for id in taken {
        let fnv = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        let hash = module.functions[id.index()].name.bytes().fold(0x811c_9dc5, fnv);
        let mut number = (i64::from(hash) + 1) << 4;
        while numbers.contains_key(&number) {
            number += 16;
        }
        numbers.insert(number, id);
    }
    numbers
}

fn search(b: &Builder, pointer: Expr, candidates: &[Candidate], call: &dyn Fn(FunctionId)) {
    let trap = || b.effect(Op::Trap(TrapCause::BadFunctionPointer), &[]);
    match *candidates {
        [] => trap(),
        [(number, callee)] => b.if_else(pointer.eq(number), || call(callee), trap),
        _ => {
            let (low, high) = candidates.split_at(candidates.len() / 2);
            b.if_else(
                pointer.lt(high[0].0),
                || search(b, pointer, low, call),
                || search(b, pointer, high, call),
            );
        }
    }
}
