//! Replaces nodes with jobs, and drops those that are then unused.

use std::collections::{HashMap, HashSet};

use super::node::Node;
use super::patterns::{self, Fused};

/// Who reads each tensor.
#[derive(Default)]
pub struct Graph {
    uses: HashMap<Node, usize>,
    dropped: HashSet<Node>,
}

/// Returns the nodes that are left. A second call changes nothing.
pub fn rewrite(nodes: &[Node]) -> Vec<Node> {
    let mut graph = Graph::default();
    for source in nodes.iter().flat_map(|node| node.sources()) {
        *graph.uses.entry(source).or_default() += 1;
    }
    let is_ours = |node: &Node| node.is_floats() && node.is_contiguous();
    // These contain products, so they are found first.
    for node in nodes.iter().copied().filter(is_ours) {
        let found =
            patterns::convolution(&graph, node).or_else(|| patterns::attention(&graph, node));
        if let Some(fused) = found {
            graph.replace(node, fused);
        }
    }
    // A job takes in only the node that is computed just before it. Any other could read memory
    // that has since been changed in place.
    let mut previous = None;
    let mut heirs = HashMap::new();
    for &node in nodes {
        while let Some(&heir) = node.owner().and_then(|owner| heirs.get(&owner)) {
            node.set_owner(Some(heir));
        }
        if !node.computes() || graph.dropped.contains(&node) {
            continue;
        }
        if is_ours(&node) {
            let longer = previous.and_then(|previous| patterns::extended(&graph, previous, node));
            if let Some(fused) = longer.or_else(|| patterns::single(node)) {
                graph.replace(node, fused);
            }
            if let Some(owner) = node.owner().filter(|owner| graph.dropped.contains(owner)) {
                node.set_owner(None);
                heirs.insert(owner, node);
            }
        }
        previous = Some(node);
    }
    Vec::from_iter(
        nodes
            .iter()
            .copied()
            .filter(|node| !graph.dropped.contains(node)),
    )
}

impl Graph {
    /// Whether one node reads this, and nothing else will.
    pub fn is_private(&self, node: Node) -> bool {
        self.uses.get(&node) == Some(&1) && !node.is_output()
    }

    fn replace(&mut self, node: Node, (job, sources): Fused) {
        let mut released = Vec::from_iter(node.sources());
        job.write(node, sources);
        for source in node.sources() {
            *self.uses.entry(source).or_default() += 1;
        }
        while let Some(source) = released.pop() {
            let uses = self.uses.entry(source).or_default();
            *uses -= 1;
            if *uses == 0 && self.dropped.insert(source) {
                released.extend(source.sources());
            }
        }
    }
}
