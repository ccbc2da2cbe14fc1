//! The tree of strides and lists that a plan is, and how it is built and simplified.

use std::borrow::Cow;
use std::mem;
use std::sync::Arc;

use crate::shape::Shape;
use crate::shared::Shared;

/// A list of at most this many runs is inlined in its parent, where runs can be merged or tiled.
pub(super) const SHORT_LIST: usize = 8;

/// `count` units, the first at `offset` and the rest `stride` bytes apart.
#[derive(Clone)]
pub(crate) struct Plan {
    pub(super) offset: isize,
    pub(super) count: usize,
    pub(super) stride: isize,
    /// The packed size of one unit.
    pub(super) unit: usize,
    /// A unit's parts, unless it is one run of bytes.
    pub(super) list: Option<Shared<List>>,
}

pub(super) enum List {
    /// Runs of `len` bytes at these displacements, which count in units of `scale` bytes.
    Gather {
        len: usize,
        displacements: Arc<[isize]>,
        scale: isize,
    },
    /// The offsets of runs.
    Runs(Cow<'static, [Part<isize>]>),
    Plans(Vec<Part<Plan>>),
}

/// A member of a list, whose packed bytes start where the one before ends.
#[derive(Clone)]
pub(super) struct Part<T> {
    pub(super) item: T,
    pub(super) end: usize,
}

/// The one predefined type with a hole in it.
static SHORT_INT: List =
    List::Runs(Cow::Borrowed(&[Part { item: 0, end: 2 }, Part { item: 4, end: 6 }]));

impl Plan {
    const fn run(offset: isize, len: usize) -> Self {
        Self { offset, count: 1, stride: 0, unit: len, list: None }
    }

    /// The plan of a predefined type, and equally of an array of them.
    pub const fn named(shape: &Shape) -> Self {
        let has_hole = shape.true_extent() != shape.size as isize;
        let list = if has_hole { Some(Shared::Static(&SHORT_INT)) } else { None };
        Self { offset: 0, count: 1, stride: shape.extent(), unit: shape.size, list }
    }

    fn of_list(list: List, size: usize) -> Self {
        Self { list: Some(Shared::new(list)), ..Self::run(0, size) }
    }

    fn size(&self) -> usize {
        self.count * self.unit
    }

    pub fn is_run(&self) -> bool {
        self.count == 1 && self.list.is_none()
    }

    pub fn moved(self, by: isize) -> Self {
        Self { offset: self.offset.wrapping_add(by), ..self }
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeated(&self, count: usize, stride: isize) -> Self {
        if count == 0 || self.size() == 0 {
            Self::run(0, 0)
        } else if count == 1 {
            self.clone()
        } else if self.is_run() && stride == self.unit as isize {
            Self::run(self.offset, self.unit * count)
        } else {
            let plan = self.array_of(stride);
            Self { count: plan.count * count, ..plan }
        }
    }

    /// The plan of an array of these, `stride` bytes apart. A copy may run past its `count`, into
    /// the following elements.
    pub fn array_of(&self, stride: isize) -> Self {
        if self.count == 1 {
            return Self { stride, ..self.clone() };
        }
        if self.stride.checked_mul(self.count as isize) == Some(stride) {
            return self.clone();
        }
        let list = match self.short_runs() {
            Some(runs) => List::Runs(parts(&runs, |run| run.offset).into()),
            None => List::Plans(vec![Part { item: self.clone(), end: self.size() }]),
        };
        Self { stride, ..Self::of_list(list, self.size()) }
    }

    /// A copy at each displacement, which counts in units of `scale` bytes.
    pub fn placed(&self, displacements: &Arc<[isize]>, scale: isize) -> Self {
        let offset = |&at: &isize| self.offset.wrapping_add(at.wrapping_mul(scale));
        if !self.is_run() || self.unit == 0 || displacements.len() <= SHORT_LIST {
            let copy = |at| Self { offset: offset(at), ..self.clone() };
            return displacements.iter().map(copy).collect::<Sequence>().finish();
        }
        let (len, count) = (self.unit, displacements.len());
        let step = |pair: &[isize]| pair[1].wrapping_sub(pair[0]).wrapping_mul(scale);
        let steps = || displacements.windows(2).map(step);
        let stride = step(displacements);
        if steps().all(|step| step == stride) {
            return Self::run(offset(&displacements[0]), len).repeated(count, stride);
        }
        // Runs of one length copy faster than mixed ones, unless merging saves most of the copies.
        if steps().filter(|&step| step != len as isize).nth(count / 4).is_none() {
            return Self::of_runs(displacements.iter().map(|at| (offset(at), len)));
        }
        let list = List::Gather { len, displacements: displacements.clone(), scale };
        Self::of_list(list, len * count).moved(self.offset)
    }

    /// Blocks of copies that lie `stride` bytes apart, each with a length and an offset.
    pub fn blocks(&self, blocks: impl Iterator<Item = (usize, isize)>, stride: isize) -> Self {
        if self.is_run() && stride == self.unit as isize {
            let run = |(len, at)| (self.offset.wrapping_add(at), len * self.unit);
            return Self::of_runs(blocks.map(run));
        }
        blocks.map(|(len, at)| self.repeated(len, stride).moved(at)).collect::<Sequence>().finish()
    }

    /// Joins runs, each with an offset and a length. It merges those that touch, and finds a stride
    /// in what is regular.
    fn of_runs(runs: impl Iterator<Item = (isize, usize)>) -> Self {
        let mut parts = Vec::<Part<isize>>::with_capacity(runs.size_hint().0);
        let (mut size, mut next) = (0, 0);
        for (offset, len) in runs.filter(|&(_, len)| len > 0) {
            size += len;
            match parts.last_mut() {
                Some(last) if offset == next => last.end = size,
                _ => parts.push(Part { item: offset, end: size }),
            }
            next = offset.wrapping_add_unsigned(len);
        }
        let Some(&Part { item: first, end: len }) = parts.first() else { return Self::run(0, 0) };
        if sized(&parts, 0).all(|(_, other)| other == len) {
            let mut steps = parts.windows(2).map(|pair| pair[1].item.wrapping_sub(pair[0].item));
            let stride = steps.next().unwrap_or(0);
            if steps.all(|step| step == stride) {
                return Self::run(first, len).repeated(parts.len(), stride);
            }
            if parts.len() > SHORT_LIST {
                let displacements = parts.iter().map(|part| part.item).collect();
                return Self::of_list(List::Gather { len, displacements, scale: 1 }, size);
            }
        }
        parts.shrink_to_fit();
        Self::of_list(List::Runs(parts.into()), size)
    }

    /// All its runs, if they are few.
    fn short_runs(&self) -> Option<Vec<Self>> {
        let run = |offset: isize, len| Self::run(self.offset.wrapping_add(offset), len);
        match self.list.as_deref() {
            None if self.count <= SHORT_LIST => {
                let offsets = (0..self.count).map(|at| self.stride.wrapping_mul(at as isize));
                Some(offsets.map(|offset| run(offset, self.unit)).collect())
            }
            Some(List::Runs(runs)) if self.count == 1 && runs.len() <= SHORT_LIST => {
                Some(sized(runs, 0).map(|(&offset, len)| run(offset, len)).collect())
            }
            _ => None,
        }
    }
}

/// Each item with its packed size, given where the first starts.
pub(super) fn sized<T>(parts: &[Part<T>], mut start: usize) -> impl Iterator<Item = (&T, usize)> {
    parts.iter().map(move |part| (&part.item, part.end - mem::replace(&mut start, part.end)))
}

/// Gives each plan's `item` its place in a list.
fn parts<T>(plans: &[Plan], item: impl Fn(&Plan) -> T) -> Vec<Part<T>> {
    let mut end = 0;
    let part = |plan: &Plan| {
        end += plan.size();
        Part { item: item(plan), end }
    };
    plans.iter().map(part).collect()
}

impl List {
    fn release(&mut self, lists: &mut Vec<Shared<Self>>) {
        if let Self::Plans(parts) = self {
            lists.extend(parts.drain(..).filter_map(|part| part.item.list));
        }
    }
}

// Iterative, because a type can be nested deeper than the stack allows.
impl Drop for List {
    fn drop(&mut self) {
        let mut lists = Vec::new();
        self.release(&mut lists);
        while let Some(list) = lists.pop() {
            if let Some(mut list) = list.into_last() {
                list.release(&mut lists);
            }
        }
    }
}

/// Joins plans end to end, merging runs that touch and finding strides in what is regular.
#[derive(Default)]
pub(crate) struct Sequence(Vec<Plan>);

impl Sequence {
    pub fn push(&mut self, plan: Plan) {
        if plan.size() == 0 {
        } else if plan.is_run() {
            self.push_run(plan);
        } else if let Some(runs) = plan.short_runs() {
            runs.into_iter().for_each(|run| self.push_run(run));
        } else {
            self.0.push(plan);
        }
    }

    fn push_run(&mut self, run: Plan) {
        match self.0.last_mut() {
            Some(last)
                if last.is_run() && last.offset.wrapping_add_unsigned(last.unit) == run.offset =>
            {
                last.unit += run.unit;
            }
            _ => self.0.push(run),
        }
    }

    pub fn finish(mut self) -> Plan {
        if self.0.len() < 2 {
            return self.0.pop().unwrap_or(Plan::run(0, 0));
        }
        let plans = &self.0[..];
        if plans.iter().all(Plan::is_run) {
            return Plan::of_runs(plans.iter().map(|run| (run.offset, run.unit)));
        }
        Plan::of_list(List::Plans(parts(plans, Plan::clone)), plans.iter().map(Plan::size).sum())
    }
}

impl FromIterator<Plan> for Sequence {
    fn from_iter<I: IntoIterator<Item = Plan>>(plans: I) -> Self {
        let mut sequence = Self::default();
        plans.into_iter().for_each(|plan| sequence.push(plan));
        sequence
    }
}
