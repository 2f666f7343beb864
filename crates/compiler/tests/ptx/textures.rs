//! Texture lookups in software. The values for filters, borders and cubes are an NVIDIA H200's.

use anywarp_compiler::front::ptx::parse;
use anywarp_compiler::texture::{AddressMode, ChannelKind, Descriptor};
use anywarp_ir::interpret::{Fault, Interpreter};
use anywarp_ir::{FunctionId, Module, TrapCause, verify};

/// A function of an object `%t` and coordinates `%x`, `%y` and `%z` that stores `%r0` to `%r3`.
fn module(instruction: &str) -> anywarp_compiler::Result<Module> {
    let module = parse(&format!(
        ".version 7.8\n.target sm_80\n.address_size 64
        .func f(.reg .b64 %out, .reg .b64 %t, .reg .b32 %x, .reg .b32 %y, .reg .b32 %z) {{
            .reg .b32 %r<4>;
            {instruction};
            st.v4.b32 [%out], {{%r0, %r1, %r2, %r3}};
            ret;
        }}"
    ))?;
    verify(&module).unwrap();
    Ok(module)
}

fn run(instruction: &str, texture: Descriptor, texels: &[u8], at: [u32; 3]) -> Result<[u32; 4], Fault> {
    let module = module(instruction).unwrap();
    let mut interpreter = Interpreter::new(&module);
    let texture = Descriptor { data: interpreter.allocate(texels), ..texture };
    let (object, out) = (interpreter.allocate(texture.as_bytes()), interpreter.allocate(&[0; 16]));
    interpreter.call(FunctionId(0), &[out, object, at[0].into(), at[1].into(), at[2].into()])?;
    let words = interpreter.bytes(out, 16)?.as_chunks().0;
    Ok(std::array::from_fn(|index| u32::from_le_bytes(words[index])))
}

fn sample(geometry: &str, texture: Descriptor, texels: &[u8], at: [f32; 3]) -> [f32; 4] {
    let coordinates = if geometry == "1d" { "%x" } else { "%x, %y, %z, %z" };
    let instruction = format!("tex.{geometry}.v4.f32.f32 {{%r0, %r1, %r2, %r3}}, [%t, {{{coordinates}}}]");
    run(&instruction, texture, texels, at.map(f32::to_bits)).unwrap().map(f32::from_bits)
}

/// A dense, clamped texture. Only floats are not read as fractions.
fn texture(size: [u32; 3], channels: u32, channel_bits: u32, channel_kind: ChannelKind) -> Descriptor {
    let row_pitch = u64::from(size[0] * channels * channel_bits / 8);
    Descriptor {
        row_pitch,
        slice_pitch: row_pitch * u64::from(size[1]),
        size,
        channels,
        channel_bits,
        channel_kind,
        address_modes: [AddressMode::Clamp; 3],
        normalized_read: (channel_kind != ChannelKind::Float).into(),
        ..Descriptor::default()
    }
}

fn floats(values: impl IntoIterator<Item = f32>) -> Vec<u8> {
    values.into_iter().flat_map(f32::to_le_bytes).collect()
}

#[test]
fn corner_weights_have_eight_bits() {
    let volume = Descriptor { linear_filter: 1, ..texture([2, 2, 2], 4, 32, ChannelKind::Float) };
    for (steps, expected) in [
        ([131u8, 133, 213], [10u8, 11, 11, 11, 50, 52, 54, 57]),
        ([174, 220, 8], [11, 24, 68, 145, 0, 1, 3, 4]),
        ([5, 216, 22], [36, 1, 193, 4, 3, 0, 19, 0]),
        ([159, 126, 193], [12, 20, 12, 19, 37, 61, 36, 59]),
    ] {
        // Each corner of one slice is 256 in a channel of its own.
        let weights = [0, 16].map(|start| {
            let texels =
                floats((0..32).map(|i| if [0, 5, 10, 15].contains(&(i - start)) { 256.0 } else { 0.0 }));
            sample("3d", volume, &texels, steps.map(|it| 0.5 + f32::from(it) / 256.0))
        });
        assert_eq!(weights.as_flattened(), expected.map(f32::from));
    }
}

#[test]
fn filtering_narrow_channels_gives_sixteen_bits() {
    let at = [0.5 + 77.0 / 256.0, 0.0, 0.0];
    let bytes = Descriptor { linear_filter: 1, ..texture([2, 1, 1], 4, 8, ChannelKind::Unsigned) };
    let expected = [19712.0, 2647.0, 46055.0, 29297.0].map(|it| it / 65535.0);
    assert_eq!(sample("1d", bytes, &[0, 10, 255, 77, 255, 11, 3, 200], at), expected);

    let halves = Descriptor { linear_filter: 1, ..texture([2, 1, 1], 4, 16, ChannelKind::Float) };
    let texels = [0, 0x3c00, 0x3555, 0x7c00, 0x3c00, 0x3c01, 0x4777, 0].map(u16::to_le_bytes);
    let expected = [308.0 / 1024.0, 1.0, 2538.0 / 1024.0, f32::INFINITY];
    assert_eq!(sample("1d", halves, texels.as_flattened(), at), expected);
}

#[test]
fn a_border_has_the_format_of_the_texture() {
    let border = |texture: Descriptor, x: f32| {
        let border = [0.3, -0.4, 2.7, 0.6].map(f32::to_bits);
        let texture = Descriptor { address_modes: [AddressMode::Border; 3], border, ..texture };
        sample("1d", texture, &floats([5.0, 7.0]), [x, 0.0, 0.0])
    };
    let single = texture([2, 1, 1], 1, 32, ChannelKind::Float);
    assert_eq!(border(single, f32::INFINITY), [0.3, 0.0, 0.0, 0.0]);
    assert_eq!(border(single, f32::NAN), [5.0, 0.0, 0.0, 0.0]);
    for (bits, kind, scale, expected) in [
        (8, ChannelKind::Unsigned, 255.0, [76.0, 0.0, 255.0, 153.0]),
        (8, ChannelKind::Signed, 127.0, [38.0, -51.0, 127.0, 76.0]),
        (16, ChannelKind::Unsigned, 65535.0, [19660.0, 0.0, 65535.0, 39321.0]),
        (16, ChannelKind::Float, 4096.0, [1228.0, -1638.0, 11056.0, 2456.0]),
    ] {
        assert_eq!(border(texture([1, 1, 1], 4, bits, kind), -3.0), expected.map(|it| it / scale));
    }
}

#[test]
fn a_cube_prefers_z_and_then_y_on_its_edges() {
    let (cube, texels) = (texture([2, 2, 6], 1, 32, ChannelKind::Float), floats((0..24u8).map(f32::from)));
    for (direction, texel) in
        [([1.0, 1.0, 1.0], 17.0), ([1.0, 1.0, 0.5], 11.0), ([1.0, 0.5, 1.0], 17.0), ([1.0, -0.5, -0.5], 3.0)]
    {
        assert_eq!(sample("cube", cube, &texels, direction)[0], texel);
    }
}

#[test]
fn surfaces_check_their_bounds() {
    let (surface, texels) = (texture([2, 2, 1], 1, 8, ChannelKind::Unsigned), [1, 2, 3, 4]);
    let read = |mode: &str, x: u32| {
        let instruction = format!("suq.height.b32 %r1, [%t]; suld.b.2d.b8.{mode} {{%r0}}, [%t, {{%x, %y}}]");
        run(&instruction, surface, &texels, [x, 1, 0]).map(|words| [words[0], words[1]])
    };
    assert_eq!([read("trap", 0), read("clamp", 2), read("zero", 2)], [Ok([3, 2]), Ok([4, 2]), Ok([0, 2])]);
    assert_eq!(read("trap", 2), Err(Fault::Trap(TrapCause::Explicit)));

    let words = texture([2, 1, 1], 1, 32, ChannelKind::Signed);
    let reduce = "sured.b.min.1d.s32.trap [%t, {%x}], %y; suld.b.1d.v2.b32.trap {%r0, %r1}, [%t, {%z}]";
    assert_eq!(run(reduce, words, &[0; 8], [4, u32::MAX, 0]), Ok([0, u32::MAX, 0, 0]));
}

#[test]
fn whole_coordinates_take_offsets_and_give_halves() {
    let instruction = "tex.1d.v2.f16x2.s32 {%r0, %r1}, [%t, {%x}], {-1}";
    let (line, texels) = (texture([2, 1, 1], 2, 32, ChannelKind::Float), floats([0.0, 0.0, 1.0, -2.0]));
    assert_eq!(run(instruction, line, &texels, [2, 0, 0]), Ok([0xc000_3c00, 0, 0, 0]));
    assert_eq!(run(instruction, line, &texels, [3, 0, 0]), Ok([0; 4]));
}

#[test]
fn other_texture_and_matrix_forms_are_refused() {
    let d = "{%r0, %r1, %r2, %r3}";
    for (instruction, cause) in [
        (format!("tex.2dms.v4.f32.s32 {d}, [%t, {d}]"), "tex.2dms"),
        (format!("tex.2d.v4.f32.f32 {d}, [%t, {{%x, %y}}], %z"), "depth texture"),
        (format!("tex.2d.v4.f32.f32 {d}, [%t, %t, {{%x, %y}}]"), "sampler"),
        (format!("tex.3d.v4.f32.f32 {d}, [%t, {{%x, %y}}]"), "expected 3 coordinates"),
        (format!("tex.level.1d.v4.f32.f32 {d}, [%t, {{%x}}]"), "level of detail"),
        (format!("sust.p.1d.v4.b32.trap [%t, {{%x}}], {d}"), "sust.p"),
        (format!("mma.sync.aligned.m16n8k99.row.col.f32.f16.f16.f32 {d}, {d}, {d}, {d}"), "m16n8k99"),
        (format!("mma.sync.aligned.m16n8k16.row.col.s32.f16.f16.f32 {d}, {d}, {d}, {d}"), "not supported"),
        (
            format!("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {d}, {d}, {d}, {d}"),
            "expected 2 elements",
        ),
        (format!("mma.sp.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {d}, {d}, {d}, {d}, %x, 0"), "sparse"),
        (format!("wmma.load.a.sync.aligned.col.m8n8k32.s4 {d}, [%t]"), "not supported"),
        (format!("ldmatrix.sync.aligned.m8n8.x4.global.b16 {d}, [%t]"), "shared memory"),
    ] {
        let message = module(&instruction).unwrap_err().to_string();
        assert!(message.contains(cause), "{instruction}: {message}");
    }
}
