//! When to ask the hub again, and how long to wait first.

use std::time::{Duration, SystemTime};

use inferna_core::{Error, Result};
use ureq::http::HeaderMap;

/// Tries in a row that may fail.
const PATIENCE: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// The hub counts requests in windows of five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(330);
/// A longer wait looks like a hang, unless it is explained.
const NOTICEABLE: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(100);

/// Why one try failed.
pub(crate) enum Failure {
    /// The hub is overloaded or limits our rate, and may say for how long.
    Busy(Error, Option<Duration>),
    /// The connection failed.
    Broken(Error),
    /// Another try would end in the same way.
    Final(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// Exponential backoff, over one run of failures.
#[derive(Default)]
pub(crate) struct Backoff {
    failures: u32,
    waited: Duration,
}

impl Backoff {
    /// Returns when it is time for another try. `tick` is called meanwhile, and may end the wait.
    pub fn wait(&mut self, failure: Failure, tick: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let (error, mut left) = self.next(failure)?;
        let notice = format!("{error}; trying again in {:.1} s", left.as_secs_f32());
        match left >= NOTICEABLE {
            true => tracing::warn!("{notice}"),
            false => tracing::info!("{notice}"),
        }
        while !left.is_zero() {
            tick()?;
            std::thread::sleep(left.min(TICK));
            left = left.saturating_sub(TICK);
        }
        tick()
    }

    fn next(&mut self, failure: Failure) -> Result<(Error, Duration)> {
        let (error, asked) = match failure {
            Failure::Busy(error, asked) => (error, asked),
            Failure::Broken(error) => (error, None),
            Failure::Final(error) => return Err(error),
        };
        let wait = asked.unwrap_or(FIRST_WAIT * (1 << self.failures));
        self.failures += 1;
        self.waited = self.waited.saturating_add(wait);
        match () {
            () if self.waited > LONGEST_WAIT => Err(Error::Download(format!(
                "{error}; try again in {} s",
                wait.as_secs()
            ))),
            () if self.failures == PATIENCE => Err(error),
            () => Ok((error, wait)),
        }
    }
}

/// The wait that an answer asks for: `Retry-After`, or the reset of a `RateLimit` that is used up.
pub(crate) fn asked_wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |text: &str| text.parse().ok().map(Duration::from_secs);
    let until = |text| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some(date.duration_since(now).unwrap_or_default())
    };
    let retry_after = header("retry-after").and_then(|text| seconds(text).or_else(|| until(text)));
    retry_after.or_else(|| {
        let resets = header("ratelimit")?.split(',').filter_map(|limit| {
            let field = |name| {
                let mut fields = limit.split(';').filter_map(|field| field.split_once('='));
                Some(fields.find(|(key, _)| key.trim() == name)?.1.trim())
            };
            // The hub rounds the time down.
            let reset = seconds(field("t")?)?.saturating_add(Duration::from_secs(1));
            (field("r")? == "0").then_some(reset)
        });
        resets.max()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn asked(name: &'static str, value: &str) -> Option<u64> {
        let now = httpdate::parse_http_date("Fri, 01 Jan 2027 00:00:00 GMT").unwrap();
        let mut headers = HeaderMap::new();
        headers.insert(name, value.parse().unwrap());
        asked_wait(&headers, now).map(|wait| wait.as_secs())
    }

    /// The waits before the tries give out, and the last error.
    fn waits(asked: Option<u64>) -> (Vec<f32>, String) {
        let (mut backoff, mut waits) = (Backoff::default(), Vec::new());
        loop {
            let error = Error::Download("busy".into());
            match backoff.next(Failure::Busy(error, asked.map(Duration::from_secs))) {
                Ok((_, wait)) => waits.push(wait.as_secs_f32()),
                Err(error) => return (waits, error.to_string()),
            }
        }
    }

    #[test]
    fn the_wait_is_read_in_each_form() {
        assert_eq!(asked("retry-after", "120"), Some(120));
        assert_eq!(
            asked("retry-after", "Fri, 01 Jan 2027 00:00:07 GMT"),
            Some(7)
        );
        assert_eq!(
            asked("retry-after", "Thu, 31 Dec 2026 00:00:00 GMT"),
            Some(0)
        );
        assert_eq!(asked("retry-after", "-1"), None);
        assert_eq!(
            asked("ratelimit", r#""api";r=0;t=55, "all";r=9;t=90"#),
            Some(56)
        );
        assert_eq!(asked("ratelimit", r#""api";r=3;t=55"#), None);
    }

    #[test]
    fn waits_double_unless_the_hub_names_one() {
        assert_eq!(waits(None), (vec![0.5, 1.0, 2.0, 4.0], "busy".into()));
        assert_eq!(
            waits(Some(300)),
            (vec![300.0], "busy; try again in 300 s".into())
        );
        assert_eq!(
            waits(Some(3600)),
            (vec![], "busy; try again in 3600 s".into())
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_header_makes_the_waiting_endless(
            name in prop::sample::select(&["retry-after", "ratelimit"][..]),
            value in r"(;r=0|;t=|18446744073709551615|[0-9]{1,3}|[ ,;=a-]){0,5}",
        ) {
            let (waits, _) = waits(asked(name, &value));
            prop_assert!(waits.len() < PATIENCE as usize);
            prop_assert!(waits.iter().sum::<f32>() <= LONGEST_WAIT.as_secs_f32());
        }
    }
}
