//! The type of an option, found by trying values on it, so that flags and schemas need no second list.

use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    Any,
    Switch,
    Number,
    Whole,
    Texts,
    Numbers,
    List,
    Object,
    Text,
}

impl Shape {
    pub fn of(mut takes: impl FnMut(Value) -> bool) -> Self {
        let samples = [
            (Self::List, json!([{}])),
            (Self::Switch, json!(true)),
            (Self::Number, json!(0.5)),
            (Self::Whole, json!(1)),
            (Self::Texts, json!([""])),
            (Self::Numbers, json!([0.5])),
            (Self::Object, json!({})),
        ];
        match takes(json!(true)) && takes(json!("")) {
            true => Self::Any,
            false => samples
                .into_iter()
                .find_map(|(shape, sample)| takes(sample).then_some(shape))
                .unwrap_or(Self::Text),
        }
    }

    pub fn of_option<O: inferna_core::Options + Default>(name: &str) -> Self {
        Self::of(|value| O::default().assign(name, value).is_ok())
    }

    pub fn schema(self) -> Value {
        match self {
            Self::Any => json!({}),
            Self::Switch => json!({"type": "boolean"}),
            Self::Number => json!({"type": "number"}),
            Self::Whole => json!({"type": "integer"}),
            Self::Texts => json!({"type": "array", "items": {"type": "string"}}),
            Self::Numbers | Self::List => json!({"type": "array"}),
            Self::Object => json!({"type": "object"}),
            Self::Text => json!({"type": "string"}),
        }
    }
}
