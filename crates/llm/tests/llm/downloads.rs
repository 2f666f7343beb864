use std::fs;
use std::sync::{Arc, Mutex};

use anywarp_gguf::{Gguf, Writer};
use anywarp_llm::{Hub, Source};
use tempfile::TempDir;

use crate::assert_refused;
use crate::folders::sharded;
use crate::mock_hub::{self, State};

fn serve(state: State) -> (Hub, Arc<Mutex<State>>, TempDir) {
    let ((url, state), cache) = (mock_hub::start(state), tempfile::tempdir().unwrap());
    (Hub::new(&url, cache.path()), state, cache)
}

#[test]
fn a_model_is_downloaded_once_into_the_usual_layout() {
    let (hub, state, cache) =
        serve(State { files: [sharded(), vec![("unused.bin", vec![0])]].concat(), ..State::default() });
    let folder = cache.path().join("models--owner--model");
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| assert_eq!(hub.fetch("owner/model").unwrap(), folder.join("snapshots/abc123")));
        }
    });
    assert_eq!(state.lock().unwrap().log.len(), sharded().len());
    assert_eq!(fs::read_to_string(folder.join("refs/main")).unwrap(), "abc123");

    let offline = Hub::new("no-such-scheme://", cache.path());
    assert_eq!(Source::open(offline.fetch("hf://owner/model").unwrap()).unwrap().names().len(), 5);
    fs::remove_file(folder.join("snapshots/abc123/2.safetensors")).unwrap();
    assert_refused(offline.fetch("owner/model"), "cannot download");
}

#[test]
fn a_broken_download_is_never_used_and_resumes() {
    for ignores_ranges in [false, true] {
        let (hub, state, _cache) =
            serve(State { files: sharded(), breaks_at: Some(3000), ..State::default() });
        (0..2).for_each(|_| assert_refused(hub.fetch("owner/model"), "2.safetensors: curl: (18)"));
        *state.lock().unwrap() = State { files: sharded(), ignores_ranges, ..State::default() };
        let folder = hub.fetch("owner/model").unwrap();
        sharded()
            .iter()
            .for_each(|(name, contents)| assert_eq!(&fs::read(folder.join(name)).unwrap(), contents));
        assert_eq!(
            state.lock().unwrap().log[0],
            ("2.safetensors".into(), if ignores_ranges { 0 } else { 3000 })
        );
    }
}

#[test]
fn a_partial_file_that_is_too_long_is_replaced() {
    let (hub, _, cache) = serve(State { files: sharded(), ..State::default() });
    let snapshot = cache.path().join("models--owner--model/snapshots/abc123");
    fs::create_dir_all(&snapshot).unwrap();
    fs::write(snapshot.join("config.json.incomplete"), [b'x'; 9999]).unwrap();
    assert_eq!(Source::open(hub.fetch("owner/model").unwrap()).unwrap().config().hidden, 32);
}

#[test]
fn refusals_say_what_to_do() {
    let (hub, state, cache) = serve(State { files: sharded(), token: Some("secret"), ..State::default() });
    assert_refused(hub.fetch("owner/modle"), "check the spelling");
    assert_eq!(fs::read_dir(&cache).unwrap().count(), 0);
    assert_refused(hub.fetch("owner/../model"), "no model's name");
    assert_refused(hub.fetch("owner/model"), "is gated");
    assert_refused(hub.fetch("owner/model:Q4_0"), "has no GGUF files");
    assert!(hub.token("secret\n").fetch("owner/model").is_ok());
    assert_eq!(state.lock().unwrap().log.len(), sharded().len());
}

#[test]
fn another_architecture_is_refused_before_its_weights() {
    let files = [vec![("config.json", br#"{"model_type": "bert"}"#.to_vec())], sharded()].concat();
    let (hub, state, _cache) = serve(State { files, ..State::default() });
    assert_refused(hub.fetch("owner/model"), "the architecture \"bert\"");
    assert_eq!(state.lock().unwrap().log.len(), 1);
}

#[test]
fn a_gguf_file_is_chosen_by_type_or_name() {
    let part = |index: u16| {
        Writer::new().set("split.no", index).set("split.count", 2u16).set("split.tensors.count", 0)
    };
    let files = vec![
        ("m-BF16.gguf", Writer::new().to_bytes()),
        ("m-F16.gguf", Writer::new().to_bytes()),
        ("big/m-q8_0-00001-of-00002.gguf", part(0).to_bytes()),
        ("big/m-q8_0-00002-of-00002.gguf", part(1).to_bytes()),
    ];
    let (hub, _, cache) = serve(State { files, ..State::default() });
    assert_refused(hub.fetch("owner/model"), "has several GGUF files");
    assert_refused(hub.fetch("owner/model:Q4_0"), "has no Q4_0, but has m-BF16.gguf, m-F16.gguf");
    for hub in [hub, Hub::new("no-such-scheme://", cache.path())] {
        assert!(hub.fetch("owner/model:f16").unwrap().ends_with("m-F16.gguf"));
        assert!(hub.fetch("owner/model/m-BF16.gguf").unwrap().ends_with("m-BF16.gguf"));
        assert_eq!(Gguf::open(hub.fetch("owner/model:Q8_0").unwrap()).unwrap().parts(), 2);
    }
}
