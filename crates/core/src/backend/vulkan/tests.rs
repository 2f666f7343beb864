//! The back end and the driver on their own, on the first Vulkan device.

use std::sync::OnceLock;

use anywarp_compiler::shader::Origin;
use anywarp_ir::{BinaryOp, Builtin, CompareOp, ConvertOp, Expr, GlobalId, Op, Space, Type, UnaryOp, eval};
use xxhash_rust::xxh3::xxh3_64;

use super::experiment::{BLOCK, Experiment, MEMORY};
use super::trials::{Trial, float_cases, mistakes};
use super::*;
use crate::Error;

const CASES: usize = 512;

/// `ANYWARP_DEVICE=vulkan` makes a missing device a failure.
fn device() -> Option<(&'static Vulkan, &'static Context, Target)> {
    static FIRST: OnceLock<std::result::Result<Vulkan, String>> = OnceLock::new();
    match FIRST.get_or_init(|| Ok(Vulkan::new(0, Physical::all(instance::load()?)?.remove(0)))) {
        Ok(vulkan) => Some((vulkan, vulkan.context().unwrap(), vulkan.target().unwrap())),
        Err(reason) => {
            assert_ne!(std::env::var("ANYWARP_DEVICE").as_deref(), Ok("vulkan"), "{reason}");
            eprintln!("skipped: {reason}");
            None
        }
    }
}

fn noise(count: usize) -> Vec<u64> {
    (0..count as u64).map(|index| xxh3_64(&index.to_le_bytes())).collect()
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn cases(op: Op, ty: Type) -> Vec<[u64; 3]> {
    let (top, bits) = (1 << (ty.bits() - 1), u64::from(ty.bits()));
    let mut cases: Vec<[u64; 3]> = if !ty.is_float() {
        let edges = [0, 1, 7, bits - 1, bits, bits + 1, top - 1, top, top + 1, u64::MAX - 6, u64::MAX];
        edges.iter().flat_map(|&a| edges.map(|b| [a, b, 0])).collect()
    } else if matches!(op, Op::Unary(_) | Op::Convert(_)) {
        let limits = [0, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64].map(|power| f64::from(power).exp2());
        let near =
            limits.iter().flat_map(|limit| [-1.5, -1.0, -0.75, -0.5, 0.0, 0.5, 1.5].map(|step| limit + step));
        near.flat_map(|x| [x, -x]).map(|x| [eval::from_f64(ty, x), 0, 0]).collect()
    } else {
        Vec::new()
    };
    match ty.is_float() {
        true => cases.extend(float_cases(op, ty)),
        false => cases.extend(noise(2 * CASES).chunks(2).map(|it| [it[0], it[1] >> (it[0] % 64), 0])),
    }
    cases.iter().take(CASES).map(|case| case.map(|bits| ty.truncate(bits))).collect()
}

#[test]
fn arithmetic_keeps_its_meaning_for_every_operand() {
    use {BinaryOp::*, ConvertOp::*, Type::*, UnaryOp::*};
    let Some((_, context, mut target)) = device() else { return };
    target.spirv.exact_min_max = false;
    let has = |ty: &Type| match ty {
        I8 | I16 => target.i8_and_i16,
        F16 => target.f16,
        F64 => target.f64,
        _ => true,
    };
    let integers: Vec<Type> = [I8, I16, I32, I64].into_iter().filter(has).collect();
    let floats: Vec<Type> = [F32, F64].into_iter().filter(has).collect();
    let mut trials = Vec::new();
    let mut add = |ops: &[Op], from: &[Type], to: Option<Type>| {
        for (&op, &from) in ops.iter().flat_map(|op| from.iter().map(move |from| (op, from))) {
            trials.push(Trial { op, from, to: to.unwrap_or(from), cases: cases(op, from) });
        }
    };
    add(&[DivS, DivU, RemS, RemU, Shl, ShrS, ShrU, MinS, MaxU].map(Op::Binary), &integers, None);
    add(&[Abs, Not].map(Op::Unary), &integers, None);
    add(&[Popcount, LeadingZeros, ReverseBits].map(Op::Unary), &[I32], None);
    add(&[MulHighS, MulHighU].map(Op::Binary), &[I32], None);
    add(&[FAdd, FMul, FMin, FMax, CopySign].map(Op::Binary), &floats, None);
    add(&[FNeg, FAbs, Floor, Ceil, Trunc, RoundEven].map(Op::Unary), &floats, None);
    add(&[CompareOp::FNe, CompareOp::FLe, CompareOp::Unordered].map(Op::Compare), &floats, Some(Bool));
    for &integer in &integers {
        add(&[FloatToSigned, FloatToUnsigned].map(Op::Convert), &floats, Some(integer));
    }
    for &float in &floats {
        add(&[SignedToFloat, UnsignedToFloat].map(Op::Convert), &integers, Some(float));
    }
    if target.f64 {
        add(&[Op::Convert(FloatToFloat)], &[F64], Some(F32));
    }
    if target.f16 {
        add(&[FAdd, FMul].map(Op::Binary), &[F16], None);
        add(&[Op::Convert(FloatToFloat)], &[F16], Some(F32));
        add(&[Op::Convert(FloatToFloat)], &[F32], Some(F16));
    }
    let mut wrong = mistakes(context, &target, &trials).unwrap();
    wrong.retain(|it| !it.meets_subnormal() || target.spirv.keeps_subnormals.contains(&it.ty.bits()));
    wrong.dedup_by_key(|it| (it.op, it.ty));
    assert!(wrong.is_empty(), "{wrong:x?}");
}

fn read(array: GlobalId, at: Expr<'_>, ty: Type, count: usize) -> Vec<Expr<'_>> {
    at.builder().inst(Op::Read(array.into()), &[at], &vec![ty; count])
}

fn write<'b>(array: GlobalId, at: Expr<'b>, values: &[Expr<'b>]) {
    at.builder().effect(Op::Write(array.into()), &[&[at], values].concat());
}

#[test]
fn words_are_made_of_two_halves() {
    let Some((_, context, target)) = device().filter(|it| it.2.f16 && it.2.i8_and_i16) else { return };
    let kernel = Experiment::default();
    let own = kernel.b.builtin(Builtin::ThreadX) * 32;
    let (words, floats) = (read(MEMORY, own, Type::I32, 2), read(MEMORY, own + 8, Type::F32, 2));
    let [low, high] = [0, 1].map(|it| floats[it].cast(Type::F16).to_bits().cast_u(Type::I32));
    let moved = [(words[0] & 0xffff) | (words[1] << 16), (words[1] & -0x10000) | (words[0] >> 16)];
    let rounded = low | (high << 16);
    let widened = rounded.cast(Type::I16).bitcast(Type::F16).cast(Type::F32).to_bits();
    write(MEMORY, own + 16, &[moved[0], moved[1], rounded, widened]);

    // 1.0009 rounds up to 1 + 2^-10, and -3 is exact.
    let floats = u64::from(1.0009f32.to_bits()) | u64::from((-3f32).to_bits()) << 32;
    let mut memory = [0x7c01_fe02_8123_9456, floats, 0, 0].repeat(BLOCK as usize);
    kernel.run(context, &target, 1, &mut memory).unwrap();
    assert_eq!(memory[2..4], [0x7c01_8123_fe02_9456, 0x3f80_2000_c200_3c01]);
}

#[test]
fn memory_written_in_one_shape_is_read_in_another() {
    use Type::*;
    let Some((_, context, mut target)) = device() else { return };
    let mut pairs = vec![[(I32, 4), (I64, 1)], [(I64, 2), (I32, 1)], [(I32, 2), (I32, 4)]];
    if target.i8_and_i16 {
        pairs.extend([[(I8, 1), (I32, 4)], [(I16, 8), (I8, 2)]]);
    }
    for (origin, overlaid) in [(Origin::Shared, true), (Origin::Shared, false), (Origin::Local, false)] {
        target.spirv.explicit_shared_layout &= overlaid;
        let mut kernel = Experiment::default();
        let bytes = 16 * u64::from(BLOCK);
        let arrays: Vec<_> =
            pairs.iter().map(|_| kernel.shader.add_array("punned", origin, bytes, 16)).collect();
        let b = &kernel.b;
        let thread = b.builtin(Builtin::ThreadX);
        for ((index, array), shapes) in (0..).zip(arrays).zip(&pairs) {
            let base = index * 2 * bytes as i64;
            // In shared memory, neighbours move neighbouring elements.
            let places = |(ty, count): (Type, usize)| {
                let size = i64::from(ty.bytes()) * count as i64;
                (0..16 / size).map(move |step| match origin {
                    Origin::Shared => (thread + step * i64::from(BLOCK)) * size,
                    _ => thread * 16 + step * size,
                })
            };
            let [(from, from_count), (to, to_count)] = *shapes;
            places(shapes[0]).for_each(|at| write(array, at, &read(MEMORY, at + base, from, from_count)));
            b.effect(Op::Barrier, &[]);
            places(shapes[1])
                .for_each(|at| write(MEMORY, at + base + bytes as i64, &read(array, at, to, to_count)));
        }
        let mut memory = noise(pairs.len() * bytes as usize / 4);
        kernel.run(context, &target, 1, &mut memory).unwrap();
        for (halves, shapes) in memory.chunks(bytes as usize / 4).zip(&pairs) {
            let (source, copy) = halves.split_at(halves.len() / 2);
            assert!(source == copy, "{origin:?}, overlaid {overlaid}: {shapes:?}");
        }
    }
}

#[test]
fn arguments_need_not_fit_in_push_constants() {
    let Some((_, context, target)) = device() else { return };
    let arguments = noise(4 * BLOCK as usize);
    let kernel = Experiment { launch_block: bytes_of(&arguments), ..Experiment::default() };
    let b = &kernel.b;
    let load = |at| b.load(Space::Param, at, Type::I64);
    let all =
        (0..arguments.len() as i64).fold(b.int(Type::I64, 0), |all, at| all ^ load(b.int(Type::I32, 8 * at)));
    let own = b.builtin(Builtin::ThreadX) * 8;
    write(MEMORY, own, &[all + load(own)]);
    let mut memory = vec![0; BLOCK as usize];
    kernel.run(context, &target, 1, &mut memory).unwrap();
    let all = arguments.iter().fold(0, |all, word| all ^ word);
    assert_eq!(memory, arguments[..memory.len()].iter().map(|own| own.wrapping_add(all)).collect::<Vec<_>>());
}

#[test]
fn staged_writes_copies_and_reads_keep_their_order() {
    let Some((vulkan, ..)) = device() else { return };
    let mut data = bytes_of(&noise(1 << 10)).repeat(1281);
    data.iter_mut().step_by(8192).zip(0u32..).for_each(|(byte, index)| *byte = (index % 251) as u8);
    let buffer = vulkan.allocate(Placement::Device, 2 * data.len() as u64 + 256).unwrap();
    let first = Slice { buffer, offset: 4 };
    let second = first.after(data.len() as u64);
    vulkan.write(&first, &data).unwrap();
    for index in 0..200 {
        data[4 * index..][..4].fill(index as u8);
        vulkan.write(&first.after(4 * index as u64), &[index as u8; 4]).unwrap();
    }
    let copy = Command::Copy { to: second.clone(), from: first, bytes: data.len() as u64 };
    let submission = vulkan.submit(&[Command::Timestamp, copy, Command::Timestamp], &[]).unwrap();
    let mut back = vec![0; data.len()];
    vulkan.read(&second, &mut back).unwrap();
    assert!(back == data);
    assert!(matches!(submission.timestamps().unwrap()[..], [start, end] if start < end));
}

#[test]
fn too_much_memory_is_refused() {
    let Some((vulkan, ..)) = device() else { return };
    for placement in [Placement::Device, Placement::Host] {
        assert!(matches!(vulkan.allocate(placement, 1 << 50), Err(Error::OutOfMemory { .. })));
    }
}
