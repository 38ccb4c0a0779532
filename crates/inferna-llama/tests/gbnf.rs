//! Our GBNF allows the same tokens as llama.cpp's, on generated grammars and replies.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString};

use inferna_core::{Token, Tokenizer};
use inferna_grammar::{Compiler, Rule};
use llama_cpp_sys_2 as sys;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};

/// The first two end a reply. Many of the rest run across the parts of a grammar.
const PIECES: [&str; 19] = [
    "<unk>", "</s>", "a", "b", "c", "(", ")", "é", "aa", "ab", "ba", "abc", "a)", "(a", "))", "bé",
    "ca", "<t>", "<0x0A>",
];
const END: Token = 1;
const RULES: usize = 3;

struct Pieces;

impl Tokenizer for Pieces {
    fn piece(&self, token: Token) -> Vec<u8> {
        PIECES[token as usize].replace("<0x0A>", "\n").into()
    }

    fn is_control(&self, token: Token) -> bool {
        token <= END
    }

    fn end_tokens(&self) -> &[Token] {
        &[END]
    }
}

fn vocabulary() -> *const sys::llama_vocab {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = CString::new(file.path().to_str().unwrap()).unwrap();
    let pieces = PIECES.map(|piece| CString::new(piece).unwrap());
    let kinds = PIECES.map(|piece| match piece {
        "<unk>" | "</s>" => 3i32,
        "<t>" => 4,
        "<0x0A>" => 6,
        _ => 1,
    });
    inferna_runtime::enter().unwrap();
    // SAFETY: every string and array outlives the call that copies it. The model is never freed.
    unsafe {
        let gguf = sys::gguf_init_empty();
        sys::gguf_set_val_str(gguf, c"general.architecture".as_ptr(), c"llama".as_ptr());
        sys::gguf_set_val_str(gguf, c"tokenizer.ggml.model".as_ptr(), c"llama".as_ptr());
        let mut texts = pieces.each_ref().map(|piece| CStr::as_ptr(piece));
        sys::gguf_set_arr_str(
            gguf,
            c"tokenizer.ggml.tokens".as_ptr(),
            texts.as_mut_ptr(),
            texts.len(),
        );
        sys::gguf_set_arr_data(
            gguf,
            c"tokenizer.ggml.token_type".as_ptr(),
            sys::GGUF_TYPE_INT32,
            kinds.as_ptr().cast(),
            kinds.len(),
        );
        sys::gguf_set_val_u32(gguf, c"tokenizer.ggml.eos_token_id".as_ptr(), END);
        assert!(sys::gguf_write_to_file(gguf, path.as_ptr(), false));
        sys::gguf_free(gguf);
        let params = sys::llama_model_params {
            vocab_only: true,
            ..sys::llama_model_default_params()
        };
        let model = sys::llama_model_load_from_file(path.as_ptr(), params);
        assert!(!model.is_null());
        sys::llama_model_get_vocab(model)
    }
}

struct Theirs(*mut sys::llama_sampler);

impl Theirs {
    fn new(vocabulary: *const sys::llama_vocab, source: &str) -> Self {
        let text = CString::new(source).unwrap();
        // SAFETY: the vocabulary is live, and both are C strings.
        let sampler =
            unsafe { sys::llama_sampler_init_grammar(vocabulary, text.as_ptr(), c"root".as_ptr()) };
        assert!(!sampler.is_null(), "{source}");
        Self(sampler)
    }

    fn allowed(&self) -> Vec<Token> {
        let mut data =
            Vec::from_iter(
                (END..PIECES.len() as Token).map(|id| sys::llama_token_data {
                    id: id as _,
                    logit: 0.0,
                    p: 0.0,
                }),
            );
        let mut array = sys::llama_token_data_array {
            data: data.as_mut_ptr(),
            size: data.len(),
            selected: -1,
            sorted: false,
        };
        // SAFETY: the sampler is live, and the array has the stated size.
        unsafe { sys::llama_sampler_apply(self.0, &mut array) };
        data.iter()
            .filter(|token| token.logit == 0.0)
            .map(|token| token.id as Token)
            .collect()
    }

    fn accept(&self, token: Token) {
        // SAFETY: the sampler is live, and allows the token.
        unsafe { sys::llama_sampler_accept(self.0, token as _) }
    }
}

impl Drop for Theirs {
    fn drop(&mut self) {
        // SAFETY: the sampler is ours.
        unsafe { sys::llama_sampler_free(self.0) }
    }
}

/// A part that matches some text, so that llama.cpp can repeat it and meets no left recursion.
fn part(atoms: &'static [&'static str]) -> impl Strategy<Value = String> {
    select(atoms)
        .prop_map(String::from)
        .prop_recursive(3, 10, 3, |inner| {
            let times = || select(&["*", "?", "+", "{2}", "{0,2}", "{ 1, }"][..]);
            prop_oneof![
                (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("{a} {b}")),
                (inner.clone(), inner.clone()).prop_map(|(a, b)| format!("( {a} # or\n | {b} )")),
                (inner.clone(), inner.clone(), times())
                    .prop_map(|(a, b, times)| format!("{a} ({b}){times}")),
                (inner.clone(), inner.clone(), times())
                    .prop_map(|(a, b, times)| format!("({a}){times} {b}")),
                (inner.clone(), 0..RULES).prop_map(|(a, rule)| format!("{a} r{rule}")),
                (inner, 0..RULES).prop_map(|(a, rule)| format!("{a} r{rule}?")),
            ]
        })
}

fn grammars(atoms: &'static [&'static str]) -> impl Strategy<Value = String> {
    let rule = (
        part(atoms),
        select(&["", " | \"\"", " | \"c\"", " | \"c\"", " | \"ab\""][..]),
    );
    prop::collection::vec(rule, RULES).prop_map(|rules| {
        let rules = rules
            .iter()
            .enumerate()
            .map(|(index, (body, exit))| format!("r{index} ::= {body}{exit}\n"));
        format!("root ::= r0 r1?\n{}", String::from_iter(rules))
    })
}

#[test]
fn the_same_tokens_are_allowed_at_each_step() {
    const TEXT: &[&str] = &[
        r#""a""#,
        r#""b""#,
        r#""ab""#,
        r#""(""#,
        r#"")""#,
        r#""\x61\u00e9""#,
        "[a-c]",
        "[^a\\n]",
        "[(é)]",
        ".",
    ];
    const TOKENS: &[&str] = &[
        r#""a""#, r#""ab""#, "[a-c]", "<t>", "<[2]>", "<[3]>", "!<t>", "!<[2]>",
    ];
    let vocabulary = vocabulary();
    let compiler = Compiler::new(&Pieces, PIECES.len(), &[], Box::new(|_| Vec::new())).unwrap();
    let walks = prop::collection::vec(prop::collection::vec(any::<prop::sample::Index>(), 0..9), 4);
    let mut runner = TestRunner::new(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    });
    let outcome = runner.run(
        &(
            prop_oneof![2 => grammars(TEXT), 1 => grammars(TOKENS)],
            walks,
        ),
        |(source, walks)| {
            let grammar = compiler
                .compile(Rule::Grammar(&source))
                .map_err(|error| TestCaseError::fail(error.to_string()))?;
            // llama.cpp lets a reference match the rest of a token that began as text, and then fails.
            let is_compared = |&token: &Token| !source.contains('<') || !(8..17).contains(&token);
            for walk in walks {
                let (mut ours, theirs, mut reply) = (
                    grammar.start().unwrap(),
                    Theirs::new(vocabulary, &source),
                    Vec::new(),
                );
                for step in walk {
                    let mut logits = [0.0; PIECES.len()];
                    prop_assert_eq!(ours.mask(&mut logits), Ok(()));
                    // Where text is forced, the mask has only one of the ways to spell it.
                    let found = (END..PIECES.len() as Token).filter(|&token| {
                        logits[token as usize] == 0.0 || ours.allows(token).unwrap()
                    });
                    let mut expected =
                        Vec::from_iter(theirs.allowed().into_iter().filter(is_compared));
                    prop_assert_eq!(
                        Vec::from_iter(found.filter(is_compared)),
                        expected.clone(),
                        "{} after {:?}",
                        source,
                        reply
                    );
                    expected.retain(|&token| token != END);
                    if expected.is_empty() {
                        break;
                    }
                    let token = *step.get(&expected);
                    reply.push(PIECES[token as usize]);
                    theirs.accept(token);
                    prop_assert_eq!(ours.accept(token), Ok(()));
                    if ours.is_complete() {
                        prop_assert_eq!(
                            Vec::from_iter(theirs.allowed().into_iter().filter(is_compared)),
                            [END],
                            "{} after {:?}",
                            source,
                            reply
                        );
                        break;
                    }
                }
            }
            Ok(())
        },
    );
    outcome.unwrap();
}
