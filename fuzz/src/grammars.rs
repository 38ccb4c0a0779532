//! The input is a grammar, in GBNF or Lark.

use inferna_grammar::Rule;

pub fn seeds() -> Vec<Vec<u8>> {
    [
        "root ::= e{1,2} # sums\ne ::= \"(\" e \")\" | [0-9]+ (\"+\" e)?",
        "root ::= (!<[65]>)? <[65]> x\nx ::= [^\\x00-\\u0041] y | \"\"\ny ::= . x | \"\\n\"",
        "start: A b? %json {\"type\": \"null\"}\nA: /(?i)[a-c]{1,3}/ & ~\"a\"\nb[lazy]: \"x\"* \"y\"",
    ]
    .map(Vec::from)
    .into()
}

pub fn run(input: &[u8]) -> bool {
    str::from_utf8(input)
        .is_ok_and(|source| crate::rules::follow(Rule::Grammar(source), input).is_some())
}
