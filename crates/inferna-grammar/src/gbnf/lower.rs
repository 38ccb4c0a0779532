//! Writes GBNF as Lark.
//!
//! GBNF has no lexer, but llguidance is fast only within a lexeme, and its lexer takes the longest
//! match without going back. So each part without recursion becomes one lexeme, and is taken apart
//! again for as long as it could run past the end of another.

use std::collections::{HashMap, HashSet};

use super::follow::{Characters, Start, between, class_of, first_and_follow};
use super::{Gbnf, Id, Node};
use crate::lark::{Lark, Regex, Regexes, Symbol};
use crate::limits::{MAX_DEFINITIONS, MAX_REGEX_WORK, MAX_SYMBOLS, TOO_COMPLEX};

/// Of a lexeme, with the rules that it names written out.
const MAX_LEXEME_BYTES: usize = 1 << 20;
const MAX_ROUNDS: usize = 16;

pub(super) struct Lowered {
    pub lark: String,
    /// Whether free text goes through the parser a character at a time.
    pub is_fine_grained: bool,
}

pub(super) struct Lowering<'a> {
    grammar: &'a Gbnf,
    lark: Lark,
    starts: Vec<Start>,
    /// What can come after each node.
    follows: Vec<Characters>,
    /// Each node as a regular expression and its size, if it is one.
    regular: HashMap<Id, Option<(Regex, usize)>>,
    /// Those that may not be lexemes. `None` is all.
    banned: Option<HashSet<Regex>>,
    lowered: HashMap<Id, Symbol>,
    /// Each lexeme, what can follow it, and whether it is one character.
    lexemes: HashMap<Regex, (Characters, bool)>,
    is_fine_grained: bool,
}

impl<'a> Lowering<'a> {
    pub fn run(grammar: &'a Gbnf, by_character: bool) -> Result<Lowered, String> {
        let (starts, follows) = first_and_follow(grammar);
        if starts[grammar.root] == Start::default() && grammar.tokens.is_empty() {
            return Err("no text can start it, as with left recursion that has no way out".into());
        }
        let mut this = Self {
            grammar,
            lark: Lark::default(),
            starts,
            follows,
            regular: HashMap::new(),
            banned: (!by_character).then(HashSet::new),
            lowered: HashMap::new(),
            lexemes: HashMap::new(),
            is_fine_grained: false,
        };
        for _ in 0..MAX_ROUNDS {
            let start = this.lower(grammar.root)?;
            let overrunning = this.overrunning()?;
            if overrunning.is_empty() {
                return this.finish(start);
            }
            this.banned.get_or_insert_default().extend(overrunning);
            this.lark = Lark::with(std::mem::take(&mut this.lark.regexes));
            this.lowered.clear();
            this.lexemes.clear();
        }
        Err(TOO_COMPLEX.into())
    }

    fn finish(self, start: Symbol) -> Result<Lowered, String> {
        // Forced text would hide the choice of a token that the grammar refers to, or never end.
        let options =
            match self.grammar.tokens.is_empty() && self.starts.iter().all(|start| start.ends) {
                true => "",
                false => "%llguidance {\"no_forcing\": true}\n",
            };
        let lark = options.to_owned() + &self.lark.grammar(start);
        match lark.lines().count() > MAX_DEFINITIONS {
            true => Err(TOO_COMPLEX.into()),
            false => Ok(Lowered {
                lark,
                is_fine_grained: self.is_fine_grained,
            }),
        }
    }

    fn check_work(&self) -> Result<(), String> {
        match self.lark.regexes.work() > MAX_REGEX_WORK || self.lark.symbols() > MAX_SYMBOLS {
            true => Err(TOO_COMPLEX.into()),
            false => Ok(()),
        }
    }

    /// The lexemes that can go on past another's end, into what may follow that.
    fn overrunning(&mut self) -> Result<Vec<Regex>, String> {
        let mut lexemes: Vec<_> = self
            .lexemes
            .iter()
            .map(|(&regex, &uses)| (regex, uses))
            .collect();
        lexemes.sort();
        let regexes = &mut self.lark.regexes;
        let ended = lexemes.iter().map(|&(regex, (follow, _))| {
            let parts = [
                regexes.except(regex, Regex::EMPTY_STRING),
                class_of(regexes, follow),
                Regex::ANY_BYTE_STRING,
            ];
            regexes.concat(&parts)
        });
        let ended = Vec::from_iter(ended);
        let ended = regexes.or(&ended);
        let mut found = Vec::new();
        for (regex, (_, is_character)) in lexemes {
            self.check_work()?;
            if !is_character && self.lark.regexes.overlap(regex, ended) != Some(false) {
                found.push(regex);
            }
        }
        Ok(found)
    }

    fn regular(&mut self, id: Id) -> Option<(Regex, usize)> {
        if let Some(&known) = self.regular.get(&id) {
            return known;
        }
        self.banned.as_ref()?;
        self.regular.insert(id, None);
        let found = match &self.grammar.nodes[id] {
            Node::Text(text) => Some((self.lark.regexes.literal(text), text.len() + 1)),
            Node::Class(class) => Some((self.lark.regexes.class(class), 1)),
            Node::Token { .. } => None,
            Node::Sequence(parts) => self.combine(parts, Regexes::concat),
            Node::Choice(options) => self.combine(options, Regexes::or),
            &Node::Repeat(part, least, most) => {
                let part = self.regular(part);
                part.map(|(regex, size)| (self.lark.regexes.repeat(regex, least, most), size + 1))
            }
            &Node::Rule(body) => self.regular(body),
        };
        self.regular.insert(id, found);
        found
    }

    fn combine(
        &mut self,
        parts: &[Id],
        by: fn(&mut Regexes, &[Regex]) -> Regex,
    ) -> Option<(Regex, usize)> {
        let parts: Option<Vec<_>> = parts.iter().map(|&part| self.regular(part)).collect();
        let (regexes, sizes): (Vec<_>, Vec<_>) = parts?.into_iter().unzip();
        let size = sizes.into_iter().sum::<usize>() + 1;
        (size <= MAX_LEXEME_BYTES && self.check_work().is_ok())
            .then(|| (by(&mut self.lark.regexes, &regexes), size))
    }

    fn lexeme(&mut self, regex: Regex, follow: Characters, is_character: bool) -> Symbol {
        let uses = self.lexemes.entry(regex).or_default();
        *uses = (uses.0 | follow, uses.1 || is_character);
        Symbol::Terminal(regex)
    }

    fn as_lexeme(&mut self, regular: Option<(Regex, usize)>, follow: Characters) -> Option<Symbol> {
        let (regex, _) = regular?;
        (!self.banned.as_ref()?.contains(&regex)).then(|| self.lexeme(regex, follow, false))
    }

    fn lower(&mut self, id: Id) -> Result<Symbol, String> {
        if let Some(&symbol) = self.lowered.get(&id) {
            return Ok(symbol);
        }
        self.check_work()?;
        let (node, follow) = (&self.grammar.nodes[id], self.follows[id]);
        if let Node::Class(class) = node {
            self.is_fine_grained |= self.starts[id].first.count_ones() > 20;
            let regex = self.lark.regexes.class(class);
            return Ok(self.lexeme(regex, follow, true));
        }
        let regular = self.regular(id);
        if let Some(lexeme) = self.as_lexeme(regular, follow) {
            return Ok(lexeme);
        }
        let symbol = match node {
            Node::Class(_) => unreachable!("a class is a lexeme"),
            Node::Text(text) => self.characters(text, follow)?,
            &Node::Token { index, negated } => {
                let stand_ins = (0..=self.grammar.tokens.len())
                    .filter(|&other| (other == index + 1) != negated);
                let first = self.grammar.vocabulary.size();
                self.lark
                    .any_of(stand_ins.map(|offset| [Symbol::Token(first + offset as u32)]))
            }
            Node::Sequence(parts) => {
                let symbols = self.lower_all(parts, Regexes::concat)?;
                self.lark.sequence(&symbols)
            }
            Node::Choice(options) => {
                let mut options = options.clone();
                options.sort_by_cached_key(|&option| self.regular(option).is_some());
                let symbols = self.lower_all(&options, Regexes::or)?;
                self.lark.any_of(symbols.into_iter().map(|symbol| [symbol]))
            }
            &Node::Repeat(part, least, most) => {
                let part = self.lower(part)?;
                self.lark.repeat(&[part], least, most)
            }
            &Node::Rule(body) => {
                // A rule that never ends is kept, since a reply may follow it until it is cut short.
                let rule = self.lark.declare_productive();
                self.lowered.insert(id, rule);
                let body = self.lower(body)?;
                self.lark.add(rule, &[body]);
                rule
            }
        };
        self.lowered.insert(id, symbol);
        Ok(symbol)
    }

    /// Neighbours that are regular become one lexeme, if they may.
    fn lower_all(
        &mut self,
        parts: &[Id],
        by: fn(&mut Regexes, &[Regex]) -> Regex,
    ) -> Result<Vec<Symbol>, String> {
        let kinds: Vec<_> = parts
            .iter()
            .map(|&part| (part, self.regular(part).is_some()))
            .collect();
        let mut symbols = Vec::new();
        for run in kinds.chunk_by(|a, b| a.1 && b.1) {
            let run: Vec<_> = run.iter().map(|&(part, _)| part).collect();
            let joined = self.combine(&run, by).filter(|_| run.len() > 1);
            match self.as_lexeme(joined, self.follows[run[run.len() - 1]]) {
                Some(lexeme) => symbols.push(lexeme),
                None => symbols.extend(run.iter().map(|&part| self.lower(part)).collect::<Result<
                    Vec<_>,
                    _,
                >>(
                )?),
            }
        }
        Ok(symbols)
    }

    fn characters(&mut self, text: &str, follow: Characters) -> Result<Symbol, String> {
        if text.len() > MAX_SYMBOLS {
            return Err(TOO_COMPLEX.into());
        }
        let follows = text.chars().skip(1).map(|c| between(c, c)).chain([follow]);
        let symbols = text.chars().zip(follows).map(|(c, follow)| {
            let regex = self.lark.regexes.literal(c.encode_utf8(&mut [0; 4]));
            self.lexeme(regex, follow, true)
        });
        let symbols = Vec::from_iter(symbols);
        Ok(self.lark.sequence(&symbols))
    }
}
