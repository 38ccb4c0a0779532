//! A schema as a union of shapes, each of which has no `allOf`, `anyOf`, `oneOf`, `not` or `if` left.
//!
//! What cannot be expanded within the limits is left out, so the shapes may allow too much.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::shape::{Shape, possible_types};
use super::{ANYTHING, Id, NOTHING, Node, Plain, Types, id, types};

/// The parser follows every key of every shape at once.
const MAX_WEIGHT: usize = 600;
const MAX_PARTS: usize = 100;
const MAX_WORK: u64 = 1_000_000;

type Union = Rc<[Shape]>;

pub(crate) struct Shapes {
    nodes: Vec<Arc<Node>>,
    /// By node, negation, and `probing`.
    known: HashMap<(Id, bool, bool), Union>,
    negations: HashMap<Id, Id>,
    /// Whether this is a look at a property, which goes no deeper.
    probing: bool,
    work: u64,
    taken: u64,
    /// The first keyword that was left out, and its place.
    pub loosened: Option<String>,
}

impl Shapes {
    pub fn new(plain: &Plain) -> Self {
        Self {
            nodes: plain.nodes.clone(),
            known: HashMap::new(),
            negations: HashMap::new(),
            probing: false,
            work: 0,
            taken: 0,
            loosened: None,
        }
    }

    pub fn loosen(&mut self, place: &str, keyword: &str) {
        if !self.probing {
            self.loosened.get_or_insert_with(|| {
                format!("at {place}: a grammar cannot enforce {keyword} here")
            });
        }
    }

    pub fn node(&self, id: Id) -> Arc<Node> {
        self.nodes[id].clone()
    }

    pub fn add(&mut self, node: Arc<Node>) -> Id {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// The work since this was last called.
    pub fn take_work(&mut self) -> u64 {
        self.work - std::mem::replace(&mut self.taken, self.work)
    }

    /// The values that fit all of these.
    pub fn of(&mut self, ids: &[Id]) -> Vec<Shape> {
        let mut shapes = vec![Shape::of(types::ALL)];
        for &id in ids {
            let (factor, node) = (self.expand(id, false), self.nodes[id].clone());
            self.narrow(&mut shapes, &factor, &node, "allOf");
        }
        shapes
    }

    pub fn types_of_properties(&mut self, root: Id) -> HashMap<Option<String>, Types> {
        let mut found = HashMap::from([(None, 0)]);
        let shapes = self.of(&[root]);
        self.probing = true;
        for shape in shapes {
            let listed = shape
                .all("properties")
                .filter_map(Value::as_object)
                .flat_map(Map::keys);
            for key in listed.map(Some).chain([None]) {
                self.work += shape.parts.len() as u64;
                if self.work > MAX_WORK {
                    return HashMap::from([(None, types::ALL)]);
                }
                let mut ids = Self::property(&shape, key.map(String::as_str));
                ids.retain(|_| key.is_some() || !shape.has("patternProperties"));
                let types = possible_types(&self.of(&ids));
                *found.entry(key.cloned()).or_default() |= types;
            }
        }
        found
    }

    /// What the members of these values may be: those with this key, or with none the items.
    pub fn inside(&mut self, shapes: &[Shape], key: Option<&str>) -> Vec<Shape> {
        let kind = if key.is_some() {
            types::OBJECT
        } else {
            types::ARRAY
        };
        let mut found = Vec::new();
        for shape in shapes
            .iter()
            .filter(|shape| shape.possible_types() & kind != 0)
        {
            let ids = match key {
                Some(_) => Self::property(shape, key),
                None if shape.has("prefixItems") => Vec::new(),
                None => shape.all("items").filter_map(id).collect(),
            };
            self.work += 1;
            if self.work > MAX_WORK {
                return vec![Shape::of(types::ALL)];
            }
            found.extend(self.of(&ids));
        }
        found
    }

    /// What a property must fit, leaving out the parts where that depends on a pattern.
    fn property(shape: &Shape, key: Option<&str>) -> Vec<Id> {
        let own = |part: &Arc<Node>| {
            let other = || {
                part.keywords
                    .get("additionalProperties")
                    .filter(|_| part.keywords.get("patternProperties").is_none())
            };
            key.and_then(|key| part.keywords["properties"].get(key))
                .or_else(other)
                .and_then(id)
        };
        shape.parts.iter().filter_map(own).collect()
    }

    fn expand(&mut self, id: Id, negated: bool) -> Union {
        let key = (id, negated, self.probing);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let node = self.nodes[id].clone();
        let shapes: Union = match negated {
            false => self.positive(&node).into(),
            true => self
                .negative(&node)
                .unwrap_or_else(|| {
                    self.loosen(node.place.as_deref().unwrap_or("#"), "not, if or oneOf");
                    vec![Shape::of(types::ALL)]
                })
                .into(),
        };
        self.work += shapes.len() as u64;
        self.known.insert(key, shapes.clone());
        shapes
    }

    fn union(&mut self, ids: &[Id], negated: bool) -> Vec<Shape> {
        ids.iter()
            .flat_map(|&id| self.expand(id, negated).to_vec())
            .collect()
    }

    fn positive(&mut self, node: &Arc<Node>) -> Vec<Shape> {
        let is_own = |keyword: &String| {
            !["allOf", "anyOf", "oneOf", "not", "if", "then", "else"].contains(&keyword.as_str())
        };
        let has_own = node
            .keywords
            .as_object()
            .is_some_and(|keywords| keywords.keys().any(is_own));
        let own = Shape {
            types: node.types,
            parts: Vec::from_iter(has_own.then(|| node.clone())),
        };
        let mut shapes = Vec::from_iter((node.types != 0).then_some(own));
        for keyword in ["allOf", "anyOf", "oneOf", "not", "if"] {
            let children = node.children(keyword);
            let factors = match (keyword, &children[..]) {
                (_, []) => continue,
                ("allOf", _) => children
                    .iter()
                    .map(|&child| self.union(&[child], false))
                    .collect(),
                ("anyOf", _) => vec![self.union(&children, false)],
                ("oneOf", _) => {
                    shapes = self.one_of(&shapes, &children, node);
                    continue;
                }
                ("not", _) => vec![self.union(&children, true)],
                _ => {
                    let branches = [("then", false), ("else", true)].map(|(branch, negated)| {
                        let (mut holds, then) = (
                            self.union(&children, negated),
                            self.of(&node.children(branch)),
                        );
                        self.narrow(&mut holds, &then, node, "if");
                        holds
                    });
                    vec![branches.concat()]
                }
            };
            for factor in factors {
                self.narrow(&mut shapes, &factor, node, keyword);
            }
        }
        shapes
    }

    /// Each branch, without any other that could hold with it.
    fn one_of(&mut self, context: &[Shape], branches: &[Id], node: &Node) -> Vec<Shape> {
        let mut found = Vec::new();
        let compares = branches.len() <= 300;
        if !compares {
            self.loosen(node.place.as_deref().unwrap_or("#"), "oneOf");
        }
        for (index, &branch) in branches.iter().enumerate() {
            let (mut shapes, factor) = (context.to_vec(), self.expand(branch, false));
            self.narrow(&mut shapes, &factor, node, "oneOf");
            for (_, &other) in branches
                .iter()
                .enumerate()
                .filter(|&(at, _)| compares && at != index)
            {
                let overlap = self.expand(other, false);
                if self
                    .product(&shapes, &overlap)
                    .is_none_or(|both| !both.is_empty())
                {
                    let factor = self.expand(other, true);
                    self.narrow(&mut shapes, &factor, node, "oneOf");
                }
            }
            self.work += shapes.len() as u64;
            found.extend(shapes);
            if self.work > MAX_WORK {
                self.loosen(node.place.as_deref().unwrap_or("#"), "oneOf");
                return context.into();
            }
        }
        found
    }

    /// The ways to break one of its keywords. `None` if some way cannot be described.
    fn negative(&mut self, node: &Arc<Node>) -> Option<Vec<Shape>> {
        let mut ways = vec![Shape::of(types::ALL & !node.types)];
        for (keyword, value) in node.keywords.as_object()? {
            let mut add =
                |types: Types, keywords| ways.push(Shape::derived(types & node.types, keywords));
            let counted = [
                ("Length", types::STRING),
                ("Items", types::ARRAY),
                ("Properties", types::OBJECT),
            ];
            let counted = counted
                .into_iter()
                .find(|(of, _)| keyword.get(3..) == Some(of));
            match (keyword.as_str(), counted) {
                ("enum", _) => add(types::ALL, json!({"except": value})),
                ("pattern", _) => add(types::STRING, json!({"notPattern": value})),
                ("minimum", _) => add(types::NUMBER, json!({"exclusiveMaximum": value})),
                ("maximum", _) => add(types::NUMBER, json!({"exclusiveMinimum": value})),
                ("exclusiveMinimum", _) => add(types::NUMBER, json!({"maximum": value})),
                ("exclusiveMaximum", _) => add(types::NUMBER, json!({"minimum": value})),
                (_, Some((of, types))) => match (keyword.starts_with("max"), value.as_u64()?) {
                    (true, most) => add(types, json!({format!("min{of}"): most + 1})),
                    (false, 0) => {}
                    (false, least) => add(types, json!({format!("max{of}"): least - 1})),
                },
                ("required", _) => {
                    for key in value.as_array()? {
                        add(
                            types::OBJECT,
                            json!({"properties": {key.as_str()?: NOTHING}}),
                        );
                    }
                }
                ("properties", _) => {
                    for (key, child) in value
                        .as_object()?
                        .iter()
                        .filter(|(_, child)| *child != ANYTHING)
                    {
                        add(
                            types::OBJECT,
                            json!({"properties": {key: self.not(id(child)?)}, "required": [key]}),
                        );
                    }
                }
                ("not", _) => ways.extend(self.union(&node.children(keyword), false)),
                ("allOf", _) => ways.extend(self.union(&node.children(keyword), true)),
                ("anyOf", _) => {
                    let negations: Vec<_> = node
                        .children(keyword)
                        .into_iter()
                        .map(|child| self.not(child))
                        .collect();
                    ways.extend(self.of(&negations));
                }
                _ => return None,
            }
        }
        self.work += 10 * ways.len() as u64;
        ways.retain(|way| way.types != 0);
        let allows_all = |way: &Shape| way.types == types::ALL && way.parts.is_empty();
        Some(if ways.iter().any(allows_all) {
            vec![Shape::of(types::ALL)]
        } else {
            ways
        })
        .filter(|ways| ways.len() <= MAX_WEIGHT)
    }

    fn not(&mut self, id: Id) -> Id {
        *self.negations.entry(id).or_insert_with(|| {
            self.nodes.push(Node::new(types::ALL, json!({"not": id})));
            self.nodes.len() - 1
        })
    }

    fn narrow(&mut self, shapes: &mut Vec<Shape>, factor: &[Shape], node: &Node, keyword: &str) {
        match self.product(shapes, factor) {
            Some(product) => *shapes = product,
            None => self.loosen(node.place.as_deref().unwrap_or("#"), keyword),
        }
    }

    /// `None` if it is too large.
    fn product(&mut self, left: &[Shape], right: &[Shape]) -> Option<Vec<Shape>> {
        let weight = |shapes: &[Shape]| {
            shapes
                .iter()
                .map(|shape| 1 + shape.size("properties"))
                .sum::<usize>()
        };
        let is_first = matches!(left, [only] if only.parts.is_empty());
        if !is_first
            && (self.work > MAX_WORK || left.iter().any(|shape| shape.parts.len() > MAX_PARTS))
        {
            return None;
        }
        self.work += (left.len() + right.len()) as u64;
        let limit = MAX_WEIGHT.max(weight(left) + 2 * weight(right));
        let (mut found, mut total) = (Vec::new(), 0);
        for (a, b) in left.iter().flat_map(|a| right.iter().map(move |b| (a, b))) {
            let mut shape = Shape {
                types: a.types & b.types,
                parts: a.parts.clone(),
            };
            shape.parts.extend(
                b.parts
                    .iter()
                    .filter(|new| !a.parts.iter().any(|old| Arc::ptr_eq(old, new)))
                    .cloned(),
            );
            let is_new = !a.parts.is_empty() || a.types != types::ALL;
            self.work += 1 + 2 * shape.parts.len() as u64;
            if !(is_new && self.is_empty(&shape)) {
                total += weight(std::slice::from_ref(&shape));
                found.push(shape);
            }
            if is_new && (self.work > MAX_WORK || (total > limit && found.len() > left.len())) {
                return None;
            }
        }
        Some(found)
    }

    /// It may fail to see that one is.
    fn is_empty(&mut self, shape: &Shape) -> bool {
        if shape.types == 0 {
            return true;
        }
        self.work += (shape.size("enum")
            + shape.size("except")
            + shape.size("required") * shape.parts.len()) as u64;
        if shape.values().is_some_and(|values| values.is_empty()) {
            return true;
        }
        if self.probing || shape.types != types::OBJECT {
            return false;
        }
        self.probing = true;
        let lacks = shape.required().any(|key| {
            self.work <= MAX_WORK && self.of(&Self::property(shape, Some(key))).is_empty()
        });
        self.probing = false;
        lacks
    }
}
