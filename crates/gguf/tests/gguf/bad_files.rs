use anywarp_gguf::{Gguf, TensorType, Writer};

use crate::{assert_refused, open, sample};

/// The sample, with `new` written `skip` bytes after the start of `mark`.
fn patched(mark: &str, skip: usize, new: &[u8]) -> Vec<u8> {
    let mut bytes = sample().to_bytes();
    let start = bytes.windows(mark.len()).rposition(|it| it == mark.as_bytes()).unwrap() + skip;
    bytes[start..start + new.len()].copy_from_slice(new);
    bytes
}

#[test]
fn every_truncation_is_called_one() {
    let bytes = sample().to_bytes();
    (0..bytes.len()).for_each(|length| assert_refused(open(&bytes[..length]), "truncated"));
}

#[test]
fn a_corrupt_field_is_named() {
    let huge = (u64::MAX - 31).to_le_bytes();
    for (bytes, words) in [
        (patched("GGUF", 4, &[1]), "the version is 1"),
        (patched("GGUF", 4, &[0, 0, 0, 3]), "big-endian"),
        (patched("GGUF", 8, &huge), "the tensor count claims"),
        (patched("GGUF", 16, &huge), "the metadata count claims"),
        (patched("GGUF", 24, &huge), "the key of metadata entry 0 claims"),
        (patched("flag", 0, &[0xff]), "the key of metadata entry 8 is not UTF-8"),
        (patched("flag", 4, &[13]), "`flag` has the unknown type 13"),
        (patched("flag", 8, &[2]), "`flag` has 2 for a bool"),
        (patched("nested", 14, &huge), "`nested` claims"),
        (
            patched("llama.context_length", 0, b"general.architecture"),
            "`general.architecture` is a duplicate",
        ),
        (patched("norm", 4, &[5]), "the shape of tensor `norm` has 5 dimensions"),
        (patched("norm", 8, &[0]), "the shape of tensor `norm` is [0], which has a zero dimension"),
        (patched("norm", 8, &huge), "overflows"),
        (patched("norm", 16, &[99]), "the type of tensor `norm` is 99"),
        (patched("norm", 16, &[2]), "a row of Q4_0 is a multiple of 32"),
        (patched("norm", 20, &[4]), "the offset of tensor `norm` is 4"),
        (patched("norm", 20, &[32]), "overlaps `token_embd.weight`"),
        (patched("norm", 20, &huge), "the data of tensor `norm`"),
        (sample().tensor("norm", TensorType::I8, &[1], &[0]).to_bytes(), "`norm` is a duplicate"),
        (sample().tensor("big", TensorType::I8, &[1 << 32; 2], &[]).to_bytes(), "overflows"),
        (Writer::new().alignment(0).to_bytes(), "`general.alignment` is 0"),
        (Writer::new().alignment(24).to_bytes(), "`general.alignment` is 24"),
        (Writer::new().set("general.alignment", "32").to_bytes(), "`general.alignment` has the type string"),
    ] {
        assert_refused(open(&bytes), words);
    }
}

#[test]
fn endless_nesting_does_not_overflow_the_stack() {
    let head = b"GGUF\x03\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0k\x09\0\0\0";
    let bytes = [head.to_vec(), b"\x09\0\0\0\x01\0\0\0\0\0\0\0".repeat(100_000)].concat();
    assert_refused(open(&bytes), "`k` nests arrays");
}

#[test]
fn other_files_are_told_apart() {
    assert_refused(
        open(b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"),
        "git lfs pull",
    );
    assert_refused(open(b"<!doctype html>"), "a web page");
    assert_refused(open(b"tjgg\x03\0\0\0"), "older GGML format");
    assert_refused(open(b"\x40\0\0\0\0\0\0\0{\"a\":"), "a safetensors file");
    assert_refused(open(b"hello"), "not a GGUF file");
    assert_refused(Gguf::open(env!("CARGO_MANIFEST_DIR")), "it is a folder");
    assert_refused(Gguf::open("absent.gguf"), "cannot read absent.gguf");
}
