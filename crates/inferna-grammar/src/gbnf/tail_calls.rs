//! Turns right recursion into loops. llama.cpp has no other kind of recursion to loop with, but in
//! an Earley parser each turn of it makes every later one slower.

use std::collections::HashMap;

use super::{Gbnf, Id, Node};

/// Nodes to look at. Past it, the remaining rules stay as they are.
const MAX_WORK: usize = 500_000;

/// A node as `again rule | exit`, for the rule that is being rewritten.
#[derive(Clone, Copy)]
struct Split {
    again: Option<Id>,
    exit: Option<Id>,
}

struct Rewriting<'a> {
    grammar: &'a mut Gbnf,
    rule: Id,
    /// The rules that were rewritten, among which no tail calls go in a circle.
    done: Vec<bool>,
    splits: HashMap<Id, Split>,
}

impl Gbnf {
    /// `x ::= again x | exit` is `again* exit`, by Arden's lemma.
    pub(super) fn loop_tail_calls(&mut self) {
        let count = self.nodes.len();
        let mut this = Rewriting {
            grammar: self,
            rule: 0,
            done: vec![false; count],
            splits: HashMap::new(),
        };
        let mut work = 0;
        for rule in 0..count {
            let (Node::Rule(body), ..MAX_WORK) = (&this.grammar.nodes[rule], work) else {
                continue;
            };
            let body = *body;
            (this.rule, this.splits) = (rule, HashMap::new());
            let split = this.split(body);
            if let (Some(again), Some(exit)) = (split.again, split.exit) {
                let turns = this.grammar.push(Node::Repeat(again, 0, None));
                let body = this.grammar.push(Node::Sequence(vec![turns, exit]));
                this.grammar.nodes[rule] = Node::Rule(body);
            }
            this.done[rule] = split.exit.is_some();
            work += this.splits.len() + (this.grammar.nodes.len() - count) / 100;
        }
    }
}

impl Rewriting<'_> {
    fn split(&mut self, id: Id) -> Split {
        if let Some(&split) = self.splits.get(&id) {
            return split;
        }
        let split = self.divide(id).filter(|split| split.again.is_some());
        let split = split.unwrap_or(Split {
            again: None,
            exit: Some(id),
        });
        self.splits.insert(id, split);
        split
    }

    fn divide(&mut self, id: Id) -> Option<Split> {
        match &self.grammar.nodes[id] {
            Node::Rule(_) if id == self.rule => Some(Split {
                again: Some(self.grammar.push(Node::Sequence(Vec::new()))),
                exit: None,
            }),
            &Node::Rule(body) if self.done[id] => Some(self.split(body)),
            Node::Sequence(parts) => {
                let (&last, lead) = parts.split_last()?;
                let lead = Node::Sequence(lead.into());
                let split = Some(self.split(last)).filter(|split| split.again.is_some())?;
                let lead = self.grammar.push(lead);
                let mut after_lead = |end| self.grammar.push(Node::Sequence(vec![lead, end]));
                Some(Split {
                    again: split.again.map(&mut after_lead),
                    exit: split.exit.map(after_lead),
                })
            }
            Node::Choice(options) => self.divide_choice(options.clone(), false),
            &Node::Repeat(part, 0, Some(1)) => self.divide_choice(vec![part], true),
            _ => None,
        }
    }

    fn divide_choice(&mut self, options: Vec<Id>, optional: bool) -> Option<Split> {
        let splits: Vec<_> = options
            .into_iter()
            .map(|option| self.split(option))
            .collect();
        let again: Vec<_> = splits.iter().filter_map(|split| split.again).collect();
        let mut exits: Vec<_> = splits.iter().filter_map(|split| split.exit).collect();
        again.first()?;
        exits.extend(optional.then(|| self.grammar.push(Node::Sequence(Vec::new()))));
        Some(Split {
            again: Some(self.grammar.push(Node::Choice(again))),
            exit: (!exits.is_empty()).then(|| self.grammar.push(Node::Choice(exits))),
        })
    }
}
