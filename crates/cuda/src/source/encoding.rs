//! Clang reads UTF-8, with or without a byte-order mark, and passes Latin-1 through as gcc does.
//! Only the wide encodings need converting.

/// The text as UTF-8, if it is in UTF-16 or UTF-32.
pub fn narrow(bytes: &[u8]) -> Option<Vec<u8>> {
    // Without a mark, the zero bytes beside a first ASCII character give the encoding away.
    let (width, big_endian) = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [1..=0x7f, 0, 0, 0, ..] => (4, false),
        [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, 1..=0x7f, ..] => (4, true),
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => (2, false),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => (2, true),
        _ => return None,
    };
    let units = bytes.chunks_exact(width).map(|unit| {
        let append = |value: u32, byte: &u8| value << 8 | u32::from(*byte);
        if big_endian { unit.iter().fold(0, append) } else { unit.iter().rev().fold(0, append) }
    });
    let text: String = if width == 2 {
        String::from_utf16_lossy(&units.map(|unit| unit as u16).collect::<Vec<_>>())
    } else {
        units.map(|unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    };
    Some(text.trim_start_matches('\u{feff}').into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "// é 😀\r\nint x;";

    #[test]
    fn every_wide_encoding_is_converted() {
        for text in [TEXT.to_owned(), format!("\u{feff}{TEXT}")] {
            let encodings: [Vec<u8>; 4] = [
                text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
                text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
                text.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(),
                text.chars().flat_map(|c| u32::from(c).to_be_bytes()).collect(),
            ];
            for bytes in encodings {
                assert_eq!(narrow(&bytes).unwrap(), TEXT.as_bytes());
            }
        }
    }

    #[test]
    fn narrow_text_is_left_alone() {
        for bytes in [&b""[..], b"x", b"// caf\xe9", b"\xef\xbb\xbfint x;"] {
            assert_eq!(narrow(bytes), None);
        }
    }
}
