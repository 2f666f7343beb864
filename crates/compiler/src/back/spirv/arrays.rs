//! The variables behind shared, local and constant arrays.

use anywarp_ir::{ConvertOp, GlobalId, Space, Type, Value};
use spirv::{Capability, Decoration, Op, StorageClass};

use super::emitter::Emitter;
use super::shapes::{Shape, Storage};
use super::writer::Id;
use crate::shader::Origin;

const EXPLICIT_LAYOUT: &str = "SPV_KHR_workgroup_memory_explicit_layout";

/// A variable through which an array is used.
#[derive(Clone, Copy)]
pub struct View {
    variable: Id,
    pub class: StorageClass,
    pub element: Shape,
    /// Whether the elements are within a struct.
    in_block: bool,
}

impl Emitter<'_> {
    /// The view for accesses of this shape. Its elements have the same widths, but may differ in type.
    pub fn view(&mut self, array: GlobalId, shape: Shape) -> View {
        let (element, offset) = match self.layout[&array].storage {
            Storage::Typed(element) => (element, None),
            Storage::Overlaid(offset) => (shape, Some(offset)),
        };
        if let Some(&view) = self.views.get(&(array, element)) {
            return view;
        }
        let global = &self.shader.module.globals[array.index()];
        let class =
            if global.space == Space::Shared { StorageClass::Workgroup } else { StorageClass::Private };
        let view = View { variable: self.w.id(), class, element, in_block: offset.is_some() };
        self.w.name(view.variable, &global.name);

        let bytes = self.layout[&array].bytes;
        let length = if view.in_block { bytes / element.bytes() } else { bytes.div_ceil(element.bytes()) };
        let length = length.max(1);
        let operands = [self.w.vector(element.ty, element.count), self.w.word(length)];
        if let Some(offset) = offset {
            self.w.require_extension(EXPLICIT_LAYOUT, Capability::WorkgroupMemoryExplicitLayoutKHR);
            match element.ty.bytes() {
                1 => self.w.require(Capability::WorkgroupMemoryExplicitLayout8BitAccessKHR),
                2 => self.w.require(Capability::WorkgroupMemoryExplicitLayout16BitAccessKHR),
                _ => {}
            }
            let elements = self.w.new_type(Op::TypeArray, &operands);
            self.w.decorate(elements, Decoration::ArrayStride, &[element.bytes()]);
            let block = self.w.block(&[(elements, offset)]);
            self.w.variable(view.variable, class, block, None);
            self.w.decorate(view.variable, Decoration::Aliased, &[]);
        } else {
            let ty = self.w.declare_type(Op::TypeArray, &operands);
            let contents = (self.shader.origin(array) == Origin::Table).then(|| {
                self.w.decorate(view.variable, Decoration::NonWritable, &[]);
                self.table(ty, element, length, &global.init)
            });
            self.w.variable(view.variable, class, ty, contents);
        }
        self.views.insert((array, element), view);
        view
    }

    fn table(&mut self, ty: Id, element: Shape, length: u32, init: &[u8]) -> Id {
        let mut bytes = init.iter().copied().chain(std::iter::repeat(0));
        let mut scalars = Vec::new();
        for _ in 0..length * element.count {
            let mut bits = [0; 8];
            bits.iter_mut()
                .take(element.ty.bytes() as usize)
                .zip(&mut bytes)
                .for_each(|(to, from)| *to = from);
            scalars.push(self.w.constant(element.ty, u64::from_le_bytes(bits)));
        }
        if element.count > 1 {
            let vector = self.w.vector(element.ty, element.count);
            let each = scalars.chunks(element.count as usize);
            scalars = each.map(|parts| self.w.declare_value(Op::ConstantComposite, vector, parts)).collect();
        }
        self.w.declare_value(Op::ConstantComposite, ty, &scalars)
    }

    /// A pointer to the element at `offset` bytes.
    pub fn element_pointer(&mut self, view: View, offset: Value) -> Id {
        let mut chain = vec![view.variable];
        if view.in_block {
            chain.push(self.w.word(0));
        }
        chain.push(self.index(offset, view.element.bytes()));
        let element = self.w.vector(view.element.ty, view.element.count);
        let pointer = self.w.pointer(view.class, element);
        self.emit(Op::AccessChain, pointer, &chain)
    }

    /// A constant part stays outside the division, where a driver can fold it into the instruction. NVIDIA's
    /// moves it back in, unless several accesses share the division.
    fn index(&mut self, offset: Value, element_bytes: u32) -> Id {
        let size = i64::from(element_bytes);
        if let Some(&bits) = self.body.constants.get(&offset) {
            return self.w.word(bits as u32 / element_bytes);
        }
        let sum = self.body.sums.get(&offset).copied();
        let (rest, constant) = sum.filter(|(_, constant)| constant % size == 0).unwrap_or((offset, 0));
        let key = (self.body.block, rest, element_bytes);
        let index = self.body.indices.get(&key).copied().unwrap_or_else(|| {
            let bytes =
                self.convert(ConvertOp::Truncate, self.function.type_of(rest), Type::I32, self.id(rest));
            let shift = self.w.word(element_bytes.ilog2());
            self.op(Op::ShiftRightArithmetic, Type::I32, &[bytes, shift])
        });
        self.body.indices.insert(key, index);
        if constant == 0 {
            return index;
        }
        let constant = self.w.word((constant / size) as u32);
        self.op(Op::IAdd, Type::I32, &[index, constant])
    }
}
