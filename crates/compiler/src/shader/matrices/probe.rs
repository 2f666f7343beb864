//! No graphics API says which lane holds which element of a matrix. So before a tile is used, the
//! device multiplies one whose product is known.

use anywarp_ir::{
    Builder, Builtin, Expr, Factor, Function, Kernel, KernelParam, Module, Op, Role, Space, Tile, Type, eval,
};

/// A kernel for one warp, whose argument points to [`TileProbe::input`].
pub struct TileProbe {
    pub module: Module,
    pub input: Vec<u8>,
    /// Each tile, with where the kernel puts its product and what that must be.
    products: Vec<(Tile, usize, Vec<u8>)>,
}

/// Small numbers without a pattern, which every type holds exactly.
fn element(tile: Tile, role: Role, (line, place): (usize, usize)) -> i64 {
    let seed = ((role as u64 * 64 + line as u64) * 64 + place as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let number = ((seed ^ seed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 56) as i64;
    if tile.factor == Factor::U8 { number } else { number - 128 }
}

/// A matrix as the warp holds it: the first value of each lane, then the second, and so on.
fn encode(tile: Tile, role: Role, element: impl Fn((usize, usize)) -> i64) -> Vec<u8> {
    let (ty, per_value) = (tile.element_type(role), tile.per_value(role));
    let element_bytes = |it: usize| {
        let (value, lane) = (it / per_value / 32, it / per_value % 32);
        let number = element(tile.position(role, lane, value * per_value + it % per_value));
        let bits = if ty.is_float() { eval::from_f64(ty, number as f64) } else { number as u64 };
        bits.to_le_bytes().into_iter().take(ty.bytes() as usize)
    };
    (0..tile.value_types(role).len() * 32 * per_value).flat_map(element_bytes).collect()
}

impl TileProbe {
    pub fn new(tiles: &[Tile]) -> TileProbe {
        const VALUE_BYTES: i64 = 4 * 32;
        let params = vec![KernelParam::new("data", 0, 8)];
        let kernel = Some(Kernel { params, max_threads: None });
        let b = Builder::new(Function { kernel, ..Function::new("anywarp_tile_probe") });
        let own = b.load(Space::Param, b.int(Type::I64, 0), Type::I64)
            + (b.builtin(Builtin::Lane) * 4).cast_u(Type::I64);
        let (mut input, mut products) = (Vec::new(), Vec::new());
        for &tile in tiles {
            let (mut args, mut start) = (Vec::<Expr>::new(), 0);
            for role in Role::ALL {
                start = input.len();
                let places = (start as i64..).step_by(VALUE_BYTES as usize);
                args.extend(
                    places.zip(tile.value_types(role)).map(|(at, ty)| b.load(Space::Global, own + at, ty)),
                );
                input.extend(encode(tile, role, |position| element(tile, role, position)));
            }
            args.push(b.int(Type::I32, -1));
            for (index, sum) in
                (0..).zip(b.inst(Op::TileMultiply(tile), &args, &tile.value_types(Role::Accumulator)))
            {
                b.store(Space::Global, own + (start as i64 + index * VALUE_BYTES), sum);
            }
            let product = |(row, column)| {
                let term = |k| element(tile, Role::A, (row, k)) * element(tile, Role::B, (column, k));
                element(tile, Role::Accumulator, (row, column)) + (0..tile.size()[2]).map(term).sum::<i64>()
            };
            products.push((tile, start, encode(tile, Role::Accumulator, product)));
        }
        TileProbe { module: Module { functions: vec![b.finish(&[])], ..Module::default() }, input, products }
    }

    /// The tiles that gave a wrong product. `output` is what the kernel has made of the input.
    pub fn failed(&self, output: &[u8]) -> Vec<Tile> {
        let is_right =
            |start, product| output.get(start..).is_some_and(|found: &[u8]| found.starts_with(product));
        self.products.iter().filter(|(_, start, product)| !is_right(*start, product)).map(|it| it.0).collect()
    }
}
