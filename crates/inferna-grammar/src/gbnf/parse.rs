//! Reads GBNF.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use inferna_core::Token;
use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::{Gbnf, Id, Node};
use crate::vocabulary::{STAND_INS, Vocabulary};

const MAX_NESTING: usize = 64;
const MAX_NODES: usize = 100_000;
/// The body of a rule that has been named, but not defined.
const UNDEFINED: Id = Id::MAX;

type Parsed<T> = Result<T, String>;

pub(super) fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_".contains(c)
}

/// Comments count as space.
pub(super) fn after_space(mut text: &str, newlines: bool) -> &str {
    loop {
        text = text.trim_start_matches(|c| " \t".contains(c) || (newlines && "\r\n".contains(c)));
        if !text.starts_with('#') {
            return text;
        }
        text = text.trim_start_matches(|c| !"\r\n".contains(c));
    }
}

struct Parser<'a> {
    rest: &'a str,
    rules: BTreeMap<&'a str, Id>,
    tokens: HashMap<Token, usize>,
    grammar: Gbnf,
}

impl Gbnf {
    pub fn parse(source: &str, vocabulary: &Arc<Vocabulary>) -> Parsed<Self> {
        let mut parser = Parser {
            rest: source,
            rules: BTreeMap::new(),
            tokens: HashMap::new(),
            grammar: Self {
                nodes: Vec::new(),
                root: 0,
                tokens: Vec::new(),
                vocabulary: vocabulary.clone(),
            },
        };
        parser.grammar.root = parser.rule_named("root");
        parser.rules().map_err(|reason| {
            let line = source[..source.len() - parser.rest.len()]
                .matches('\n')
                .count()
                + 1;
            let found = parser
                .rest
                .lines()
                .next()
                .unwrap_or_default()
                .chars()
                .take(20);
            format!(
                "{reason}, in line {line} before {:?}",
                String::from_iter(found)
            )
        })?;
        let mut rules = parser.rules.iter();
        match rules.find(|&(_, &id)| matches!(parser.grammar.nodes[id], Node::Rule(UNDEFINED))) {
            Some((name, _)) => Err(format!("the rule {name:.100} is not defined")),
            None => Ok(parser.grammar),
        }
    }
}

impl<'a> Parser<'a> {
    fn eat(&mut self, text: &str) -> bool {
        let rest = self.rest.strip_prefix(text);
        rest.inspect(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, text: &str) -> Parsed<()> {
        self.eat(text)
            .then_some(())
            .ok_or_else(|| format!("expecting {text}"))
    }

    fn take(&mut self, takes: impl Fn(char) -> bool) -> &'a str {
        let len = self.rest.find(|c| !takes(c)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }

    fn space(&mut self, newlines: bool) {
        self.rest = after_space(self.rest, newlines);
    }

    fn rule_named(&mut self, name: &'a str) -> Id {
        let declare = || self.grammar.push(Node::Rule(UNDEFINED));
        *self.rules.entry(name).or_insert_with(declare)
    }

    /// As in llama.cpp, the last definition of a rule is the one that counts.
    fn rules(&mut self) -> Parsed<()> {
        self.space(true);
        while !self.rest.is_empty() {
            let rule = match self.take(is_in_name) {
                "" => return Err("expecting the name of a rule".into()),
                name => self.rule_named(name),
            };
            self.space(false);
            self.expect("::=")?;
            self.space(true);
            let body = self.choice(0)?;
            self.grammar.nodes[rule] = Node::Rule(body);
            if !(self.rest.is_empty() || self.rest.starts_with(['\r', '\n'])) {
                return Err("expecting the end of the rule".into());
            }
            self.space(true);
        }
        Ok(())
    }

    fn group(&mut self, mut parts: Vec<Id>, kind: fn(Vec<Id>) -> Node) -> Id {
        match parts.len() {
            1 => parts.remove(0),
            _ => self.grammar.push(kind(parts)),
        }
    }

    /// Within brackets, where `depth` is above 0, a new line does not end the rule.
    fn choice(&mut self, depth: usize) -> Parsed<Id> {
        if depth > MAX_NESTING {
            return Err(format!("is nested more than {MAX_NESTING} deep"));
        }
        let mut options = Vec::new();
        loop {
            let mut parts = Vec::new();
            while let Some(part) = self.atom(depth)? {
                parts.push(self.repetitions(part, depth > 0)?);
            }
            options.push(self.group(parts, Node::Sequence));
            match after_space(self.rest, true).strip_prefix('|') {
                Some(rest) => self.rest = after_space(rest, true),
                None => return Ok(self.group(options, Node::Choice)),
            }
        }
    }

    fn atom(&mut self, depth: usize) -> Parsed<Option<Id>> {
        if self.grammar.nodes.len() > MAX_NODES {
            return Err(format!("has more than {MAX_NODES} parts"));
        }
        let node = if self.eat("\"") {
            let mut text = String::new();
            while !self.eat("\"") {
                text.push(
                    char::from_u32(self.code_point()?)
                        .ok_or("has an escape that is no character")?,
                );
            }
            Node::Text(text)
        } else if self.eat("[") {
            self.class()?
        } else if self.eat(".") {
            Node::Class(ClassUnicode::new([ClassUnicodeRange::new('\0', char::MAX)]))
        } else if self.rest.starts_with(['<', '!']) {
            self.token()?
        } else if self.eat("(") {
            self.space(true);
            let inner = self.choice(depth + 1)?;
            return self.expect(")").map(|()| Some(inner));
        } else {
            let name = self.take(is_in_name);
            return Ok((!name.is_empty()).then(|| self.rule_named(name)));
        };
        Ok(Some(self.grammar.push(node)))
    }

    fn repetitions(&mut self, mut part: Id, newlines: bool) -> Parsed<Id> {
        for _ in 0..=MAX_NESTING {
            self.space(newlines);
            let (least, most) = match () {
                () if self.eat("*") => (0, None),
                () if self.eat("+") => (1, None),
                () if self.eat("?") => (0, Some(1)),
                () if self.eat("{") => self.counts(newlines)?,
                () => return Ok(part),
            };
            part = self.grammar.push(Node::Repeat(part, least, most));
        }
        Err(format!(
            "has repetitions nested more than {MAX_NESTING} deep"
        ))
    }

    fn counts(&mut self, newlines: bool) -> Parsed<(u64, Option<u64>)> {
        let count = |this: &mut Self| {
            this.space(newlines);
            let digits = this.take(|c| c.is_ascii_digit());
            this.space(newlines);
            (!digits.is_empty()).then(|| digits.parse().unwrap_or(u64::MAX))
        };
        let least = count(self).ok_or("expecting a count")?;
        let most = if self.eat(",") {
            count(self)
        } else {
            Some(least)
        };
        self.expect("}")?;
        match most {
            Some(most) if most < least => Err(format!(
                "the repetition {{{least},{most}}} has its larger count first"
            )),
            _ => Ok((least, most)),
        }
    }

    fn next(&mut self) -> Parsed<char> {
        let next = self
            .rest
            .chars()
            .next()
            .ok_or("expecting a closing quote or bracket")?;
        self.rest = &self.rest[next.len_utf8()..];
        Ok(next)
    }

    fn code_point(&mut self) -> Parsed<u32> {
        if !self.eat("\\") {
            return self.next().map(u32::from);
        }
        let digits = match self.next()? {
            'x' => 2,
            'u' => 4,
            'U' => 8,
            't' => return Ok(9),
            'n' => return Ok(10),
            'r' => return Ok(13),
            sign if sign.is_ascii_punctuation() => return Ok(sign.into()),
            other => return Err(format!("\\{other} is not a known escape")),
        };
        (0..digits).try_fold(0, |code, _| {
            let digit = self.next()?.to_digit(16);
            Ok(code << 4 | digit.ok_or(format!("expecting {digits} hexadecimal digits"))?)
        })
    }

    fn class(&mut self) -> Parsed<Node> {
        let negated = self.eat("^");
        // llama.cpp takes a class with nothing in it as no text.
        if self.eat("]") {
            return Ok(Node::Text(String::new()));
        }
        let mut ranges = Vec::new();
        while !self.eat("]") {
            let first = self.code_point()?;
            let is_range = !self.rest.starts_with("-]") && self.eat("-");
            let last = if is_range { self.code_point()? } else { first };
            let mut characters = (first..=last.min(char::MAX.into())).filter_map(char::from_u32);
            let first = characters.next();
            ranges.extend(first.map(|first| {
                ClassUnicodeRange::new(first, characters.next_back().unwrap_or(first))
            }));
        }
        let mut class = ClassUnicode::new(ranges);
        if negated {
            class.negate();
        }
        Ok(Node::Class(class))
    }

    fn token(&mut self) -> Parsed<Node> {
        let negated = self.eat("!");
        self.expect("<")?;
        let inside = self.take(|c| c != '>');
        self.expect(">")?;
        let vocabulary = &self.grammar.vocabulary;
        let token = match inside
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            Some(digits) => digits
                .parse()
                .ok()
                .filter(|&token| token < vocabulary.size()),
            None => vocabulary.token(&format!("<{inside}>")),
        };
        let token = token.ok_or_else(|| format!("this model has no token <{inside:.100}>"))?;
        let index = *self.tokens.entry(token).or_insert_with(|| {
            self.grammar.tokens.push(token);
            self.grammar.tokens.len() - 1
        });
        match index + 1 < STAND_INS as usize {
            true => Ok(Node::Token { index, negated }),
            false => Err(format!("refers to {STAND_INS} tokens or more")),
        }
    }
}
