//! The input is the size of a token, the stop strings and the reply, with NULs between them.

use inferna_core::ReplyText;

pub fn seeds() -> Vec<Vec<u8>> {
    vec!["\x02en bl\0鬱🦀\0red green blue 鬱".into()]
}

pub fn run(input: &[u8]) -> bool {
    let Some((size, rest)) = input.split_first() else {
        return false;
    };
    let mut parts = rest.split(|&byte| byte == 0);
    let bytes = [parts.next_back().unwrap_or_default(), b"."].concat();
    let stops = parts.filter_map(|stop| String::from_utf8(stop.into()).ok());
    let stops: Vec<_> = stops.filter(|stop| !stop.is_empty()).collect();

    let mut reply = ReplyText::new(stops.clone());
    let mut streamed = String::new();
    let stopped = bytes.chunks(usize::from(*size).max(1)).any(|token| {
        let stopped = reply.push(token);
        streamed += if stopped { "" } else { reply.release() };
        stopped
    });
    streamed += reply.release_all();

    let text = String::from_utf8_lossy(&bytes);
    let mut seen = (0..=text.len()).filter_map(|end| text.get(..end));
    let before = seen.find_map(|seen| {
        stops
            .iter()
            .filter_map(|stop| seen.strip_suffix(stop))
            .min()
    });
    assert_eq!(
        (&*streamed, stopped),
        (before.unwrap_or(&text), before.is_some())
    );
    stopped
}
