use serde_json::Value;

use crate::sandbox::{Sandbox, fails, succeeds};

const SMALL: &str = "bench gemm --only 127x129x131";

#[test]
fn a_case_has_a_rate_a_path_and_its_peers_rate() {
    let sandbox = Sandbox::new();
    let answers = r#"while read -r line; do case $line in *plan*) echo [0.5] ;; *) echo '{"name":"slow"}' ;; esac; done"#;
    let python = sandbox.script("python", answers);
    let report = succeeds(sandbox.anywarp(SMALL).arg("--json").env("ANYWARP_PYTHON", python));
    let report: Value = serde_json::from_str(&report).unwrap();
    let [case] = &report["cases"].as_array().unwrap()[..] else { panic!("{report}") };
    for timed in [case, &case["peer"]] {
        let work = timed["rate"].as_f64().unwrap() * timed["seconds"].as_f64().unwrap();
        assert!((work / (2e-9 * 127.0 * 129.0 * 131.0) - 1.0).abs() < 1e-9, "{case}");
    }
    assert_eq!((&case["peer"]["name"], &case["peer"]["seconds"]), (&"slow".into(), &0.5.into()));
    assert!(case["path"].as_str().unwrap().starts_with("cpu "));
    assert!(case["share_of_ceiling"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_wrong_filter_or_python_is_named() {
    let sandbox = Sandbox::new();
    fails(&mut sandbox.anywarp("bench gemm --only nothing"), &["--only", "f32 256x256x256 nn"]);
    fails(sandbox.anywarp(SMALL).env("ANYWARP_PYTHON", "/no/python"), &["ANYWARP_PYTHON", "/no/python"]);
}
