//! What a module offers to the host and needs from a linker.

use anywarp_ir::{Kernel, KernelParam, Space};
use rustc_hash::FxHashSet;

use super::syntax::{self, Storage};

/// Everything is in the order of the text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interface {
    pub kernels: Vec<(String, Kernel)>,
    /// The variables that the module defines in global and constant memory.
    pub variables: Vec<Variable>,
    /// The functions that are declared but not defined.
    pub extern_functions: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub space: Space,
    pub size: u64,
    pub align: u32,
    pub is_managed: bool,
}

pub(super) fn describe(module: &syntax::Module) -> Interface {
    let (defined, declared): (Vec<_>, Vec<_>) = module.functions.iter().partition(|it| it.body.is_some());
    let aliases = module.aliases.iter().map(|alias| alias.name);
    let mut seen: FxHashSet<&str> = defined.iter().map(|it| it.name).chain(aliases).collect();
    let variables = module.variables.iter().filter_map(|it| match it.storage {
        Storage::Memory(space @ (Space::Global | Space::Const)) if !it.is_extern => {
            let name = it.name.to_owned();
            Some(Variable { name, space, size: it.size, align: it.align, is_managed: it.is_managed })
        }
        _ => None,
    });
    Interface {
        kernels: defined.iter().filter_map(|it| Some((it.name.to_owned(), kernel(it)?))).collect(),
        variables: variables.collect(),
        extern_functions: declared
            .iter()
            .filter(|it| seen.insert(it.name))
            .map(|it| it.name.to_owned())
            .collect(),
    }
}

/// Lays out the parameters of `function`, if it is a kernel.
pub(super) fn kernel(function: &syntax::Function) -> Option<Kernel> {
    let mut end = 0u32;
    let params = function.signature.params.iter().map(|param| {
        let (offset, size) = (end.next_multiple_of(param.align), param.size as u32);
        end = offset + size;
        KernelParam::new(param.name, offset, size)
    });
    function.is_kernel.then(|| Kernel { params: params.collect(), max_threads: function.max_threads })
}
