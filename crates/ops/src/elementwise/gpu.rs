//! Where every line is contiguous and aligned, a thread takes 16 bytes of the widest tensor. Otherwise it
//! takes a few single elements, a block apart. Either way all its loads come before its first store.

use anywarp_core::{Result, Stream, TensorProblem};
use anywarp_ir::{Expr, Type};
use smallvec::SmallVec;

use super::{Formula, Operands, Role, SLOTS, Settings, Values};
use crate::gpu::runs::{is_aligned, run_width};
use crate::gpu::words::sum_type;
use crate::gpu::{Argument, Kernel, KernelBuilder, Pointer, divide, ir_type, launch};
use crate::layout::KernelLayout;
use crate::{Path, PathKind};

pub const THREADS: usize = 256;
/// How many single elements a thread takes.
const SINGLES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Slot {
    role: Role,
    element: Type,
    /// It has one element for a whole run.
    repeats: bool,
}

/// How a kernel reaches its tensors.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Walk {
    slots: Values<Option<Slot>>,
    /// The elements in a run.
    width: usize,
    /// The axes beyond the fastest.
    outer_rank: usize,
}

impl Operands<'_> {
    /// Queues a kernel whose parameters are its `settings`, and then those of [`Walk::each`].
    pub fn launch<K: Kernel>(
        &self,
        stream: &Stream,
        settings: impl IntoIterator<Item = Argument<'static>>,
        kernel: impl FnOnce(Walk) -> K,
    ) -> Result<Path> {
        let (line, lines) = self.layout.lines();
        let outer = &self.layout.axes()[1..];
        let widest = run_width(self.present().map(|(.., tensor)| tensor.dtype()));
        let has_runs = self.present().all(|(slot, _, tensor)| match line.strides[slot] {
            0 => true,
            1 => is_aligned(tensor, widest, outer.iter().map(|axis| axis.strides[slot])),
            _ => false,
        });
        let width = if has_runs { widest } else { 1 };
        let runs = line.size.div_ceil(width);
        let total = runs * lines.len();
        self.check.require(
            total <= i32::MAX as usize - SINGLES * THREADS,
            self.name,
            TensorProblem::TooLarge,
            || format!("has {} elements, which is too many for one launch", self.layout.len()),
        )?;

        let mut walk = Walk { slots: [None; SLOTS], width, outer_rank: outer.len() };
        let mut arguments: SmallVec<[Argument<'_>; 32]> = SmallVec::new();
        settings.into_iter().for_each(|setting| arguments.push(setting));
        arguments.extend([Argument::I32(total), Argument::I32(runs), Argument::I32(line.size % width)]);
        for (slot, role, tensor) in self.present() {
            let repeats = has_runs && line.strides[slot] == 0;
            walk.slots[slot] = Some(Slot { role, element: ir_type(tensor.dtype()), repeats });
            arguments.push(if role.writes() { Argument::Write(tensor) } else { Argument::Read(tensor) });
            arguments.extend((!has_runs).then_some(Argument::I64(line.strides[slot])));
        }
        if !outer.is_empty() {
            arguments.extend(lines.arguments());
        }
        launch(stream, &kernel(walk), [total.div_ceil(THREADS * walk.runs_per_thread()), 1, 1], &arguments)?;
        Ok(Path::new(PathKind::Portable, if has_runs { "vectors" } else { "strided" }))
    }
}

/// Sets the elements of the tensors that are written, given those of the ones that are read.
pub type Compute<'a, 'b> = dyn Fn(&mut Values<Option<Expr<'b>>>) + 'a;
type Places<'b> = Values<Option<(Slot, Pointer<'b>)>>;

impl Walk {
    fn runs_per_thread(&self) -> usize {
        if self.width == 1 { SINGLES } else { 1 }
    }

    pub fn element(&self, slot: usize) -> Option<Type> {
        self.slots[slot].map(|slot| slot.element)
    }

    /// Declares the tensors, and computes each of their elements.
    pub fn each<'b>(&self, kernel: &'b KernelBuilder, compute: &Compute<'_, 'b>) {
        let [total, runs, ragged] = ["total", "runs", "ragged"].map(|name| kernel.scalar(name, Type::I32));
        let tensors: Values<_> = std::array::from_fn(|index| {
            let slot = self.slots[index]?;
            let start = kernel.pointer(&format!("tensor_{index}"), slot.element);
            let step = match self.width {
                1 => kernel.scalar(&format!("stride_{index}"), Type::I64),
                width => kernel.int(Type::I64, if slot.repeats { 0 } else { width as i64 }),
            };
            Some((slot, start, step))
        });
        let lines =
            (self.outer_rank > 0).then(|| KernelLayout::<SLOTS>::declare(kernel, "lines", self.outer_rank));
        // A run's number within its line, and where it starts.
        let locate = |index: Expr<'b>| -> (Expr<'b>, Places<'b>) {
            let (offsets, run) = lines.as_ref().map_or((None, index), |lines| {
                let (line, run) = divide(index, runs);
                (Some(lines.offsets(line)), run)
            });
            let place = |index: usize| {
                let (slot, start, step) = tensors[index]?;
                let along = run.cast_u(Type::I64) * step;
                Some((slot, start.at(offsets.map_or(along, |offsets| offsets[index] + along))))
            };
            (run, std::array::from_fn(place))
        };
        let first = kernel.block_index()[0] * (THREADS * self.runs_per_thread()) as i64 + kernel.thread();
        if self.width == 1 {
            let indices: [_; SINGLES] = std::array::from_fn(|single| first + (single * THREADS) as i64);
            return kernel.if_(first.lt(total), || {
                // Past the end a thread loads its first element again, which is no other thread's to write.
                let places = indices.map(|index| locate(index.lt(total).select(index, first)).1);
                let loaded = places.map(|places| load(&places, 1));
                for (single, loaded) in loaded.into_iter().enumerate() {
                    kernel.if_(indices[single].lt(total), || finish(&places[single], loaded, compute));
                }
            });
        }
        kernel.if_(first.lt(total), || {
            let (run, places) = locate(first);
            let whole = || finish(&places, load(&places, self.width), compute);
            kernel.if_else((run + 1).lt(runs) | ragged.eq(0), whole, || {
                kernel.for_(kernel.i32(0), ragged, 1, |at| {
                    let moved = |(slot, run): (Slot, Pointer<'b>)| {
                        (slot, if slot.repeats { run } else { run.at(at) })
                    };
                    let places = places.map(|place| place.map(moved));
                    finish(&places, load(&places, 1), compute);
                })
            });
        });
    }
}

fn load<'b>(places: &Places<'b>, width: usize) -> Vec<Values<Option<Expr<'b>>>> {
    let runs = places.map(|place| {
        let (slot, run) = place.filter(|(slot, _)| slot.role.reads())?;
        Some(if slot.repeats { vec![run.load(); width] } else { run.load_run(width) })
    });
    (0..width).map(|at| runs.each_ref().map(|run| Some(run.as_ref()?[at]))).collect()
}

fn finish<'b>(places: &Places<'b>, mut elements: Vec<Values<Option<Expr<'b>>>>, compute: &Compute<'_, 'b>) {
    elements.iter_mut().for_each(compute);
    for (index, place) in places.iter().enumerate() {
        if let Some((_, run)) = place.filter(|(slot, _)| slot.role.writes()) {
            run.store_run(&elements.iter().filter_map(|values| values[index]).collect::<Vec<_>>());
        }
    }
}

pub fn run<F: Formula>(
    stream: &Stream,
    formula: F,
    settings: &[f32],
    operands: &Operands<'_>,
) -> Result<Path> {
    operands
        .launch(stream, settings.iter().map(|&setting| Argument::F32(setting)), |walk| Apply(formula, walk))
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Apply<F>(F, Walk);

impl<F: Formula> Kernel for Apply<F> {
    const NAME: &'static str = F::NAME;

    fn threads(&self) -> u32 {
        THREADS as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let (Apply(formula, walk), zero) = (self, kernel.float(Type::F32, 0.0));
        let settings: Settings<_> = std::array::from_fn(|index| match index < F::SETTINGS {
            true => kernel.scalar(&format!("setting_{index}"), Type::F32),
            false => zero,
        });
        walk.each(kernel, &|stored| {
            let mut values = stored.map(|value| value.map_or(zero, |value| value.cast(sum_type(value.ty()))));
            formula.apply(&mut values, &settings);
            for (slot, _) in F::ROLES.iter().enumerate().filter(|(_, role)| role.writes()) {
                stored[slot] = walk.element(slot).map(|element| values[slot].cast(element));
            }
        });
    }
}
