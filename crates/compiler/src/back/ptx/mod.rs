//! The PTX back end, for NVIDIA's driver.
//!
//! Where PTX differs from the IR: it has no arithmetic on bytes and little on bfloat16, it clamps
//! shift counts, its constant space has addresses of its own, and a call returns one value. The
//! driver optimises, so the text is a plain translation.

mod arithmetic;
mod body;
mod hopper;
mod inline_calls;
mod inst;
mod legalize;
mod link;
mod symbols;

use std::collections::BTreeSet;

use anywarp_ir::{Factor, Function, FunctionId, GlobalId, Module, Op, Space, Tile, TileShape};

pub use self::link::link;
use self::symbols::Names;
use crate::passes::expand::expand;
use crate::{Error, ErrorKind, Result};

const PREAMBLE: &str = ".version 7.8\n.target sm_80\n.address_size 64\n";

/// The fastest for each factor.
pub const TILES: [Tile; 4] = [
    Tile { shape: TileShape::M16N8K16, factor: Factor::F16 },
    Tile { shape: TileShape::M16N8K16, factor: Factor::BF16 },
    Tile { shape: TileShape::M16N8K32, factor: Factor::S8 },
    Tile { shape: TileShape::M16N8K32, factor: Factor::U8 },
];

/// Translates a module into PTX for compute capability 8.0 and later, or for 9.0 alone if it has Hopper's own
/// instructions. `FastExp2` and `FastLog2` flush subnormals.
pub fn emit(module: &Module) -> Result<String> {
    anywarp_ir::verify(module)
        .map_err(|error| Error::new(ErrorKind::Malformed, error.symbol, error.message))?;
    let mut module = module.clone();
    expand(&mut module, legalize::needs_no_expansion);
    module.functions.iter_mut().for_each(legalize::legalize);
    let preamble =
        if module.functions.iter().any(Function::is_for_hopper) { hopper::PREAMBLE } else { PREAMBLE };
    Ok(format!("{preamble}\n{}", Emitter::new(&module, true)?.items()?))
}

fn unsupported(symbol: &str, message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, symbol, message)
}

/// Writes a module whose every instruction PTX has.
struct Emitter<'a> {
    module: &'a Module,
    names: Names,
    /// Whether `FastExp2` and `FastLog2` may flush subnormals: one instruction instead of four.
    flush_approximations: bool,
}

impl<'a> Emitter<'a> {
    fn new(module: &'a Module, flush_approximations: bool) -> Result<Self> {
        Ok(Emitter { module, names: Names::new(module)?, flush_approximations })
    }

    fn items(&self) -> Result<String> {
        let mut text = self.service_declarations();
        let mut definitions = String::new();
        for (id, function) in (0..).map(FunctionId).zip(&self.module.functions) {
            let header = symbols::header(function, self.names.function(id))?;
            if function.kernel.is_none() {
                text += &format!("{header};\n");
            }
            definitions +=
                &format!("\n{header}\n{{\n{}}}\n", body::emit(function, self, body::Passing::Params)?);
        }
        Ok(text + &self.variables()? + &definitions)
    }

    fn service_declarations(&self) -> String {
        let mut services = BTreeSet::new();
        for function in &self.module.functions {
            function.body.for_each_inst(&mut |inst| {
                if let Op::Service(service) = inst.op {
                    services.insert(service);
                }
            });
        }
        let functions = services.into_iter().map(inst::service_function);
        functions
            .map(|(name, params, results)| {
                format!(".extern .func {};\n", symbols::signature(name, params, results))
            })
            .collect()
    }

    fn variables(&self) -> Result<String> {
        let (mut declarations, mut definitions) = (String::new(), String::new());
        for (id, global) in (0..).map(GlobalId).zip(&self.module.globals) {
            let variable = symbols::variable(global, self.names.global(id));
            if global.space == Space::Shared {
                definitions += &format!("{variable};\n");
            } else {
                // An initial value may point to a variable that comes later.
                declarations += &format!(".extern {variable};\n");
                definitions += &format!(
                    ".visible {variable}{};\n",
                    symbols::initial_value(global, self.module, &self.names)?
                );
            }
        }
        Ok(declarations + &definitions)
    }
}
