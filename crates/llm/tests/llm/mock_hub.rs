//! A model hub on the loopback interface, with the one model `owner/model`.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::folders::{Files, bytes};

#[derive(Default)]
pub struct State {
    pub files: Files,
    /// What a request for a file must carry.
    pub token: Option<&'static str>,
    /// The connection closes when it reaches this offset in a file.
    pub breaks_at: Option<usize>,
    pub ignores_ranges: bool,
    /// The name and first offset of each file that was asked for.
    pub log: Vec<(String, usize)>,
}

/// Gives its URL. It serves until the process ends.
pub fn start(state: State) -> (String, Arc<Mutex<State>>) {
    let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(state)));
    let started = (format!("http://{}", listener.local_addr().unwrap()), state.clone());
    std::thread::spawn(move || {
        listener.incoming().for_each(|it| serve(&it.unwrap(), &mut state.lock().unwrap()))
    });
    started
}

fn serve(mut stream: &TcpStream, state: &mut State) {
    let lines: Vec<String> =
        BufReader::new(stream).lines().map(Result::unwrap).take_while(|it| !it.is_empty()).collect();
    let header = |start: &str| lines.iter().find_map(|line| line.strip_prefix(start));
    let mut reply = |status: &str, length: usize, body: &[u8]| {
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n");
        // The client may have hung up on a refusal.
        let _ = stream.write_all(&[head.as_bytes(), body].concat());
    };
    let path = lines[0].split(' ').nth(1).unwrap();
    if path.starts_with("/api/models/owner/model/revision/main") {
        let files =
            state.files.iter().map(|(name, contents)| json!({ "rfilename": name, "size": contents.len() }));
        let listing = bytes(json!({ "sha": "abc123", "siblings": files.collect::<Vec<_>>() }));
        return reply("200 OK", listing.len(), &listing);
    }
    let is_allowed = state.token.is_none() || state.token == header("Authorization: Bearer ");
    let name = path.strip_prefix("/owner/model/resolve/abc123/").filter(|_| is_allowed);
    let Some((name, contents)) = state.files.iter().find(|file| Some(file.0) == name) else {
        return reply("401 Unauthorized", 0, &[]);
    };
    let range = header("Range: bytes=").filter(|_| !state.ignores_ranges);
    let (start, length) = (range.map_or(0, |it| it.trim_end_matches('-').parse().unwrap()), contents.len());
    state.log.push((name.to_string(), start));
    let end = state.breaks_at.unwrap_or(length).min(length);
    match start {
        0 => reply("200 OK", length, &contents[..end]),
        _ if start >= length => reply("416 Range Not Satisfiable", 0, &[]),
        _ => {
            let status =
                format!("206 Partial Content\r\nContent-Range: bytes {start}-{}/{length}", length - 1);
            reply(&status, length - start, &contents[start..end]);
        }
    }
}
