//! Maps a reasoning effort to the nearest that a template accepts.

use serde_json::Value;

use crate::Variables;
use crate::frame::Frame;
use crate::probe::{Probe, thinking};

/// The callers' name for it, and then those that templates have.
const NAMES: [&str; 3] = ["reasoning_effort", "thinking_effort", "reasoning_strength"];
const LEVELS: [&str; 6] = ["minimal", "low", "medium", "high", "xhigh", "max"];

#[derive(Debug, Default)]
pub(crate) struct Effort {
    /// The variable that the template reads, if any.
    name: Option<&'static str>,
    /// The levels that it accepts, by their place in `LEVELS`.
    accepted: Vec<usize>,
    /// Whether the model reasons only if it is given an effort.
    is_switch: bool,
}

impl Effort {
    /// Also adds to `frame` the tags that some levels have for their reasoning.
    pub fn learn(probe: &Probe<'_>, frame: &mut Frame) -> Self {
        let Some(name) = NAMES.into_iter().find(|name| probe.source.contains(name)) else {
            return Self::default();
        };
        let accept = |(rank, level): (usize, &str)| {
            let mut variables = thinking(true);
            variables.insert(name.into(), level.into());
            Some((rank, probe.prompt(variables, true)?))
        };
        let accepted = Vec::from_iter(LEVELS.into_iter().enumerate().filter_map(accept));
        accepted
            .iter()
            .for_each(|(_, prompt)| frame.add_thought_of(prompt));
        let is_off = |prompt: &String| frame.is_past_thought(prompt);
        Self {
            name: Some(name),
            is_switch: probe
                .prompt(thinking(true), true)
                .as_ref()
                .is_some_and(is_off),
            accepted: accepted.into_iter().map(|(rank, _)| rank).collect(),
        }
    }

    /// An effort that is not one of the usual levels is left for the template to judge.
    pub fn fit(&self, variables: &mut Variables) {
        let Some(name) = self.name else { return };
        let is_on = variables.get("enable_thinking") == Some(&Value::Bool(true));
        let given = variables.get(name).or(variables.get(NAMES[0])).cloned();
        let Some(given) = given.or((self.is_switch && is_on).then(|| "medium".into())) else {
            return;
        };
        let nearest = LEVELS
            .iter()
            .position(|level| given == *level)
            .and_then(|wanted| {
                // Of two that are as near, the higher.
                let ranks = self.accepted.iter().rev().copied();
                ranks.min_by_key(|rank| rank.abs_diff(wanted))
            });
        variables.insert(
            name.into(),
            nearest.map_or(given, |rank| LEVELS[rank].into()),
        );
    }
}
