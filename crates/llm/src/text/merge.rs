//! Turns a word into tokens, by joining the best pair of neighbours again and again.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::vocabulary::{Spelling, Vocabulary, spell_byte};

/// Which pair is best. The lowest rank wins, and of equals the leftmost.
pub enum Merges {
    /// BPE lists its pairs.
    Listed {
        /// The rank of each pair of ids, and the id that they make.
        pairs: FxHashMap<(u32, u32), (u32, u32)>,
        /// Whether a word that is a token is taken as it is.
        takes_whole_words: bool,
    },
    /// SentencePiece joins any pair that spells a token. This is each token's rank.
    Scored(Vec<u32>),
}

impl Merges {
    /// A pair that is not of tokens, or makes none, can never apply and is left out.
    pub fn listed<S: AsRef<str>>(
        vocabulary: &Vocabulary,
        list: impl Iterator<Item = (S, Option<S>)>,
        takes_whole_words: bool,
    ) -> Merges {
        let (mut pairs, mut joined) = (FxHashMap::default(), String::new());
        let mut look_up = |(first, second): (S, Option<S>)| {
            let (left, right) = match &second {
                Some(second) => (first.as_ref(), second.as_ref()),
                None => first.as_ref().split_once(' ')?,
            };
            joined.clear();
            joined.extend([left, right]);
            Some(((vocabulary.id(left)?, vocabulary.id(right)?), vocabulary.id(&joined)?))
        };
        for (rank, merge) in (0..).zip(list) {
            if let Some((pair, id)) = look_up(merge) {
                pairs.entry(pair).or_insert((rank, id));
            }
        }
        Merges::Listed { pairs, takes_whole_words }
    }

    /// A higher score is a lower rank.
    pub fn scored(scores: &[f32]) -> Merges {
        // Adding zero makes -0 equal to 0.
        let rank = |score: &f32| match (score + 0.0).to_bits() {
            bits if bits >> 31 == 1 => bits,
            bits => i32::MAX as u32 - bits,
        };
        Merges::Scored(scores.iter().map(rank).collect())
    }
}

/// A stretch of the word. It is empty once it has joined the one before it.
#[derive(Clone, Copy)]
struct Symbol {
    start: usize,
    end: usize,
    id: Option<u32>,
    previous: Option<usize>,
    next: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    rank: u32,
    left: usize,
    /// Where the pair ended when it was queued, which tells whether either side has changed since.
    end: usize,
    id: u32,
}

/// Keeps its working memory from word to word.
pub struct Merger<'a> {
    vocabulary: &'a Vocabulary,
    merges: &'a Merges,
    symbols: Vec<Symbol>,
    queue: BinaryHeap<Reverse<Candidate>>,
}

impl<'a> Merger<'a> {
    pub fn new(vocabulary: &'a Vocabulary, merges: &'a Merges) -> Merger<'a> {
        Merger { vocabulary, merges, symbols: Vec::new(), queue: BinaryHeap::new() }
    }

    pub fn encode(&mut self, word: &str, ids: &mut Vec<u32>) {
        if let Some(id) = self.whole_word(word) {
            return ids.push(id);
        }
        self.cut(word);
        (0..self.symbols.len()).for_each(|left| self.offer(word, left));
        while let Some(Reverse(candidate)) = self.queue.pop() {
            self.join(word, candidate);
        }
        for symbol in self.symbols.iter().filter(|symbol| symbol.start < symbol.end) {
            // A byte that has no token is dropped, as in llama.cpp.
            let bytes = word.as_bytes()[symbol.start..symbol.end].iter();
            match symbol.id {
                Some(id) => ids.push(id),
                None => ids.extend(bytes.filter_map(|&byte| self.vocabulary.byte_id(byte))),
            }
        }
    }

    fn whole_word(&self, word: &str) -> Option<u32> {
        let Merges::Listed { takes_whole_words: true, .. } = self.merges else { return None };
        match self.vocabulary.spelling() {
            Spelling::Bytes => self.vocabulary.id(&word.bytes().map(spell_byte).collect::<String>()),
            Spelling::Characters => self.vocabulary.id(word),
        }
    }

    fn cut(&mut self, word: &str) {
        let (vocabulary, symbols) = (self.vocabulary, &mut self.symbols);
        symbols.clear();
        let mut push = |start, end, id| {
            symbols.push(Symbol {
                start,
                end,
                id,
                previous: symbols.len().checked_sub(1),
                next: symbols.len() + 1,
            });
        };
        match vocabulary.spelling() {
            Spelling::Bytes => {
                word.bytes().enumerate().for_each(|(at, it)| push(at, at + 1, vocabulary.byte_id(it)))
            }
            Spelling::Characters => word.char_indices().for_each(|(at, it)| {
                let end = at + it.len_utf8();
                push(at, end, vocabulary.id(&word[at..end]));
            }),
        }
    }

    /// Queues the symbol at `left` with the one after it, if they can join.
    fn offer(&mut self, word: &str, left: usize) {
        let first = self.symbols[left];
        let Some(second) = self.symbols.get(first.next) else { return };
        let found = match self.merges {
            Merges::Listed { pairs, .. } => {
                first.id.zip(second.id).and_then(|pair| pairs.get(&pair).copied())
            }
            Merges::Scored(ranks) => {
                let id = word.get(first.start..second.end).and_then(|text| self.vocabulary.id(text));
                id.and_then(|id| Some((*ranks.get(id as usize)?, id)))
            }
        };
        self.queue.extend(found.map(|(rank, id)| Reverse(Candidate { rank, left, end: second.end, id })));
    }

    fn join(&mut self, word: &str, Candidate { left, end, id, .. }: Candidate) {
        let first = self.symbols[left];
        let is_current = |second: &&mut Symbol| first.start < first.end && second.end == end;
        let Some(second) = self.symbols.get_mut(first.next).filter(is_current) else { return };
        let next = second.next;
        second.end = second.start;
        self.symbols[left] = Symbol { end, id: Some(id), next, ..first };
        if let Some(after) = self.symbols.get_mut(next) {
            after.previous = Some(left);
        }
        first.previous.into_iter().chain([left]).for_each(|left| self.offer(word, left));
    }
}
