//! Rewrites the two ways in which published templates change a list, which minijinja cannot.
//!
//! The list is in a namespace, so the call becomes an assignment, which the guards already bound.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

/// Rewrites `set _ = ns.list.append(x)` and `set x = ns.list.pop(0)`.
pub fn as_assignments(source: &str, syntax: &SyntaxConfig) -> String {
    if !source.contains(".append(") && !source.contains(".pop(") {
        return source.into();
    }
    let (mut out, mut copied, mut tag) = (String::new(), 0, Vec::new());
    for (token, span) in tokenize(source, false, syntax.clone()).map_while(Result::ok) {
        match token {
            Token::BlockStart | Token::VariableStart => tag.clear(),
            Token::BlockEnd => {
                if let Some((range, statements)) = rewrite(source, &tag) {
                    out.extend([&source[copied..range.start], &statements]);
                    copied = range.end;
                }
            }
            token => tag.push((token, span.start_offset as usize..span.end_offset as usize)),
        }
    }
    out + &source[copied..]
}

type Span = std::ops::Range<usize>;

fn rewrite(source: &str, tag: &[(Token<'_>, Span)]) -> Option<(Span, String)> {
    use Token::{Assign, Dot, Ident, ParenClose, ParenOpen};
    let (target, call) = match tag {
        [
            (Ident("set"), _),
            (Ident(target), _),
            (Assign, _),
            call @ ..,
        ] => (*target, call),
        [(Ident("do"), _), call @ ..] => ("_", call),
        _ => return None,
    };
    let [
        (Ident(namespace), _),
        (Dot, _),
        (Ident(name), _),
        (Dot, _),
        (Ident(method), _),
        (ParenOpen, open),
        inside @ ..,
        (ParenClose, close),
    ] = call
    else {
        return None;
    };
    // The last bracket must be the one that closes the call.
    inside
        .iter()
        .try_fold(0usize, |depth, (token, _)| match token {
            ParenOpen => Some(depth + 1),
            ParenClose => depth.checked_sub(1),
            _ => Some(depth),
        })?;
    let list = format!("{namespace}.{name}");
    let (result, changed) = match (*method, source[open.end..close.start].trim()) {
        ("append", item) => ("none".into(), format!("{list} + [{item}]")),
        ("pop", "0") => (format!("{list}[0]"), format!("{list}[1:]")),
        ("pop", "" | "-1") => (format!("{list}[-1]"), format!("{list}[:-1]")),
        _ => return None,
    };
    let statements = format!("set {target} = {result} %}}{{% set {list} = {changed}");
    Some((tag[0].1.start..close.end, statements))
}
