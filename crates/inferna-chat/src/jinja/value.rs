//! Keeps every value that a template can reach small and shallow.
//!
//! minijinja prints, compares, hashes and drops values by recursion, and without a limit. Those
//! need no guard, because each new value is admitted here first.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{DynObject, Enumerator, Object, ObjectRepr, Serde, Tuple};
use minijinja::{Error, Value};
use serde_json::Value as Json;

use super::budget::Budget;
use super::invalid;
use crate::Variables;

/// What a value counts for, besides its text or its items.
pub const SLOT_BYTES: usize = 32;
/// Leaves room around JSON that is 128 deep.
const MAX_DEPTH: usize = 192;
const MAP_ENTRY_BYTES: usize = 96;
const NAMESPACE_BYTES: usize = 512;

#[derive(Debug, Clone, Copy)]
pub struct Shape {
    /// Counts a shared item each time that it occurs, as printing would.
    pub size: usize,
    pub depth: usize,
}

impl Shape {
    const EMPTY: Self = Self {
        size: SLOT_BYTES,
        depth: 0,
    };

    fn with(self, item: Self) -> Self {
        Self {
            size: self.size + item.size,
            depth: self.depth.max(item.depth + 1),
        }
    }
}

/// A list or map that remembers its shape. Its items are stored, so it hides no chain of iterators.
#[derive(Debug)]
struct Measured {
    items: DynObject,
    repr: ObjectRepr,
    shape: Shape,
}

impl Measured {
    fn new(items: &Value, repr: ObjectRepr, shape: Shape) -> Arc<Self> {
        let items = items.as_object().expect("it is a list or map").clone();
        Arc::new(Self { items, repr, shape })
    }
}

impl Object for Measured {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        self.repr
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.items.get_value(key)
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.items.get_value_by_str(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.items.enumerate()
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        self.items.enumerator_len()
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.items.render(f)
    }
}

pub fn shape(value: &Value) -> Shape {
    let Some(object) = value.as_object() else {
        let size = SLOT_BYTES + value.as_str().map_or(0, str::len);
        return Shape { size, depth: 0 };
    };
    match object.downcast_ref::<Measured>() {
        Some(measured) => measured.shape,
        None => children(object).fold(Shape::EMPTY, |sum, item| sum.with(shape(&item))),
    }
}

/// A list's items, or a map's keys and values in turn.
pub fn children(object: &DynObject) -> Box<dyn Iterator<Item = Value>> {
    if object.repr() == ObjectRepr::Map {
        let pairs = object.try_iter_pairs().into_iter().flatten();
        return Box::new(pairs.flat_map(<[Value; 2]>::from));
    }
    object
        .try_iter()
        .unwrap_or_else(|| Box::new(std::iter::empty()))
}

/// minijinja does not export the types of namespaces, loops and macros.
fn is_a(object: &DynObject, name: &str) -> bool {
    object.type_name().ends_with(name)
}

/// What changes after it was stored could grow past the limits, or come to hold itself.
pub fn check_storable(value: &Value) -> Result<(), Error> {
    match value.as_object() {
        Some(object) if is_a(object, "::Namespace") || is_a(object, "::Loop") => Err(invalid(
            "a namespace or loop cannot be stored inside another value",
        )),
        _ => Ok(()),
    }
}

fn check_depth(depth: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(invalid(format!(
            "a value is nested deeper than the limit of {MAX_DEPTH}"
        )));
    }
    Ok(())
}

/// Checks a value that an instruction made, and counts its memory.
pub fn admit(value: Value, budget: &mut Budget) -> Result<(Value, Shape), Error> {
    let known = match value.as_object() {
        Some(object) if is_unmeasured(object) => return admit_container(value, budget),
        Some(_) => shape(&value),
        None => {
            let scalar = shape(&value);
            budget.check_size(scalar.size)?;
            budget.track_string(&value)?;
            scalar
        }
    };
    Ok((value, known))
}

fn is_unmeasured(object: &DynObject) -> bool {
    !object.is::<Measured>() && object.repr() != ObjectRepr::Plain && !is_a(object, "::Macro")
}

fn admit_container(value: Value, budget: &mut Budget) -> Result<(Value, Shape), Error> {
    let object = value.as_object().expect("it is a container");
    let repr = object.repr();
    let (mut items, mut sum) = (Vec::new(), Shape::EMPTY);
    for item in children(object) {
        check_storable(&item)?;
        let (item, item_shape) = admit(item, budget)?;
        sum = sum.with(item_shape);
        budget.check_size(sum.size)?;
        items.push(item);
    }
    check_depth(sum.depth)?;
    budget.check_time(0)?;

    let slots = items.capacity() * size_of::<Value>();
    if check_storable(&value).is_err() {
        // Nothing tells when it is dropped. It has its own copy of each key.
        let entries = items
            .iter()
            .step_by(2)
            .map(|key| MAP_ENTRY_BYTES + shape(key).size);
        budget.charge(NAMESPACE_BYTES + entries.sum::<usize>())?;
        return Ok((value, sum));
    }
    if value.is_tuple() {
        let tuple = Arc::new(Tuple::from(items));
        budget.track(tuple.clone(), slots)?;
        return Ok((Value::from_dyn_object(tuple), sum));
    }
    let (stored, bytes) = if repr == ObjectRepr::Map {
        let pairs = items
            .chunks(2)
            .map(|pair| (pair[0].clone(), pair[1].clone()));
        (Value::from_pairs(pairs), items.len() / 2 * MAP_ENTRY_BYTES)
    } else if is_a(object, "::GroupTuple") {
        // Its items have names too.
        (value, sum.size)
    } else {
        (Value::from(items), slots)
    };
    let measured = Measured::new(&stored, repr, sum);
    budget.track(measured.clone(), bytes)?;
    Ok((Value::from_dyn_object(measured), sum))
}

pub fn from_variables(variables: &Variables) -> Result<Value, Error> {
    from_fields(variables, 0)
}

fn from_fields(fields: &Variables, depth: usize) -> Result<Value, Error> {
    let (mut pairs, mut sum) = (Vec::with_capacity(fields.len()), Shape::EMPTY);
    for (key, item) in fields {
        let (key, item) = (Value::from(key.as_str()), from_json(item, depth + 1)?);
        sum = sum.with(shape(&key)).with(shape(&item));
        pairs.push((key, item));
    }
    Ok(Value::from_dyn_object(Measured::new(
        &Value::from_pairs(pairs),
        ObjectRepr::Map,
        sum,
    )))
}

fn from_json(json: &Json, depth: usize) -> Result<Value, Error> {
    check_depth(depth)?;
    match json {
        Json::Object(fields) => from_fields(fields, depth),
        Json::Array(items) => {
            let items = items.iter().map(|item| from_json(item, depth + 1));
            let items: Value = items.collect::<Result<_, _>>()?;
            Ok(Value::from_dyn_object(Measured::new(
                &items,
                ObjectRepr::Seq,
                shape(&items),
            )))
        }
        Json::String(text) => Ok(text.as_str().into()),
        scalar => Ok(Serde(scalar).into()),
    }
}
