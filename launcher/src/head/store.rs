//! The job's PMI values, and its barrier across nodes.

use std::collections::HashMap;

use crate::protocol::Node;

pub struct Store {
    values: HashMap<String, String>,
    nodes_with_ranks: usize,
    in_barrier: usize,
}

impl Store {
    pub fn new(nodes: &[Node]) -> Self {
        let nodes_with_ranks = nodes.iter().filter(|node| !node.procs.is_empty()).count();
        Self { values: HashMap::new(), nodes_with_ranks, in_barrier: 0 }
    }

    /// Takes a node into the barrier with its new `values`, and says whether it was the last.
    pub fn enter_barrier(&mut self, values: Vec<(String, String)>) -> bool {
        self.values.extend(values);
        self.in_barrier = (self.in_barrier + 1) % self.nodes_with_ranks;
        self.in_barrier == 0
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.values.get(key).cloned()
    }
}
