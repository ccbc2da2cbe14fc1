//! A type map's totals: its size and bounds, by MPI's rules.

use crate::error::{Result, fit};
use crate::primitive::{Format, Primitive};

/// One end of a type's extent.
#[derive(Clone, Copy)]
struct Bound {
    at: isize,
    origin: Origin,
}

/// What set a bound. A later variant overrides an earlier one, whatever their displacements.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Nothing,
    Data,
    Marker,
}

impl Bound {
    const UNSET: Self = Self { at: 0, origin: Origin::Nothing };

    fn moved(self, by: i128) -> Result<Self> {
        if self.origin == Origin::Nothing {
            return Ok(self);
        }
        Ok(Self { at: fit(self.at as i128 + by)?, ..self })
    }

    fn lower(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |bound| (bound.origin, std::cmp::Reverse(bound.at)))
    }

    fn higher(self, other: Self) -> Self {
        std::cmp::max_by_key(self, other, |bound| (bound.origin, bound.at))
    }
}

/// What the basic elements of a type are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Nothing,
    Only(Primitive),
    Mixed,
}

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub size: usize,
    /// How many basic elements there are, and their size in external32. Neither exceeds `size`.
    pub elements: usize,
    pub external_size: usize,
    pub content: Content,
    /// Whether each byte of data lies above the one before it.
    pub is_ascending: bool,
    alignment: usize,
    lower: Bound,
    upper: Bound,
    true_lower: Bound,
    true_upper: Bound,
}

impl Shape {
    pub const EMPTY: Self = Self {
        size: 0,
        elements: 0,
        external_size: 0,
        content: Content::Nothing,
        is_ascending: true,
        alignment: 1,
        lower: Bound::UNSET,
        upper: Bound::UNSET,
        true_lower: Bound::UNSET,
        true_upper: Bound::UNSET,
    };

    pub const fn of(primitive: Primitive) -> Self {
        const fn data(at: usize) -> Bound {
            Bound { at: at as isize, origin: Origin::Data }
        }
        let size = primitive.size();
        let (elements, alignment, end) = match primitive.format() {
            Format::One(scalar) | Format::Two(scalar) => (1, scalar.size(), size),
            Format::Pair(value, index) => {
                let index_at = value.size().next_multiple_of(index.size());
                (2, index_at, index_at + index.size())
            }
            Format::Marker => {
                let marker = Bound { at: 0, origin: Origin::Marker };
                return match primitive {
                    Primitive::LowerBound => Self { lower: marker, upper: data(0), ..Self::EMPTY },
                    _ => Self { lower: data(0), upper: marker, ..Self::EMPTY },
                };
            }
        };
        Self {
            size,
            elements,
            external_size: primitive.external_size(),
            content: Content::Only(primitive),
            is_ascending: true,
            // Every index has four bytes, or is as wide as its value.
            alignment,
            lower: data(0),
            upper: data(end.next_multiple_of(alignment)),
            true_lower: data(0),
            true_upper: data(end),
        }
    }

    #[inline]
    pub const fn lower_bound(&self) -> isize {
        self.lower.at
    }

    #[inline]
    pub const fn extent(&self) -> isize {
        self.upper.at - self.lower.at
    }

    #[inline]
    pub const fn true_lower_bound(&self) -> isize {
        self.true_lower.at
    }

    #[inline]
    pub const fn true_extent(&self) -> isize {
        self.true_upper.at - self.true_lower.at
    }

    /// `count` copies, the first at `offset` and the rest `stride` bytes apart.
    pub fn repeated(&self, count: usize, stride: isize, offset: isize) -> Result<Self> {
        if count == 0 {
            // Kept so that a reduction still applies to an empty array.
            return Ok(Self { content: self.content, ..Self::EMPTY });
        }
        let reach = fit((count - 1) as i128 * stride as i128)?;
        let offset = offset as i128;
        let ends = (offset + reach.min(0) as i128, offset + reach.max(0) as i128);
        self.spread(count, ends, count == 1 || self.is_cleared_by(stride as i128))
    }

    /// Whether a copy that lies `step` bytes further on has all of its data above this one's.
    pub fn is_cleared_by(&self, step: i128) -> bool {
        step >= self.clearance()
    }

    /// The least such step.
    pub fn clearance(&self) -> i128 {
        self.true_upper.at as i128 - self.true_lower.at as i128
    }

    /// `count` copies, of which the lowest lies at `down` and the highest at `up`. `count` is not 0.
    pub fn spread(
        &self,
        count: usize,
        (down, up): (i128, i128),
        are_in_order: bool,
    ) -> Result<Self> {
        Ok(Self {
            size: fit(self.size as i128 * count as i128)? as usize,
            elements: self.elements * count,
            external_size: self.external_size * count,
            is_ascending: self.is_ascending && (self.size == 0 || are_in_order),
            lower: self.lower.moved(down)?,
            upper: self.upper.moved(up)?,
            true_lower: self.true_lower.moved(down)?,
            true_upper: self.true_upper.moved(up)?,
            ..*self
        })
    }

    /// This type map followed by `other`.
    pub fn joined(&self, other: &Self) -> Result<Self> {
        Ok(Self {
            size: fit(self.size as i128 + other.size as i128)? as usize,
            elements: self.elements + other.elements,
            external_size: self.external_size + other.external_size,
            content: match (self.size, other.size) {
                (0, 0) if other.content == Content::Nothing => self.content,
                (0, _) => other.content,
                (_, 0) => self.content,
                _ if self.content == other.content => self.content,
                _ => Content::Mixed,
            },
            is_ascending: self.is_ascending
                && other.is_ascending
                && (self.size == 0 || other.size == 0 || other.true_lower.at >= self.true_upper.at),
            alignment: self.alignment.max(other.alignment),
            lower: self.lower.lower(other.lower),
            upper: self.upper.higher(other.upper),
            true_lower: self.true_lower.lower(other.true_lower),
            true_upper: self.true_upper.higher(other.true_upper),
        })
    }

    pub fn resized(&self, lower_bound: isize, extent: isize) -> Result<Self> {
        let upper_bound = fit(lower_bound as i128 + extent as i128)?;
        Ok(Self {
            lower: Bound { at: lower_bound, origin: Origin::Marker },
            upper: Bound { at: upper_bound, origin: Origin::Marker },
            ..*self
        })
    }

    /// Pads an unmarked extent to the strictest alignment, and checks that both extents fit.
    pub fn finished(mut self) -> Result<Self> {
        if self.upper.origin == Origin::Data {
            let extent = self.upper.at as i128 - self.lower.at as i128;
            self.upper = self.upper.moved((-extent).rem_euclid(self.alignment as i128))?;
        }
        fit(self.upper.at as i128 - self.lower.at as i128)?;
        fit(self.true_upper.at as i128 - self.true_lower.at as i128)?;
        Ok(self)
    }
}
