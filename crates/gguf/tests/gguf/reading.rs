use anywarp_gguf::{Array, Gguf, TensorType, Value, ValueType, Writer};

use crate::{assert_refused, floats, open, sample};

#[test]
fn a_version_2_file_spelled_out_byte_by_byte_is_read() {
    let bytes = [
        &b"GGUF\x02\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0"[..],
        b"\x01\0\0\0\0\0\0\0k\x08\0\0\0\x02\0\0\0\0\0\0\0a\xff",
        b"\x01\0\0\0\0\0\0\0t\x01\0\0\0\x02\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\0\0\0\0",
        &[0; 16],
        b"\0\x3c\0\xc0",
    ];
    let file = open(&bytes.concat()).unwrap();
    assert_eq!((file.version(), file.alignment(), file.parts()), (2, 32, 1));
    assert_eq!(file.require::<String>("k").unwrap(), "a\u{fffd}");
    assert_eq!(file.tensor("t").unwrap().to_f32().unwrap(), [1.0, -2.0]);
}

#[test]
fn every_type_of_value_comes_back_in_order() {
    let writer = Writer::new().set("m", 200u8).set("l", -2i8).set("k", 300u16).set("j", -300i16);
    let writer = writer.set("i", u32::MAX).set("h", i32::MIN).set("g", 0.5f32).set("f", true).set("e", "é");
    let file = open(&writer.set("d", u64::MAX).set("c", i64::MIN).set("b", 1e300).to_bytes()).unwrap();
    let expected = [
        Value::U8(200),
        Value::I8(-2),
        Value::U16(300),
        Value::I16(-300),
        Value::U32(u32::MAX),
        Value::I32(i32::MIN),
        Value::F32(0.5),
        Value::Bool(true),
        Value::String("é".into()),
        Value::U64(u64::MAX),
        Value::I64(i64::MIN),
        Value::F64(1e300),
    ];
    assert_eq!(file.metadata().map(|(_, value)| value).collect::<Vec<_>>(), expected);
    assert_eq!((file.get::<usize>("m").unwrap(), file.get::<u8>("absent").unwrap()), (Some(200), None));
    assert_refused(file.get::<u8>("k"), "`k` (of type u16) is not an integer from 0 to 255");
    assert_refused(file.require::<bool>("absent"), "`absent` is missing");
}

#[test]
fn arrays_nest() {
    let deep = vec![vec![vec![1i16, 2], vec![]], vec![vec![3]]];
    let file = open(&sample().set("deep", deep.clone()).to_bytes()).unwrap();
    assert_eq!(file.require::<Vec<Vec<Vec<i16>>>>("deep").unwrap(), deep);
    assert_eq!(file.require::<Vec<Vec<String>>>("nested").unwrap(), [vec!["a", "bc"], vec![]]);
    let array: Array<'_> = file.require("deep").unwrap();
    assert_eq!((array.len(), array.element_type()), (2, ValueType::Array));
}

#[test]
fn tensors_of_every_type_follow_the_alignment() {
    for alignment in [1, 8, 32, 4096] {
        let data = |it: &TensorType| vec![it.number() as u8; 6 * it.block_bytes()];
        let add = |writer: Writer, it: &TensorType| {
            writer.tensor(it.name(), *it, &[2 * it.block_elements(), 3], &data(it))
        };
        let file =
            open(&TensorType::ALL.iter().fold(Writer::new().alignment(alignment), add).to_bytes()).unwrap();
        assert_eq!(file.tensors().len(), TensorType::ALL.len());
        for (tensor, expected) in file.tensors().iter().zip(TensorType::ALL) {
            assert_eq!((tensor.tensor_type(), tensor.data()), (*expected, &data(expected)[..]));
            assert_eq!(tensor.offset() % alignment as usize, 0);
        }
    }
}

#[test]
fn any_part_of_a_split_file_opens_them_all() {
    let folder = tempfile::tempdir().unwrap();
    let path = |number: u16| folder.path().join(format!("my-model-{number:05}-of-00002.gguf"));
    let part = |writer: Writer, index: u16| {
        writer.set("split.no", index).set("split.count", 2u16).set("split.tensors.count", 3i32)
    };
    let second =
        |name, index| part(Writer::new(), index).tensor(name, TensorType::F32, &[1], &floats(&[9.0]));
    part(sample(), 0).write(path(1)).unwrap();
    assert_refused(Gguf::open(path(1)), "my-model-00002-of-00002.gguf: No such file");

    second("last", 1).write(path(2)).unwrap();
    for number in [1, 2] {
        let file = Gguf::open(path(number)).unwrap();
        assert_eq!((file.parts(), file.tensors().len(), file.llama_config().unwrap().layers), (2, 3, 2));
        assert_eq!(file.tensor("last").unwrap().to_f32().unwrap(), [9.0]);
    }
    for (writer, words) in [
        (second("norm", 1), "`norm` is a duplicate"),
        (second("last", 0), "`split.no` is 0"),
        (part(Writer::new(), 1), "`split.tensors.count` is 3"),
    ] {
        writer.write(path(2)).unwrap();
        assert_refused(Gguf::open(path(1)), words);
    }
    assert_refused(open(&part(sample(), 0).to_bytes()), "names like NAME-00001-of-00002.gguf");
}
