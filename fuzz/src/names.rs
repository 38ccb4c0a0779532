//! The input is a model's name.

use std::path::Path;

use inferna_hub::Source;

pub fn seeds() -> Vec<Vec<u8>> {
    let names = [
        "smollm2:135m",
        "owner/name:q4_k_m",
        "https://hf.co/a/b/",
        "Qwen3:4B",
        "a/b@refs/pr/1:UD-Q4_K_XL",
    ];
    names.map(Into::into).into()
}

pub fn run(input: &[u8]) -> bool {
    let parse = |name: &str| Source::parse(Path::new(name));
    let Ok(Source::Hub(repo, kind)) = parse(&String::from_utf8_lossy(input)) else {
        return false;
    };
    // All of them go into URLs and file names.
    let id = repo.to_string();
    let revision = repo.revision().into_iter().flat_map(|name| name.split('/'));
    let parts = repo.id().splitn(2, '/').chain(revision);
    for part in parts.chain(kind.as_deref()) {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        assert!(!part.is_empty() && part.bytes().all(plain), "{part:?}");
    }
    assert!(!id.contains(".."), "{id}");
    true
}
