//! Steps over the tags that stand before, after and between joined files.

use super::input::{Input, find, has, le};

const APE_HEADER: usize = 32;
const MAX_LYRICS: usize = 64 << 10;

/// Whether a tag starts here.
pub fn starts(head: &[u8]) -> bool {
    match head {
        [b'I', b'D', b'3', 2..=4, 0, _, size @ ..] => {
            size.len() >= 4 && size[..4].iter().all(u8::is_ascii)
        }
        _ => has(head, 0, b"TAG") || has(head, 0, b"APETAGEX") || has(head, 0, b"LYRICSBEGIN"),
    }
}

/// If this is an APE tag's footer, the bytes of the items before it.
pub fn items_before(input: &mut Input) -> u64 {
    match input.peek(APE_HEADER) {
        head if head.len() == APE_HEADER && has(head, 0, b"APETAGEX") && !is_header(head) => {
            le(&head[12..16]).saturating_sub(APE_HEADER as u64)
        }
        _ => 0,
    }
}

fn is_header(ape: &[u8]) -> bool {
    ape[23] & 0x20 != 0
}

/// Skips one tag, if one starts here.
pub fn skip(input: &mut Input) -> bool {
    if !starts(input.peek(APE_HEADER)) {
        return false;
    }
    let head = &input.peek(APE_HEADER).to_vec();
    let len = match head[0] {
        b'I' => {
            let size = head[6..10]
                .iter()
                .fold(0, |sum, &b| sum << 7 | u64::from(b));
            let footer = if head[5] & 0x10 == 0 { 0 } else { 10 };
            10 + size + footer
        }
        b'T' if has(head, 3, b"+") && has(input.peek(230), 227, b"TAG") => 227,
        b'T' => 128,
        b'A' if head.len() == APE_HEADER && is_header(head) => {
            APE_HEADER as u64 + le(&head[12..16])
        }
        b'A' => APE_HEADER as u64,
        _ => {
            // It ends in LYRICS200 or LYRICSEND.
            let end = find(input.peek_at(1, MAX_LYRICS), b"LYRICS");
            end.map_or(0, |end| end as u64 + 1) + 9
        }
    };
    input.skip(len);
    true
}
