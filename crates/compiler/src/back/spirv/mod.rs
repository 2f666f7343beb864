//! Writes a lowered shader as SPIR-V 1.5, for Vulkan 1.2 with its memory model.
//!
//! Where SPIR-V differs from the IR:
//!
//! - Some operands leave a result undefined, so `guards` replaces them first.
//! - Shared and local memory is typed, and has no casts. `shapes` chooses each array's elements.
//! - There are no descriptors. Device memory is reached by address, and `inputs` are push constants.

mod arithmetic;
mod arrays;
mod barriers;
mod control;
mod emitter;
mod features;
mod guards;
mod halves;
mod inputs;
mod memory;
mod shapes;
mod threads;
mod tiles;
mod writer;

use serde::{Deserialize, Serialize};

pub use features::Features;
pub use inputs::{Input, Inputs};

use crate::Result;
use crate::shader::{Shader, Target};

/// A module, whose entry point is `main`.
#[derive(Clone, Debug, PartialEq)]
pub struct Code {
    pub words: Vec<u32>,
    pub pipeline: PipelineNeeds,
}

/// What the host must know to make a pipeline of a module, and to launch it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PipelineNeeds {
    pub inputs: Inputs,
    /// The pipeline must require subgroups of 32.
    pub warps: bool,
    /// It must also require them to be full.
    pub full_warps: bool,
}

impl Code {
    /// The contents of a `.spv` file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}

/// Unless the shader fixes its block's size, specialization constants 0, 1 and 2 give it.
pub fn emit(shader: &Shader, target: &Target) -> Result<Code> {
    let mut shader = shader.clone();
    let layout = shapes::choose(&mut shader, target)?;
    for id in shader.functions() {
        guards::add(&mut shader.module.functions[id.index()], &target.spirv);
    }
    emitter::Emitter::new(&shader, target, layout).module()
}
