//! Each row's bin in each column, which is all that the search sees of it.

use super::quarters::quarters;
use crate::kernels::parallel::{self, PIECE};
use crate::kernels::random::mix;
use crate::kernels::simd::vectorized;
use crate::table::Group;
use crate::table::column::Column;
use crate::table::levels::Levels;
use crate::table::values::Values;

/// The bins of this many numbers or flags share a word, so that they are hashed and moved as one.
const PER_WORD: usize = 8;
const BITS: usize = u32::BITS as usize / PER_WORD;

pub struct Codes {
    words: Vec<Vec<u32>>,
    texts: Vec<Levels>,
    /// Each column's index among the text columns, or among the others.
    places: Vec<usize>,
}

fn is_text(column: &Column) -> bool {
    matches!(column.values(), Values::Text(_))
}

impl Codes {
    pub fn new(group: &Group) -> Self {
        let (n_rows, mut counts) = (group.n_rows(), [0; 2]);
        let place = |column: &Column| {
            let count = &mut counts[usize::from(is_text(column))];
            std::mem::replace(count, *count + 1)
        };
        let places = group.features.iter().map(place).collect();
        let (texts, others): (Vec<Column>, Vec<Column>) = group.features.iter().partition(|column| is_text(column));
        let small = |&column: &Column| match column.values() {
            Values::Flags(bits) => column.flags(bits),
            _ => quarters(column),
        };
        let words = parallel::map(n_rows * others.len(), others.chunks(PER_WORD), |columns| {
            let mut words = vec![0; n_rows];
            for (nth, codes) in parallel::map(n_rows, columns, small).iter().enumerate() {
                vectorized!(_ => words.iter_mut().zip(codes).for_each(|(word, &code)| *word |= u32::from(code) << (BITS * nth)));
            }
            words
        });
        let rows: Vec<u32> = (0..if texts.is_empty() { 0 } else { n_rows as u32 }).collect();
        Self { words, texts: parallel::map(n_rows * texts.len(), texts, |column| Levels::new(column, &rows)), places }
    }

    /// A hash of each row's bins and label. Rows that share one are alike to the search.
    pub fn keys(&self, labeled: &[bool], seed: u64) -> Vec<u64> {
        let mut keys: Vec<u64> = labeled.iter().map(|&labeled| seed << 1 | u64::from(labeled)).collect();
        parallel::map(
            keys.len() * self.places.len(),
            keys.chunks_mut(PIECE).zip((0..).step_by(PIECE)),
            |(keys, first)| {
                vectorized!(_ => {
                    for Levels { levels, codes } in &self.texts {
                        keys.iter_mut().zip(&codes[first..]).for_each(|(key, &code)| *key = mix(*key ^ levels[code as usize].key, 0));
                    }
                    for words in &self.words {
                        keys.iter_mut().zip(&words[first..]).for_each(|(key, &word)| *key = mix(*key ^ u64::from(word) << 32, 0));
                    }
                });
            },
        );
        keys
    }

    /// Row `i` becomes what row `order[i]` was.
    pub fn reorder(&mut self, order: &[u32]) {
        let all = self.words.iter_mut().chain(self.texts.iter_mut().map(|text| &mut text.codes));
        parallel::map(order.len() * self.places.len(), all, |codes| {
            *codes = order.iter().map(|&row| codes[row as usize]).collect();
        });
    }

    /// The bins of a column of numbers or flags.
    pub fn small(&self, column: usize) -> Vec<u8> {
        let (words, shift) = (&self.words[self.places[column] / PER_WORD], BITS * (self.places[column] % PER_WORD));
        let mut codes = vec![0; words.len()];
        vectorized!(_ => codes.iter_mut().zip(words).for_each(|(code, word)| *code = (word >> shift) as u8 % (1 << BITS)));
        codes
    }

    pub fn text(&self, column: usize) -> &Levels {
        &self.texts[self.places[column]]
    }
}
