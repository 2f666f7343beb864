//! The norms on a GPU.

use anywarp_core::{DType, Result, Stream};
use anywarp_ir::{Expr, MathFn, Type, Var};

use super::{Norm, Partials, new_partials};
use crate::gpu::{Argument, Kernel, KernelBuilder, launch, multiprocessors};
use crate::rows::Rows;
use crate::rows::gpu::{BLOCK, KernelRows, Plan, Row, Stretch, Team, map, zip};
use crate::{Path, Tensor};

/// What a kernel needs to know of a [`Norm`] before it is built.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Form {
    is_centered: bool,
    weight: Option<DType>,
    bias: Option<DType>,
}

impl Form {
    /// Also adds the arguments that [`Form::declare`] declares.
    pub fn of<'a>(norm: &'a Norm, arguments: &mut Vec<Argument<'a>>) -> Form {
        arguments.push(Argument::F32(norm.epsilon));
        for (_, tensor) in norm.parameters() {
            arguments.extend([Argument::Read(tensor), Argument::I64(tensor.strides()[0])]);
        }
        let [weight, bias] = [&norm.weight, &norm.bias].map(|tensor| tensor.as_ref().map(Tensor::dtype));
        Form { is_centered: norm.is_centered, weight, bias }
    }

    pub fn declare(self, kernel: &KernelBuilder) -> KernelNorm<'_> {
        KernelNorm {
            is_centered: self.is_centered,
            epsilon: kernel.scalar("epsilon", Type::F32),
            weight: self.weight.map(|dtype| Row::declare(kernel, "weight", dtype)),
            bias: self.bias.map(|dtype| Row::declare(kernel, "bias", dtype)),
        }
    }
}

pub struct KernelNorm<'b> {
    is_centered: bool,
    epsilon: Expr<'b>,
    weight: Option<Row<'b>>,
    bias: Option<Row<'b>>,
}

#[derive(Clone, Copy)]
pub struct Moments<'b> {
    /// The mean as it was first found, and the normalized value of that.
    center: Option<[Expr<'b>; 2]>,
    scale: Expr<'b>,
}

impl<'b> Moments<'b> {
    fn normalize(self, x: &[Expr<'b>]) -> Vec<Expr<'b>> {
        map(x, |x| match self.center {
            Some([shift, offset]) => (x - shift).fma(self.scale, offset),
            None => x * self.scale,
        })
    }
}

/// One over the length of a row.
fn share(team: Team<'_>) -> Expr<'_> {
    1.0 / team.length.cast(Type::F32)
}

impl<'b> KernelNorm<'b> {
    /// The second sum corrects the rounding of the first, which matters where the mean is far above the spread.
    pub fn moments(&self, team: Team<'b>, rows: &[Row<'b>]) -> Vec<Moments<'b>> {
        let share = share(team);
        let scale = |variance: Expr<'b>| (variance + self.epsilon).math(MathFn::Rsqrt);
        let firsts = team.sums(rows.len(), |stretch| {
            let part = |x: Vec<_>| if self.is_centered { stretch.sum(&x) } else { stretch.dot(&x, &x) };
            rows.iter().map(|row| part(stretch.load(row))).collect()
        });
        let firsts = map(&firsts, |sum| sum * share);
        if !self.is_centered {
            return firsts.iter().map(|&square| Moments { center: None, scale: scale(square) }).collect();
        }
        let seconds = team.sums(2 * rows.len(), |stretch| {
            let parts = |(row, &shift): (&Row<'b>, &Expr<'b>)| {
                let x = map(&stretch.load(row), |x| x - shift);
                [stretch.sum(&x), stretch.dot(&x, &x)]
            };
            rows.iter().zip(&firsts).flat_map(parts).collect()
        });
        let moments = |(&shift, sums): (&Expr<'b>, &[Expr<'b>])| {
            let mean = sums[0] * share;
            let scale = scale((sums[1] * share - mean * mean).max(0.0));
            Moments { center: Some([shift, -mean * scale]), scale }
        };
        firsts.iter().zip(seconds.chunks(2)).map(moments).collect()
    }

    /// Reads this stretch of the parameters, and gives the function that makes results of it in any row.
    pub fn applier(&self, stretch: &Stretch<'b>) -> impl Fn(Moments<'b>, &[Expr<'b>]) -> Vec<Expr<'b>> {
        let [weight, bias] = [&self.weight, &self.bias].map(|row| row.as_ref().map(|row| stretch.load(row)));
        move |moments, x| {
            let result = |(index, n): (usize, Expr<'b>)| match (&weight, &bias) {
                (Some(weight), Some(bias)) => n.fma(weight[index], bias[index]),
                (Some(weight), None) => n * weight[index],
                (None, Some(bias)) => n + bias[index],
                (None, None) => n,
            };
            moments.normalize(x).into_iter().enumerate().map(result).collect()
        }
    }

    fn weighted(&self, stretch: &Stretch<'b>, values: &[Expr<'b>]) -> Vec<Expr<'b>> {
        self.weight
            .as_ref()
            .map_or(values.to_vec(), |weight| zip(values, &stretch.load(weight), |a, b| a * b))
    }
}

pub fn forward(stream: &Stream, norm: &Norm, [x, y]: [&Tensor; 2]) -> Result<Path> {
    let rows = Rows::new([x, y]);
    let plan = rows.plan(stream, norm.weight.iter().chain(&norm.bias), 4)?;
    let mut arguments = rows.arguments([false, true]);
    let form = Form::of(norm, &mut arguments);
    launch(stream, &Forward { plan, dtype: x.dtype(), form }, rows.grid(plan), &arguments)?;
    Ok(plan.path())
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Forward {
    plan: Plan,
    dtype: DType,
    form: Form,
}

impl Kernel for Forward {
    const NAME: &'static str = "norm_forward";

    fn threads(&self) -> u32 {
        BLOCK as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let rows = KernelRows::declare(kernel, self.plan, ["x", "y"].map(|name| (name, self.dtype)));
        let (norm, team, [x, y]) = (self.form.declare(kernel), rows.team, rows.own());
        let x = [team.hold(&x)];
        let moments = norm.moments(team, &x)[0];
        rows.if_real(|| {
            team.sweep(|stretch| stretch.store(&y, &norm.applier(stretch)(moments, &stretch.load(&x[0]))));
        });
    }
}

pub fn backward(
    stream: &Stream,
    norm: &Norm,
    [x, dy, dx]: [&Tensor; 3],
    wanted: [bool; 2],
) -> Result<(Path, Partials)> {
    let (rows, norm) = (Rows::new([x, dy, dx]), Norm { bias: None, ..norm.clone() });
    let plan = rows.plan(stream, &norm.weight, x.dtype().size())?;
    let mut blocks = rows.grid(plan)[0];
    if wanted != [false; 2] {
        // Enough to fill the GPU and to keep each sum short, but few, as every team has sums of its own.
        let fills = (2 * multiprocessors(stream)?).min((1 << 24) / rows.length);
        blocks = blocks.min(fills.max(blocks.div_ceil(1024)));
    }
    let teams = blocks * plan.teams();
    let partials = new_partials(stream, wanted, [teams, rows.length])?;
    let mut arguments = rows.arguments([false, false, true]);
    let form = Form::of(&norm, &mut arguments);
    arguments.extend(partials.iter().flatten().flat_map(|sums| [Argument::Write(sums), Argument::I64(1)]));
    arguments.push(Argument::I32(teams));
    launch(stream, &Backward { plan, dtype: x.dtype(), form, wanted }, [blocks, 1, 1], &arguments)?;
    drop(arguments);
    Ok((plan.path(), partials))
}

/// Each team takes every so many rows, and sums their share of the weight's and the bias's gradients on the way.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Backward {
    plan: Plan,
    dtype: DType,
    form: Form,
    wanted: [bool; 2],
}

impl Kernel for Backward {
    const NAME: &'static str = "norm_backward";

    fn threads(&self) -> u32 {
        BLOCK as u32
    }

    fn build(&self, kernel: &KernelBuilder) {
        let Backward { plan, dtype, form, wanted } = *self;
        let rows = KernelRows::declare(kernel, plan, ["x", "dy", "dx"].map(|name| (name, dtype)));
        let (norm, team) = (form.declare(kernel), rows.team);
        let [dweight, dbias] = [("dweight", wanted[0]), ("dbias", wanted[1])]
            .map(|(name, is)| is.then(|| Sums::declare(team, name)));
        let teams = kernel.scalar("teams", Type::I32);

        let first = kernel.block_index()[0] * plan.teams() as i64;
        let in_block = team.index() - first;
        let one_row = |first| {
            let index = in_block + first;
            let [x, dy, dx] = rows.row(index);
            let (x, dy) = ([team.hold(&x)], team.hold(&dy));
            let moments = norm.moments(team, &x)[0];
            let normalized = |stretch: &_| moments.normalize(&Stretch::load(stretch, &x[0]));
            let sums = team.sums(1 + usize::from(form.is_centered), |stretch| {
                let g = norm.weighted(stretch, &stretch.load(&dy));
                vec![stretch.dot(&g, &normalized(stretch)), stretch.sum(&g)]
            });
            let means = map(&sums, |sum| sum * share(team));
            rows.wait_for_idle_teams(first);
            kernel.if_(rows.count.gt(index), || {
                team.sweep(|stretch| {
                    let (n, dy) = (normalized(stretch), stretch.load(&dy));
                    let g = map(&norm.weighted(stretch, &dy), |g| means.get(1).map_or(g, |&mean| g - mean));
                    stretch.store(&dx, &zip(&n, &g, |n, g| n.fma(-means[0], g) * moments.scale));
                    dweight.iter().for_each(|sums| sums.add(stretch, &zip(&dy, &n, |dy, n| dy * n)));
                    dbias.iter().for_each(|sums| sums.add(stretch, &dy));
                });
            });
        };
        match wanted {
            [false, false] => one_row(first),
            _ => kernel.for_(first, rows.count, teams, one_row),
        }
        dweight.iter().chain(&dbias).for_each(Sums::finish);
    }
}

/// A team's sum of rows, in registers where it fits.
struct Sums<'b> {
    team: Team<'b>,
    row: Row<'b>,
    held: Vec<Var>,
}

impl<'b> Sums<'b> {
    fn declare(team: Team<'b>, name: &str) -> Sums<'b> {
        let Team { kernel, plan, length, .. } = team;
        let row = Row::declare(kernel, name, DType::F32);
        let row = row.offset(team.index().cast(Type::I64) * length.cast(Type::I64));
        let zeros = vec![kernel.float(Type::F32, 0.0); plan.pieces * plan.width];
        if plan.is_held {
            return Sums { team, row, held: zeros.into_iter().map(|zero| kernel.var(zero)).collect() };
        }
        team.sweep(|stretch| stretch.store(&row, &zeros));
        Sums { team, row, held: Vec::new() }
    }

    fn add(&self, stretch: &Stretch<'b>, terms: &[Expr<'b>]) {
        let kernel = self.team.kernel;
        if self.team.plan.is_held {
            self.held.iter().zip(terms).for_each(|(&sum, &term)| kernel.set(sum, kernel.get(sum) + term));
        } else {
            stretch.store(&self.row, &zip(&stretch.load(&self.row), terms, |sum, term| sum + term));
        }
    }

    fn finish(&self) {
        if self.team.plan.is_held {
            let sums: Vec<_> = self.held.iter().map(|&sum| self.team.kernel.get(sum)).collect();
            self.team.sweep(|stretch| stretch.store(&self.row, &sums));
        }
    }
}
