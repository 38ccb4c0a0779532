//! Bounds on what a rule may cost, checked before the code that would pay it.

use inferna_core::{Error, Result, count_values};
use llguidance::api::ParserLimits;
use llguidance::derivre::ExprRef;
use llguidance::derivre::raw::ExprSet;
use llguidance::earley::{CGrammar, CSymIdx, ParamExpr};
use regex_syntax::ast::{self, Ast, ClassSetItem};

pub(crate) const TOO_COMPLEX: &str = "takes more work to enforce than the limit allows";
/// In the rules of a grammar, outside its terminals.
pub(crate) const MAX_SYMBOLS: usize = 20_000;
/// llguidance recurses once for each in a chain.
pub(crate) const MAX_DEFINITIONS: usize = 15_000;
/// In derivre's units, of which it does about 50,000 in a millisecond.
pub(crate) const MAX_REGEX_WORK: u64 = 4_000_000;

/// Refuses the source of a rule that is too large. In JSON, each value costs far more than its bytes.
pub fn check_size(option: &str, source: &str, is_json: bool) -> Result<()> {
    const MAX_VALUES: usize = 100_000;
    let reason = match source.len() {
        bytes if bytes > 1 << 20 => "is larger than the limit of 1 MiB".into(),
        _ if is_json && count_values(source.as_bytes()) > MAX_VALUES => {
            format!("has more than {MAX_VALUES} JSON values")
        }
        _ => return Ok(()),
    };
    Err(Error::too_large(option, reason))
}

/// Runs code whose recursion is bounded, but too deep for some callers' threads. The memory is
/// only reserved.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("inferna-rule".into());
        let thread = thread.stack_size(128 << 20).spawn_scoped(scope, work);
        let thread =
            thread.map_err(|error| Error::Engine(format!("cannot start a thread: {error}")))?;
        thread
            .join()
            .map_err(|_| Error::Engine("its thread panicked".into()))
    })
}

/// For building a grammar of this many bytes.
pub(crate) fn of_builder(bytes: usize) -> ParserLimits {
    ParserLimits {
        initial_lexer_fuel: MAX_REGEX_WORK,
        max_grammar_size: 60_000,
        ..of_parser(bytes)
    }
}

/// For following it.
pub(crate) fn of_parser(bytes: usize) -> ParserLimits {
    ParserLimits {
        max_items_in_row: 6000,
        // An Earley item costs as much as its row is long, which a large grammar's may be.
        step_max_items: ((1 << 31) / bytes.max(1)).clamp(50_000, 700_000),
        // Forced text takes 350 bytes for each unit.
        initial_lexer_fuel: 450_000,
        step_lexer_fuel: 1_000_000,
        verbose_errors: false,
        ..Default::default()
    }
}

/// What derivatives cost. No fuel is checked within one, and it takes time as the square of a run
/// of optional parts, and of the nesting.
#[derive(Default)]
pub(crate) struct Derivatives {
    each: Vec<Derivative>,
    /// The `work` of them all, with shared parts counted once.
    total: usize,
}

#[derive(Clone, Copy, Default)]
struct Derivative {
    terms: usize,
    depth: usize,
    work: usize,
}

impl Derivatives {
    const MAX_DEPTH: usize = 600;
    const MAX_WORK: usize = 300_000;

    /// Measures the expressions that are new. Each comes after its parts.
    fn measure(&mut self, set: &ExprSet) {
        self.each
            .resize(self.each.len().max(1), Derivative::default());
        for expr in (self.each.len()..set.len()).map(|index| ExprRef::new(index as u32)) {
            let parts = set.get_args(expr);
            let of = |part: &ExprRef| self.each[part.as_usize()];
            let (terms, depth, own) = match (set.iter_concat(expr).nth(1).is_some(), parts) {
                (true, [head, tail]) => {
                    let (is_optional, head, tail) = (set.is_nullable(*head), of(head), of(tail));
                    let own = if is_optional {
                        head.terms + tail.terms
                    } else {
                        0
                    };
                    (own.max(head.terms), tail.depth.max(head.depth + 1), own)
                }
                (true, [tail]) => (1, of(tail).depth, 0),
                _ => {
                    let depth = parts.iter().map(|part| of(part).depth + 1).max();
                    (
                        parts.iter().map(|part| of(part).terms).sum(),
                        depth.unwrap_or(0),
                        0,
                    )
                }
            };
            let work = parts
                .iter()
                .map(|part| of(part).work)
                .fold(own, usize::saturating_add);
            self.total += own;
            self.each.push(Derivative {
                terms: terms.clamp(1, set.len()),
                depth,
                work,
            });
        }
    }

    pub fn is_affordable(&mut self, set: &ExprSet, expr: ExprRef) -> bool {
        self.measure(set);
        let Derivative { depth, work, .. } = self.each[expr.as_usize()];
        depth <= Self::MAX_DEPTH && work <= Self::MAX_WORK
    }

    pub fn check_all(set: &ExprSet) -> Result<(), String> {
        let mut this = Self::default();
        this.measure(set);
        match this.total > Self::MAX_WORK || this.each.iter().any(|one| one.depth > Self::MAX_DEPTH)
        {
            true => Err("has too many optional parts in a row, or is nested too deep".into()),
            false => Ok(()),
        }
    }
}

/// A parameter that changes before any text is read makes an Earley row without end.
pub(crate) fn check_parameters(grammar: &CGrammar) -> Result<(), String> {
    let mut seen = std::collections::HashSet::from([grammar.start()]);
    let mut pending: Vec<CSymIdx> = vec![grammar.start()];
    while let Some(symbol) = pending.pop() {
        for &rule in grammar.rules_of(symbol) {
            let (symbols, parameters, _) = grammar.rule_rhs(rule);
            let mut at_start = true;
            for (&next, parameter) in symbols.iter().zip(parameters) {
                if at_start && parameter.needs_param() && *parameter != ParamExpr::SelfRef {
                    return Err("changes a rule's parameter before any text is matched".into());
                }
                let data = grammar.sym_data(next);
                at_start &= data.is_nullable || !data.cond_nullable.is_empty();
                pending.extend(seen.insert(next).then_some(next));
            }
        }
    }
    Ok(())
}

/// What the regular expressions of one rule may take to parse. A class of Unicode's is thousands
/// of bytes, and ignoring case goes through every character of a class.
#[derive(Default)]
pub(crate) struct RegexBudget {
    /// In bytes of plain pattern.
    spent: usize,
    ignores_case: bool,
}

impl RegexBudget {
    const LIMIT: usize = 300_000;

    /// A pattern that is not valid is left for its compiler to refuse.
    pub fn spend(&mut self, pattern: &str, ignores_case: bool) -> Result<(), String> {
        self.ignores_case = ignores_case;
        self.add(pattern.len())?;
        match ast::parse::Parser::new().parse(pattern) {
            Ok(tree) => ast::visit(&tree, self),
            Err(_) => Ok(()),
        }
    }

    fn add(&mut self, cost: usize) -> Result<(), String> {
        self.spent += cost;
        match self.spent > Self::LIMIT {
            true => Err("has more or larger regular expressions than the limit allows".into()),
            false => Ok(()),
        }
    }

    fn add_folding(&mut self, characters: usize) -> Result<(), String> {
        self.add(if self.ignores_case {
            characters / 100
        } else {
            0
        })
    }
}

impl ast::Visitor for &mut RegexBudget {
    type Output = ();
    type Err = String;

    fn finish(self) -> Result<(), String> {
        Ok(())
    }

    fn visit_pre(&mut self, node: &Ast) -> Result<(), String> {
        let flags = match node {
            Ast::ClassUnicode(_) => return self.add(50).and(self.add_folding(char::MAX as usize)),
            Ast::ClassPerl(class) if class.kind == ast::ClassPerlKind::Word => return self.add(50),
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        let ignores = flags.and_then(|flags| flags.flag_state(ast::Flag::CaseInsensitive));
        self.ignores_case |= ignores == Some(true);
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), String> {
        match item {
            ClassSetItem::Range(range) => {
                self.add_folding(range.end.c as usize - range.start.c as usize)
            }
            ClassSetItem::Perl(class) if !class.negated => {
                self.add(50).and(self.add_folding(150_000))
            }
            ClassSetItem::Empty(_) | ClassSetItem::Literal(_) | ClassSetItem::Union(_) => Ok(()),
            _ => self.add(50).and(self.add_folding(char::MAX as usize)),
        }
    }
}
