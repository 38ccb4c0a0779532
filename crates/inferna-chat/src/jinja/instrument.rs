//! Rewrites a compiled template so that it calls `guards` wherever it can spend time or memory.

use std::collections::HashSet;

use minijinja::Error;
use minijinja::machinery::Instruction::{self, *};
use minijinja::machinery::Instructions;

use super::guards::Guard;
use super::invalid;
use super::source::UNFOLDED;
use super::value::{SLOT_BYTES, shape};

const CLOSURE_BYTES: usize = 512;
const VARIABLE_BYTES: usize = 64;
/// A loop with more instructions than this reads the clock in every round.
const SHORT_LOOP: u32 = 256;

pub fn instrument<'a>(
    original: &Instructions<'a>,
    input_size: usize,
) -> Result<Instructions<'a>, Error> {
    let (mut variables, mut landings) = (HashSet::new(), Vec::new());
    for op in (0..).map_while(|pc| original.get(pc)) {
        match op {
            StoreLocal(name) | Enclose(name) => _ = variables.insert(name),
            Jump(to) | JumpIfFalseOrPop(to) | JumpIfTrueOrPop(to) => landings.push(*to),
            _ => {}
        }
    }
    landings.sort_unstable();
    let mut rewriter = Rewriter {
        original,
        landings,
        closure_bytes: CLOSURE_BYTES + variables.len() * VARIABLE_BYTES,
        program: Instructions::new(original.name(), original.source()),
        len: 0,
        line: 0,
    };
    rewriter.notify(Guard::Start, input_size);
    let mut starts = vec![rewriter.len];
    for (pc, op) in (0..).map_while(|pc| Some((pc, original.get(pc)?))) {
        rewriter.line = original.get_line(pc).unwrap_or(0) as u16;
        rewriter.rewrite(pc, op.clone())?;
        starts.push(rewriter.len);
    }
    for pc in 0..rewriter.len {
        if let Some(
            Jump(to)
            | JumpIfFalse(to)
            | JumpIfFalseOrPop(to)
            | JumpIfTrueOrPop(to)
            | Iterate(to)
            | BuildMacro(_, to, _),
        ) = rewriter.program.get_mut(pc)
        {
            *to = starts[*to as usize];
        }
    }
    Ok(rewriter.program)
}

struct Rewriter<'a, 'source> {
    original: &'a Instructions<'source>,
    /// Where the branches of an expression meet.
    landings: Vec<u32>,
    closure_bytes: usize,
    program: Instructions<'source>,
    len: u32,
    line: u16,
}

impl<'source> Rewriter<'_, 'source> {
    /// Has no wildcard, so that a new instruction in minijinja cannot go unguarded.
    fn rewrite(&mut self, pc: u32, op: Instruction<'source>) -> Result<(), Error> {
        let next = self.original.get(pc + 1);
        match op {
            ApplyFilter(UNFOLDED, Some(1), _) => self,
            ApplyFilter(name, count, _) => self.call(Guard::Filter, name, count),
            CallMethod(name, count) => self.call(Guard::Method, name, count),
            EmitRaw(text) => self.add(LoadConst(text.into())).add(Emit),

            // These are most of a real template, and take no time whatever their operand is.
            PerformTest("defined" | "none" | "string" | "mapping", ..) => self.add(op),
            Eq | Ne | GetItem if self.word_before(pc).is_some_and(|word| word != "arguments") => {
                self.add(op)
            }

            // A macro makes its list of `arguments` anew each time that it is asked.
            GetAttr("arguments") | GetItem | Add | StringConcat | Slice | BuildList(Some(_))
            | BuildTuple(_) | BuildMap(_) | CallFunction(..) | CallObject(_) => {
                self.add(op).guard(Guard::Admit, 1)
            }
            Mul => self
                .inspect(Guard::Repeat, 2)
                .add(op)
                .guard(Guard::Admit, 1),
            SetAttr(_) => self.inspect(Guard::Assign, 2).add(op),
            UnpackLists(count) | MergeKwargs(count) => self.inspect(Guard::Spread, count).add(op),
            EndCapture => self
                .notify(Guard::Captured, 0)
                .add(op)
                .guard(Guard::Admit, 1),
            Return => self.notify(Guard::Captured, 0).add(op),

            // `for ... if` gathers its items on the stack, and then makes a list of them.
            Swap if matches!(next, Some(LoadConst(_))) => {
                self.notify(Guard::Charge, SLOT_BYTES).add(op)
            }
            BuildList(None) => self.add(op).guard(Guard::Collected, 1),
            // A `break` or a recursive loop can leave what these push behind.
            BeginCapture(_) | PushDidNotIterate => self.notify(Guard::Charge, SLOT_BYTES).add(op),
            // A macro's closure lasts until rendering ends.
            LoadConst(ref parameters) if matches!(next, Some(BuildMacro(..))) => {
                let bytes = self.closure_bytes + shape(parameters).size;
                self.notify(Guard::Charge, bytes).add(op)
            }

            Iterate(end) if end - pc > SHORT_LOOP => self.add(op).guard(Guard::Clock, 1),
            // These print an operand that is not a string.
            In | CompareAndPreserve(_) | PerformTest(..) => self.add(op).guard(Guard::Clock, 1),
            Iterate(_) | Eq | Ne | Gt | Gte | Lt | Lte => self.add(op).guard(Guard::Step, 1),

            // minijinja compiles a `break` in a loop's `else` to this, which would never end.
            Jump(0) => return Err(invalid("break is outside a loop")),
            // Escaping multiplies text inside calls, where no guard counts it.
            PushAutoEscape | PopAutoEscape => return Err(invalid("autoescape is not supported")),
            StoreLocal(_) | Lookup(_) | GetAttr(_) | LoadConst(_) | BuildKwargs(_)
            | UnpackList(_) | Sub | Div | IntDiv | Rem | Pow | Neg | Not | Emit | PushLoop(_)
            | PushWith | PopFrame | PopLoopFrame | Jump(_) | JumpIfFalse(_)
            | JumpIfFalseOrPop(_) | JumpIfTrueOrPop(_) | DupTop | DiscardTop | FastRecurse
            | Swap | IsUndefined | Enclose(_) | GetClosure | BuildMacro(..) => self.add(op),
        };
        Ok(())
    }

    /// The last operand of the instruction at `pc`, if that is always the same short string.
    fn word_before(&self, pc: u32) -> Option<&str> {
        match self.original.get(pc - 1)? {
            LoadConst(value) if self.landings.binary_search(&pc).is_err() => {
                value.as_str().filter(|word| word.len() <= SLOT_BYTES)
            }
            _ => None,
        }
    }

    fn add(&mut self, op: Instruction<'source>) -> &mut Self {
        self.len = self.program.add_with_line(op, self.line) + 1;
        self
    }

    /// Replaces the operands by the guard's result.
    fn guard(&mut self, guard: Guard, operands: usize) -> &mut Self {
        self.add(ApplyFilter(
            guard.name(),
            Some(operands as u16),
            guard as u8,
        ))
    }

    /// Shows the operands to the guard, and leaves them on the stack.
    fn inspect(&mut self, guard: Guard, operands: usize) -> &mut Self {
        self.guard(guard, operands).add(UnpackList(operands))
    }

    fn notify(&mut self, guard: Guard, number: usize) -> &mut Self {
        self.add(LoadConst(number.into()))
            .guard(guard, 1)
            .add(DiscardTop)
    }

    fn call(&mut self, guard: Guard, name: &str, count: Option<u16>) -> &mut Self {
        self.add(BuildList(count.map(usize::from)))
            .add(LoadConst(name.into()))
            .guard(guard, 2)
    }
}
