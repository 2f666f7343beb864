//! Instructions other than arithmetic: memory, warps, built-in values and services.

use anywarp_ir::{Access, AtomicOp, Builtin, Factor, FenceScope, Inst, Op, Service, Space, Tile, Type};

use super::arithmetic::{binary_name, type_name};
use super::body::{Body, Register, put};
use super::unsupported;
use crate::Result;
use crate::back::pairs::Half;

/// The driver's function for a service, with its parameters and results.
pub fn service_function(service: Service) -> (&'static str, &'static [Type], &'static [Type]) {
    use Type::{I32, I64};
    match service {
        Service::Printf => ("vprintf", &[I64, I64], &[I32]),
        Service::AssertFail => ("__assertfail", &[I64, I64, I32, I64, I64], &[]),
        Service::Malloc => ("malloc", &[I64], &[I64]),
        Service::Free => ("free", &[I64], &[]),
        Service::Observe => unreachable!("only code for the CPU is observed"),
    }
}

fn special_register(builtin: Builtin) -> &'static str {
    match builtin {
        Builtin::ThreadX => "tid.x",
        Builtin::ThreadY => "tid.y",
        Builtin::ThreadZ => "tid.z",
        Builtin::BlockX => "ctaid.x",
        Builtin::BlockY => "ctaid.y",
        Builtin::BlockZ => "ctaid.z",
        Builtin::BlockDimX => "ntid.x",
        Builtin::BlockDimY => "ntid.y",
        Builtin::BlockDimZ => "ntid.z",
        Builtin::GridDimX => "nctaid.x",
        Builtin::GridDimY => "nctaid.y",
        Builtin::GridDimZ => "nctaid.z",
        Builtin::Lane => "laneid",
        Builtin::DynamicSharedBytes => "dynamic_smem_size",
        Builtin::Processor => "smid",
        Builtin::ProcessorCount => "nsmid",
        Builtin::Clock => "clock64",
        Builtin::Nanoseconds => "globaltimer",
        Builtin::WorkspaceHigh => "envreg1",
        Builtin::WorkspaceLow | Builtin::Cooperative => "envreg2",
    }
}

fn qualifiers(Access { space, volatile }: Access) -> &'static str {
    match (space, volatile) {
        (Space::Generic, false) => "",
        (Space::Generic, true) => ".volatile",
        (Space::Global | Space::Const, false) => ".global",
        (Space::Global | Space::Const, true) => ".volatile.global",
        (Space::Shared, false) => ".shared",
        (Space::Shared, true) => ".volatile.shared",
        (Space::Local, _) => ".local",
        (Space::Param, _) => ".param",
    }
}

fn atomic_name(op: AtomicOp, ty: Type) -> String {
    let (name, kind) = match op {
        AtomicOp::FAdd if ty == Type::F16 => ("add.noftz", 'f'),
        AtomicOp::FAdd => ("add", 'f'),
        AtomicOp::Add => ("add", 'u'),
        AtomicOp::MinS => ("min", 's'),
        AtomicOp::MinU => ("min", 'u'),
        AtomicOp::MaxS => ("max", 's'),
        AtomicOp::MaxU => ("max", 'u'),
        AtomicOp::And => ("and", 'b'),
        AtomicOp::Or => ("or", 'b'),
        AtomicOp::Xor => ("xor", 'b'),
        AtomicOp::Exchange => ("exch", 'b'),
        AtomicOp::CompareExchange => ("cas", 'b'),
        AtomicOp::Increment => ("inc", 'u'),
        AtomicOp::Decrement => ("dec", 'u'),
    };
    format!("{name}.{kind}{}", ty.bits())
}

pub fn list(registers: &[Register]) -> String {
    registers.iter().map(Register::to_string).collect::<Vec<_>>().join(", ")
}

impl Body<'_> {
    pub fn inst(&mut self, inst: &Inst) -> Result<()> {
        let (args, results) = (self.registers(&inst.args), self.registers(&inst.results));
        if let Op::Const(bits) = inst.op {
            self.constants.insert(inst.results[0], bits);
        }
        let halves = self.pairs.joined(self.function, &self.constants, inst);
        if let Some([Half::Of(low, from_low), Half::Of(high, from_high)]) = halves {
            let (words, bytes) =
                (self.registers(&[low, high]), 0x5410 + 0x22 * from_low + 0x2200 * from_high);
            put!(self, "prmt.b32 {}, {}, {bytes:#x}", results[0], list(&words));
            return Ok(());
        }
        if let Some([Half::Whole(low), Half::Whole(high)]) = halves {
            let halves = self.registers(&[low, high]);
            put!(self, "mov.b32 {}, {{{}}}", results[0], list(&halves));
            return Ok(());
        }
        match (inst.op, &args[..], &results[..]) {
            (op, _, &[d]) if op.is_arithmetic() => self.arithmetic(op, d, &args),
            (Op::Get(var), _, &[d]) => self.copy(d, self.vars[var.index()]),
            (Op::Set(var), &[a], _) => self.copy(self.vars[var.index()], a),
            (Op::GridBarrier | Op::Builtin(Builtin::Cooperative), ..) => {
                return Err(unsupported(&self.function.name, "a grid-wide barrier must come from PTX"));
            }
            (Op::Builtin(builtin), _, [d]) => {
                put!(self, "mov.u{} {d}, %{}", d.ty.bits(), special_register(builtin))
            }

            (Op::GlobalAddress(id), _, [d]) => put!(self, "mov.u64 {d}, {}", self.module.names.global(id)),
            (Op::FunctionAddress(id), _, [d]) => {
                put!(self, "mov.u64 {d}, {}", self.module.names.function(id))
            }
            (Op::FrameAddress, _, [d]) if self.function.frame_size == 0 => put!(self, "mov.u64 {d}, 0"),
            (Op::FrameAddress, _, [d]) => put!(self, "mov.u64 {d}, $frame"),
            (Op::ToGeneric(space), &[a], [d]) => {
                let address = self.absolute(space, a)?;
                put!(self, "and.b64 {d}, {address}, 0xffffffff");
                put!(self, "cvta.{space}.u64 {d}, {d}");
            }
            (Op::FromGeneric(space), [a], [d]) => {
                put!(self, "cvta.to.{space}.u64 {d}, {a}");
                if space == Space::Param {
                    let base = self.param_base()?;
                    put!(self, "sub.s64 {d}, {d}, {base}");
                }
            }
            (Op::InSpace(space), [a], [d]) => put!(self, "isspacep.{space} {d}, {a}"),
            (Op::Load(access), &[address], _) => self.load(inst, access, address, &results)?,
            (Op::Store(Access { space: Space::Param, .. }), ..) => {
                return Err(unsupported(&self.function.name, "a kernel's parameters cannot be written"));
            }
            (Op::Store(access), [address, elements @ ..], _) => {
                for (offset, shape, vector) in vectors(elements) {
                    put!(self, "st{}{shape} [{address}+{offset}], {vector}", qualifiers(access));
                }
            }
            (Op::Atomic(op, space), [address, operands @ ..], [d]) => {
                let (space, name) = (qualifiers(space.into()), atomic_name(op, d.ty));
                put!(self, "atom{space}.{name} {d}, [{address}], {}", list(operands));
            }
            (Op::Fence(FenceScope::Block), ..) => self.line("membar.cta"),
            (Op::Fence(FenceScope::Device), ..) => self.line("membar.gl"),
            (Op::Fence(FenceScope::System), ..) => self.line("membar.sys"),

            (Op::Barrier, ..) => self.line("bar.sync 0"),
            (Op::BarrierCount, [a], [d]) => put!(self, "bar.red.popc.u32 {d}, 0, {a}"),
            (Op::WarpSync, [members], _) => put!(self, "bar.warp.sync {members}"),
            (Op::ActiveMask, _, [d]) => put!(self, "activemask.b32 {d}"),
            (Op::Ballot, _, [d]) => put!(self, "vote.sync.ballot.b32 {d}, {}", list(&args)),
            (Op::Shuffle, [a, lane, members], [d]) => {
                put!(self, "shfl.sync.idx.b32 {d}, {a}, {lane}, 31, {members}")
            }
            (Op::MatchAny, [a, members], [d]) => {
                put!(self, "match.any.sync.{} {d}, {a}, {members}", a.storage())
            }
            (Op::WarpReduce(op), _, [d]) => {
                let (name, kind) = binary_name(op);
                put!(self, "redux.sync.{name}.{} {d}, {}", type_name(kind, d.ty), list(&args));
            }
            (Op::TileMultiply(tile), ..) => self.multiply_tiles(tile, &args, &results)?,
            (Op::Hopper(op), ..) => self.hopper(op, inst, &args, &results)?,

            (Op::Call(id), ..) => self.call(inst, self.module.names.function(id), &args, &results),
            (Op::CallIndirect, [callee, args @ ..], _) => {
                self.call(inst, &callee.to_string(), args, &results)
            }
            (Op::Service(service), ..) => self.service(inst, service, args, &results),
            (Op::Trap(_), ..) => self.line("trap"),
            (Op::EndThread, ..) => self.line("exit"),
            (op, ..) => unreachable!("{op:?} was not verified"),
        }
        Ok(())
    }

    /// `mma` has 8 columns, so a wider tile takes one for each half.
    fn multiply_tiles(&mut self, tile: Tile, args: &[Register], results: &[Register]) -> Result<()> {
        let ([m, n, k], [a, b, c], factor) = (tile.size(), tile.split(args), tile.factor);
        // For f32 there is only tf32, which drops bits.
        if m != 16 || factor == Factor::F32 {
            return Err(unsupported(
                &self.function.name,
                format!("PTX cannot multiply {factor} tiles of {}", tile.shape),
            ));
        }
        let sum = if results[0].ty == Type::F32 { "f32" } else { "s32" };
        for ((d, b), c) in results.chunks(4).zip(b.chunks(b.len() * 8 / n)).zip(c.chunks(4)) {
            let operands = [d, a, b, c].map(|registers| format!("{{{}}}", list(registers))).join(", ");
            put!(self, "mma.sync.aligned.m16n8k{k}.row.col.{sum}.{factor}.{factor}.{sum} {operands}");
        }
        Ok(())
    }

    fn service(&mut self, inst: &Inst, service: Service, mut args: Vec<Register>, results: &[Register]) {
        if service == Service::AssertFail {
            let char_size = self.fresh(Type::I64);
            put!(self, "mov.u64 {char_size}, 1");
            args.push(char_size);
        }
        self.call(inst, service_function(service).0, &args, results);
    }

    fn param_base(&mut self) -> Result<Register> {
        if self.function.kernel.as_ref().is_none_or(|kernel| kernel.params.is_empty()) {
            return Err(unsupported(&self.function.name, "only a kernel with parameters can read them"));
        }
        let base = self.fresh(Type::I64);
        put!(self, "mov.u64 {base}, $param0");
        Ok(base)
    }

    /// The IR counts parameter addresses from the first parameter, and PTX does not.
    fn absolute(&mut self, space: Space, address: Register) -> Result<Register> {
        if space != Space::Param {
            return Ok(address);
        }
        let sum = self.param_base()?;
        put!(self, "add.s64 {sum}, {sum}, {address}");
        Ok(sum)
    }

    /// `name+offset`, where a load has a constant address inside one of the kernel's parameters.
    pub fn named_param(&self, load: &Inst) -> Option<(String, u64)> {
        let at = *self.constants.get(&load.args[0])?;
        let (index, param) = (0..)
            .zip(&self.function.kernel.as_ref()?.params)
            .find(|(_, param)| (param.offset.into()..u64::from(param.offset + param.size)).contains(&at))?;
        Some((format!("$param{index}"), at - u64::from(param.offset)))
    }

    fn load(&mut self, inst: &Inst, access: Access, address: Register, elements: &[Register]) -> Result<()> {
        let (base, start) = match self.named_param(inst).filter(|_| access.space == Space::Param) {
            Some(named) => named,
            None => (self.absolute(access.space, address)?.to_string(), 0),
        };
        let read_only = if access == Space::Const.into() { ".nc" } else { "" };
        for (offset, shape, vector) in vectors(elements) {
            put!(self, "ld{}{read_only}{shape} {vector}, [{base}+{}]", qualifiers(access), start + offset);
        }
        Ok(())
    }
}

/// Splits elements into accesses that PTX has: the offset, type and registers of each.
fn vectors(elements: &[Register]) -> impl Iterator<Item = (u64, String, String)> {
    let ty = elements[0].ty;
    let width = (1 << elements.len().trailing_zeros()).min(4).min(16 / ty.bytes() as usize);
    (0..).step_by(width * ty.bytes() as usize).zip(elements.chunks(width)).map(move |(offset, chunk)| {
        match width {
            1 => (offset, format!(".u{}", ty.bits()), list(chunk)),
            _ => (offset, format!(".v{width}.u{}", ty.bits()), format!("{{{}}}", list(chunk))),
        }
    })
}
