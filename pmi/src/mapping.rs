//! `PMI_process_mapping`, which says which ranks share a node.
//!
//! `(vector,(0,4,2),(4,1,3))` puts two ranks on each of four nodes from node 0, then three on node 4.
//! The pattern repeats until every rank has a node.

use std::collections::HashMap;
use std::fmt::Write;
use std::hash::Hash;

/// The key under which launchers offer the mapping.
pub const KEY: &str = "PMI_process_mapping";
/// The key under which our `mpirun` offers it even when it is too long for others' clients.
pub const UNLIMITED_KEY: &str = "oxmpi_process_mapping";

/// Describes the node of each rank.
pub fn encode(nodes: &[u32]) -> String {
    let mut blocks: Vec<(u32, u32, usize)> = Vec::new();
    for run in nodes[..period(nodes)].chunk_by(|a, b| a == b) {
        match blocks.last_mut() {
            Some((first, count, each)) if *first + *count == run[0] && *each == run.len() => {
                *count += 1;
            }
            _ => blocks.push((run[0], 1, run.len())),
        }
    }
    let mut text = String::from("(vector");
    for (first, count, each) in blocks {
        let _ = write!(text, ",({first},{count},{each})");
    }
    text + ")"
}

/// The length of the shortest prefix whose repetition gives `nodes`, by the failure function of
/// Knuth, Morris and Pratt. One node keeps its whole run, which is the form that clients expect.
fn period(nodes: &[u32]) -> usize {
    let mut border = vec![0; nodes.len()];
    for at in 1..nodes.len() {
        let mut len = border[at - 1];
        while len > 0 && nodes[at] != nodes[len] {
            len = border[len - 1];
        }
        border[at] = len + usize::from(nodes[at] == nodes[len]);
    }
    match nodes.len() - border.last().unwrap_or(&0) {
        1 => nodes.len(),
        period => period,
    }
}

/// The node of each of `size` ranks, numbered in order of first use; `None` if `text` is no mapping.
pub fn decode(text: &str, size: u32) -> Option<Vec<u32>> {
    let blocks = text.strip_prefix("(vector,(")?.strip_suffix("))")?.split("),(").map(|block| {
        let numbers: Option<Vec<u32>> = block.split(',').map(|n| n.parse().ok()).collect();
        <[u32; 3]>::try_from(numbers?).ok().filter(|&[_, count, each]| count > 0 && each > 0)
    });
    let blocks: Vec<_> = blocks.collect::<Option<_>>()?;
    let nodes = blocks.iter().cycle().flat_map(|&[first, count, each]| {
        (0..count).flat_map(move |n| std::iter::repeat_n(first.wrapping_add(n), each as usize))
    });
    Some(number_in_order(nodes.take(size as usize)))
}

/// Gives equal items equal numbers, counting from 0 in order of first appearance.
pub(crate) fn number_in_order<T: Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<u32> {
    let mut numbers = HashMap::new();
    let number = |item| {
        let next = numbers.len() as u32;
        *numbers.entry(item).or_insert(next)
    };
    items.into_iter().map(number).collect()
}
