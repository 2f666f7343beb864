use anywarp::{Error, cuda_to_ptx};

#[test]
fn flags_apply_and_the_source_has_a_stable_name() {
    let source = "__global__ void mark(int* out) { *out = MARK; }";
    for mark in ["12345", "54321"] {
        let ptx = cuda_to_ptx(source, &["-D", &format!("MARK={mark}")]).unwrap();
        assert!(ptx.contains(mark), "{ptx}");
        assert!(ptx.contains("\"source.cu\"") || ptx.contains("\"./source.cu\""), "{ptx}");
    }
}

#[test]
fn an_error_gives_the_line() {
    let error = cuda_to_ptx("\n__global__ void broken() { nonsense; }", &[]).unwrap_err();
    assert!(matches!(&error, Error::Compile(text) if text.starts_with("source.cu:2:")), "{error}");
}

#[test]
fn a_bad_flag_is_named() {
    let error = cuda_to_ptx("", &["--frobnicate"]).unwrap_err();
    assert!(matches!(&error, Error::InvalidArgument(text) if text.contains("--frobnicate")), "{error}");
}
