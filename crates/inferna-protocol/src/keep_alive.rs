//! How long a request asks that its model stay loaded.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
struct Hints {
    keep_alive: Option<Value>,
    ttl: Option<Value>,
}

/// Ollama's `keep_alive` or LM Studio's `ttl` in a JSON body: seconds, or text such as `1h30m`. A
/// negative time is for ever. A hint that cannot be read is passed over.
pub fn keep_alive(body: &[u8]) -> Option<Duration> {
    let hints: Hints = serde_json::from_slice(body).ok()?;
    let seconds = match hints.keep_alive.or(hints.ttl)? {
        Value::String(text) => match text.parse::<jiff::SignedDuration>() {
            Ok(time) => time.as_secs_f64(),
            Err(_) => text.parse().ok()?,
        },
        other => other.as_f64()?,
    };
    Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_ollama_writes_them() {
        let read = |value: &str| keep_alive(format!(r#"{{"keep_alive": {value}}}"#).as_bytes());
        for (value, seconds) in [
            ("0", 0.0),
            (r#""0""#, 0.0),
            ("2.5", 2.5),
            (r#""1h30m""#, 5400.0),
            (r#""1.5m""#, 90.0),
            (r#""250ms""#, 0.25),
        ] {
            assert_eq!(
                read(value),
                Some(Duration::from_secs_f64(seconds)),
                "{value}"
            );
        }
        assert_eq!([read("-1"), read(r#""-1m""#)], [Some(Duration::MAX); 2]);
        assert_eq!([read("null"), read(r#""soon""#), read("[]")], [None; 3]);
    }
}
