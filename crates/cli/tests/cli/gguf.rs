//! `anywarp gguf inspect`.

use anywarp_gguf::{TensorType, Writer};
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, fails, succeeds};

fn sample() -> Writer {
    let writer =
        Writer::new().set("name", "a\u{1b}b").set("small", 1e-5f32).set("nested", vec![vec![-1i8; 9]]);
    writer.tensor("w", TensorType::Q8_0, &[32, 2], &[0; 68])
}

#[test]
fn text_is_cut_short_and_json_is_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("m.gguf", sample().to_bytes());
    let text = succeeds(&mut sandbox.anywarp("gguf inspect m.gguf --load"));
    for words in [r#""a\u{1b}b""#, "[[-1, -1, -1, -1, -1...]]", "64 parameters", "Q8_0", "loaded to cpu"] {
        assert!(text.contains(words), "{text}");
    }
    let report: Value = succeeds(&mut sandbox.anywarp("gguf inspect m.gguf --json --load")).parse().unwrap();
    assert_eq!(report["metadata"], json!({ "name": "a\u{1b}b", "small": 1e-5, "nested": [vec![-1; 9]] }));
    assert_eq!(report["tensors"][0]["dimensions"], json!([32, 2]));
    assert_eq!(report["load"]["copied_bytes"], 0);
}

#[test]
fn any_type_is_listed_but_only_some_load() {
    let sandbox = Sandbox::new();
    sandbox.write("m.gguf", sample().tensor("rare", TensorType::IQ4_NL, &[32], &[0; 18]).to_bytes());
    assert!(succeeds(&mut sandbox.anywarp("gguf inspect m.gguf")).contains("IQ4_NL"));
    fails(&mut sandbox.anywarp("gguf inspect m.gguf --load"), &["`rare`", "IQ4_NL"]);
    sandbox.write("cut.gguf", &sample().to_bytes()[..200]);
    fails(&mut sandbox.anywarp("gguf inspect cut.gguf"), &["cut.gguf", "tensor `w`", "truncated"]);
}
