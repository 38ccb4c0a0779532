//! Keeps credentials out of messages.

/// Takes the query, the fragment and any user's name and password out of each URL in `text`.
pub fn without_secrets(text: &str) -> String {
    let clean = |word: &str| {
        let Some((scheme, rest)) = word.split_once("://") else {
            return word.to_owned();
        };
        let url = rest.trim_end_matches(|c: char| c.is_whitespace() || ":,;)'\"".contains(c));
        let public = &url[..url.find(['?', '#']).unwrap_or(url.len())];
        let authority = &public[..public.find('/').unwrap_or(public.len())];
        let host = authority.rfind('@').map_or(0, |at| at + 1);
        format!("{scheme}://{}{}", &public[host..], &rest[url.len()..])
    };
    text.split_inclusive(char::is_whitespace)
        .map(clean)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_and_path_of_a_url_are_left() {
        assert_eq!(
            without_secrets("why? https://me:pw@host/a@b?key=1#x: gone, as is 'http://h?k'"),
            "why? https://host/a@b: gone, as is 'http://h'"
        );
    }
}
