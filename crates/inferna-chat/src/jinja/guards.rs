//! The filters that `instrument` calls. Their names are not identifiers, so no template can.

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, Output, State, Value};

use super::budget::Budget;
use super::cost::{Callee, check_call};
use super::value::{SLOT_BYTES, admit, check_storable, shape};

/// The VM looks each up once, and remembers it by its discriminant.
#[derive(Clone, Copy)]
pub enum Guard {
    Start,
    Step,
    Clock,
    Admit,
    Charge,
    Collected,
    Captured,
    Filter,
    Mapped,
    Method,
    Assign,
    Repeat,
    Spread,
}

impl Guard {
    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "<start>",
            Self::Step => "<step>",
            Self::Clock => "<clock>",
            Self::Admit => "<admit>",
            Self::Charge => "<charge>",
            Self::Collected => "<collected>",
            Self::Captured => "<captured>",
            Self::Filter => "<filter>",
            Self::Mapped => "<mapped>",
            Self::Method => "<method>",
            Self::Assign => "<assign>",
            Self::Repeat => "<repeat>",
            Self::Spread => "<spread>",
        }
    }
}

type Outcome = Result<Value, Error>;

pub fn install(env: &mut Environment) {
    env.set_formatter(write);
    env.add_filter(
        Guard::Start.name(),
        |state: &mut State, input_size: usize| {
            let messages = state.lookup("messages").and_then(|list| list.len());
            state.get_or_insert_extension(Budget::new(input_size, messages.unwrap_or(0)));
        },
    );
    env.add_filter(
        Guard::Step.name(),
        |state: &mut State, value: ValueOrKwargs| {
            Budget::of(state).step().map(|()| value.into_value())
        },
    );
    env.add_filter(
        Guard::Clock.name(),
        |state: &mut State, value: ValueOrKwargs| {
            Budget::of(state).check_time(0).map(|()| value.into_value())
        },
    );
    env.add_filter(
        Guard::Admit.name(),
        |state: &mut State, value: ValueOrKwargs| result(state, value.into_value()),
    );
    env.add_filter(Guard::Charge.name(), |state: &mut State, bytes: usize| {
        Budget::of(state).charge(bytes)
    });
    env.add_filter(
        Guard::Collected.name(),
        |state: &mut State, items: Value| {
            Budget::of(state).refund(items.len().unwrap_or(0) * SLOT_BYTES);
            result(state, items)
        },
    );
    env.add_filter(Guard::Captured.name(), |state: &mut State, _: Value| {
        let budget = Budget::of(state);
        budget.captured = true;
        budget.check_time(0)
    });
    env.add_filter(
        Guard::Filter.name(),
        |state: &mut State, args: &Value, name: &str| filter(state, name, list(args)),
    );
    env.add_filter(
        Guard::Mapped.name(),
        |state: &mut State, args: Rest<Value>| {
            let (name, args) = args.split_last().expect("`filter` put the name last");
            filter(state, name.as_str().unwrap_or_default(), args)
        },
    );
    env.add_filter(
        Guard::Method.name(),
        |state: &mut State, args: &Value, name: &str| method(state, name, list(args)),
    );
    env.add_filter(Guard::Assign.name(), inspect(assign));
    env.add_filter(Guard::Repeat.name(), inspect(repeat));
    env.add_filter(Guard::Spread.name(), inspect(spread));
}

fn list(args: &Value) -> &[Value] {
    args.downcast_object_ref::<Vec<Value>>()
        .expect("`BuildList` made it")
}

fn result(state: &mut State, value: Value) -> Outcome {
    let budget = Budget::of(state);
    let bytes = value.as_str().map_or(0, str::len);
    if std::mem::take(&mut budget.captured) {
        budget.written = budget.written.saturating_sub(bytes);
    }
    budget.step()?;
    Ok(admit(value, budget)?.0)
}

fn write(out: &mut Output, state: &mut State, value: &Value) -> Result<(), Error> {
    let printed;
    let text = match value.as_str() {
        Some(text) => text,
        None => {
            printed = value.to_string();
            Budget::of(state).check_time(0)?;
            &printed
        }
    };
    let budget = Budget::of(state);
    budget.written += text.len();
    budget.check_size(budget.written)?;
    budget.step()?;
    Ok(out.write_str(text)?)
}

fn filter(state: &mut State, name: &str, args: &[Value]) -> Outcome {
    let unknown = || {
        Error::new(
            ErrorKind::UnknownFilter,
            format!("filter {name} is unknown"),
        )
    };
    if name.starts_with('<') {
        return Err(unknown());
    }
    check_call(Callee::Filter, name, args, Budget::of(state))?;
    let value = match (name, args) {
        // The filter that `map` applies needs its guard as well.
        ("map", [items, inner, rest @ ..]) if inner.as_str().is_some() => {
            let rest = rest.iter().filter(|arg| !arg.is_kwargs()).cloned();
            let mut args = vec![items.clone(), Guard::Mapped.name().into()];
            args.extend(rest.chain([inner.clone()]));
            state.apply_filter(name, &args)
        }
        _ => state.apply_filter(name, args),
    };
    let value = value.map_err(|error| match (error.kind(), error.detail()) {
        (ErrorKind::UnknownFilter, None) => unknown(),
        _ => error,
    });
    result(state, value?)
}

fn method(state: &mut State, name: &str, args: &[Value]) -> Outcome {
    check_call(Callee::Method, name, args, Budget::of(state))?;
    // `loop.changed` keeps its arguments.
    if name == "changed" {
        args[1..].iter().try_for_each(check_storable)?;
    }
    let value = args[0].call_method(state, name, &args[1..])?;
    result(state, value)
}

/// Checks the operands on top of the stack, and returns them for `UnpackList` to put back.
fn inspect(
    check: fn(&[Value], &mut Budget) -> Result<(), Error>,
) -> impl Fn(&mut State, Rest<ValueOrKwargs>) -> Outcome {
    move |state, operands| {
        let operands = operands.into_values();
        check(&operands, Budget::of(state))?;
        Ok(operands.into_iter().rev().collect())
    }
}

fn assign(operands: &[Value], budget: &mut Budget) -> Result<(), Error> {
    let (value, namespace) = (&operands[0], &operands[1]);
    check_storable(value)?;
    // The namespace may still hold the value that this one replaces.
    budget.check_size((shape(value).size + shape(namespace).size) / 2)?;
    budget.step()
}

fn repeat(operands: &[Value], budget: &mut Budget) -> Result<(), Error> {
    let factors = operands.iter().map(|operand| match operand.len() {
        Some(_) => shape(operand).size - SLOT_BYTES,
        None => operand.as_usize().unwrap_or(0),
    });
    if operands.iter().any(|operand| operand.len().is_some()) {
        budget.check_size(factors.fold(1, usize::saturating_mul))?;
    }
    budget.step()
}

fn spread(operands: &[Value], budget: &mut Budget) -> Result<(), Error> {
    let mut size = 0;
    for operand in operands {
        // A string spreads into its characters.
        size += shape(operand)
            .size
            .max(operand.len().unwrap_or(0) * SLOT_BYTES);
        budget.check_size(size)?;
    }
    budget.check_time(0)
}
