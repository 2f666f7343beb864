//! The tokens: their ids, bytes and kinds, and where special ones stand in a text.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

/// SentencePiece's space.
pub const SPACE_MARK: char = '▁';

/// Many files do not say that these end a text or a turn, and some not even that they are special.
const USUAL_ENDS: &[&str] = &[
    "<|endoftext|>",
    "<|end_of_text|>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end|>",
    "<end_of_turn>",
    "<EOT>",
    "▁<EOT>",
    "<｜end▁of▁sentence｜>",
    "<|fim_pad|>",
    "<|repo_name|>",
    "<|file_sep|>",
];

/// How ordinary tokens are written in the file.
#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// As in GPT-2: a printable character for each byte.
    Bytes,
    /// As in SentencePiece: text with [`SPACE_MARK`], and tokens like `<0x0A>` for what is not covered.
    Characters,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ordinary,
    /// Matched whole before the text is split, and shown as written.
    Added,
    /// Matched likewise, and never shown.
    Control,
    Unused,
}

pub enum Fragment<'a> {
    Text(&'a str),
    Token(u32),
}

struct Special {
    text: Box<str>,
    id: u32,
    /// Whether it swallows the white space before it, and that after it.
    strips: [bool; 2],
}

pub struct Vocabulary {
    spelling: Spelling,
    /// By spelling.
    ids: FxHashMap<Box<str>, u32>,
    kinds: Vec<Kind>,
    /// What all the tokens stand for, end to end, and where each starts.
    bytes: Vec<u8>,
    starts: Vec<usize>,
    /// The token for each single byte. Some vocabularies lack a few.
    byte_ids: [Option<u32>; 256],
    /// By first byte, the longest first.
    specials: Vec<Vec<Special>>,
    usual_ends: Vec<u32>,
}

impl Vocabulary {
    pub fn new(spelling: Spelling, capacity: usize) -> Vocabulary {
        Vocabulary {
            spelling,
            ids: FxHashMap::with_capacity_and_hasher(capacity, Default::default()),
            kinds: Vec::new(),
            bytes: Vec::new(),
            starts: vec![0],
            byte_ids: [None; 256],
            specials: (0..256).map(|_| Vec::new()).collect(),
            usual_ends: Vec::new(),
        }
    }

    /// Adds the next id.
    pub fn push(&mut self, text: &str, mut kind: Kind, strips: [bool; 2]) {
        let id = self.len() as u32;
        // In Qwen2, `</s>` is an ordinary piece of HTML.
        if USUAL_ENDS.contains(&text) || (text == "</s>" && kind == Kind::Control) {
            kind = Kind::Control;
            self.usual_ends.push(id);
        }
        if let Some(byte) = self.single_byte(text) {
            self.byte_ids[usize::from(byte)] = Some(id);
        }
        match (kind, self.spelling, self.single_byte(text)) {
            (Kind::Added | Kind::Control, ..) => self.push_special(Special { text: text.into(), id, strips }),
            (.., Some(byte)) => self.bytes.push(byte),
            (_, Spelling::Characters, _) => self.bytes.extend(text.replace(SPACE_MARK, " ").bytes()),
            (_, Spelling::Bytes, _) if text.chars().all(|it| byte_spelled(it).is_some()) => {
                self.bytes.extend(text.chars().filter_map(byte_spelled));
            }
            (_, Spelling::Bytes, _) => self.bytes.extend(text.bytes()),
        }
        self.starts.push(self.bytes.len());
        self.kinds.push(kind);
        self.ids.insert(text.into(), id);
    }

    fn push_special(&mut self, special: Special) {
        self.bytes.extend(special.text.bytes());
        if let Some(first) = special.text.bytes().next() {
            let list = &mut self.specials[usize::from(first)];
            let place = list.partition_point(|it| Reverse(it.text.len()) <= Reverse(special.text.len()));
            list.insert(place, special);
        }
    }

    fn single_byte(&self, text: &str) -> Option<u8> {
        match self.spelling {
            Spelling::Bytes => byte_spelled(text.parse().ok()?),
            Spelling::Characters => u8::from_str_radix(text.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok(),
        }
    }

    pub fn spelling(&self) -> Spelling {
        self.spelling
    }

    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    pub fn id(&self, spelling: &str) -> Option<u32> {
        self.ids.get(spelling).copied()
    }

    pub fn byte_id(&self, byte: u8) -> Option<u32> {
        self.byte_ids[usize::from(byte)]
    }

    pub fn bytes(&self, id: u32) -> &[u8] {
        self.starts.get(id as usize..id as usize + 2).map_or(&[], |ends| &self.bytes[ends[0]..ends[1]])
    }

    pub fn is_shown(&self, id: u32) -> bool {
        matches!(self.kinds.get(id as usize), Some(Kind::Ordinary | Kind::Added))
    }

    pub fn is_usual_end(&self, id: u32) -> bool {
        self.usual_ends.contains(&id)
    }

    /// Cuts `text` at its special tokens. No stretch of text is empty.
    pub fn fragments<'a>(&self, mut text: &'a str, finds_controls: bool) -> Vec<Fragment<'a>> {
        let stretch = |text: &'a str| (!text.is_empty()).then_some(Fragment::Text(text));
        let mut fragments = Vec::new();
        while let Some((start, special)) = self.find_special(text.as_bytes(), finds_controls) {
            let (before, after) = (&text[..start], &text[start + special.text.len()..]);
            fragments.extend(stretch(if special.strips[0] { before.trim_end() } else { before }));
            fragments.push(Fragment::Token(special.id));
            text = if special.strips[1] { after.trim_start() } else { after };
        }
        fragments.extend(stretch(text));
        fragments
    }

    fn find_special(&self, text: &[u8], finds_controls: bool) -> Option<(usize, &Special)> {
        text.iter().enumerate().find_map(|(start, &first)| {
            let is_here = |special: &&Special| {
                text[start..].starts_with(special.text.as_bytes())
                    && (finds_controls || self.kinds[special.id as usize] != Kind::Control)
            };
            Some((start, self.specials[usize::from(first)].iter().find(is_here)?))
        })
    }
}

/// GPT-2 spells a printable Latin-1 byte as itself, and the others in turn from U+0100.
pub fn spell_byte(byte: u8) -> char {
    let code = match u32::from(byte) {
        code @ 0..=0x20 => code + 0x100,
        code @ 0x7f..=0xa0 => code - 0x7f + 0x121,
        0xad => 0x143,
        code => code,
    };
    char::from_u32(code).unwrap_or_default()
}

fn byte_spelled(character: char) -> Option<u8> {
    let byte = match u32::from(character) {
        code @ 0x121..=0x142 => (code - 0x121 + 0x7f) as u8,
        0x143 => 0xad,
        code => code as u8,
    };
    (spell_byte(byte) == character).then_some(byte)
}
