//! Buffers of 64-bit words in several layouts, which notice a write outside their words.

use std::cell::Cell;

use oxmpi_core::Buffer;
use oxmpi_datatype::{Datatype, Op, Primitive};

/// What fills every word that nothing should write.
pub const BLANK: u64 = 0xB1A4_B1A4_B1A4_B1A4;

/// How words lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    /// Every third word, with a lower bound that is not 0.
    Strided,
    /// With a negative extent.
    Backwards,
    /// Plain, but counted in bytes.
    Bytes,
}

impl Style {
    pub const ALL: [Self; 4] = [Self::Plain, Self::Strided, Self::Backwards, Self::Bytes];

    pub fn datatype(self) -> Datatype {
        let word = Datatype::of(Primitive::Uint64);
        match self {
            Self::Plain => word,
            Self::Strided => word.hindexed(&[(1, 8)]).unwrap().resized(0, 24).unwrap(),
            Self::Backwards => word.resized(0, -8).unwrap(),
            Self::Bytes => Datatype::BYTE,
        }
    }

    /// The elements that make `words` words.
    pub fn count(self, words: usize) -> usize {
        if self == Self::Bytes { 8 * words } else { words }
    }
}

pub struct Memory {
    pub style: Style,
    pub datatype: Datatype,
    words: usize,
    cells: Vec<Cell<u64>>,
}

impl Memory {
    pub fn new(style: Style, words: usize) -> Self {
        let cells =
            vec![Cell::new(BLANK); if style == Style::Strided { 3 * words } else { words } + 2];
        Self { style, datatype: style.datatype(), words, cells }
    }

    fn cell(&self, word: usize) -> usize {
        match self.style {
            Style::Plain | Style::Bytes => 1 + word,
            Style::Strided => 2 + 3 * word,
            Style::Backwards => self.words - word,
        }
    }

    pub fn base(&self) -> *mut u8 {
        let first = if self.style == Style::Backwards { self.words } else { 1 };
        self.cells.as_ptr().wrapping_add(first).cast_mut().cast()
    }

    /// The description of a buffer here, whose count covers `words` words.
    pub fn buffer(&self, words: usize) -> Buffer<'_> {
        Buffer { base: self.base(), count: self.style.count(words), datatype: &self.datatype }
    }

    pub fn fill(&self, values: &[u64]) {
        assert_eq!(values.len(), self.words);
        values.iter().enumerate().for_each(|(word, &value)| self.cells[self.cell(word)].set(value));
    }

    pub fn values(&self) -> Vec<u64> {
        let mut rest: Vec<_> = self.cells.iter().map(Cell::get).collect();
        let values = (0..self.words)
            .map(|word| std::mem::replace(&mut rest[self.cell(word)], BLANK))
            .collect();
        assert!(rest.iter().all(|&gap| gap == BLANK), "a byte outside the buffer was written");
        values
    }
}

/// How words are reduced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// The predefined sum.
    Sum,
    /// A user's sum.
    UserSum,
    /// Composes maps `x -> a * x + b`, which is associative but not commutative.
    Compose,
}

impl Arithmetic {
    pub const ALL: [Self; 3] = [Self::Sum, Self::UserSum, Self::Compose];

    pub fn apply(self, left: u64, right: u64) -> u64 {
        if self != Self::Compose {
            return left.wrapping_add(right);
        }
        // Odd factors keep every term's trace in the result.
        let [(a, b), (c, d)] = [left, right].map(|map| ((map >> 32) as u32 | 1, map as u32));
        u64::from(a.wrapping_mul(c)) << 32 | u64::from(c.wrapping_mul(b).wrapping_add(d))
    }

    pub fn op(self) -> Op {
        if self == Self::Sum {
            return Op::SUM;
        }
        Op::user(self == Self::UserSum, move |left, right, count, datatype| {
            for element in 0..count as isize {
                let offset = datatype.true_lower_bound() + element * datatype.extent();
                // SAFETY: both buffers hold `count` elements, each one aligned word at its bound.
                unsafe {
                    let out = right.wrapping_offset(offset).cast::<u64>();
                    *out = self.apply(*left.wrapping_offset(offset).cast::<u64>(), *out);
                }
            }
        })
    }
}
