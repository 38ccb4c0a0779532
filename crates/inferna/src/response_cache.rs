//! Remembers whole replies to requests that have a seed.

use std::time::Instant;

use inferna_core::{LoadOptions, Request, Response, Token};
use lru::LruCache;
use parking_lot::Mutex;

/// The prompt, and everything else that shapes the response.
pub(crate) type Key = (Vec<Token>, String);

/// The use of the response cache.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct ResponseCacheInfo {
    /// Requests answered from the cache.
    pub hits: usize,
    /// Requests that could have been, but were generated.
    pub misses: usize,
    /// The most replies that it holds.
    pub maxsize: usize,
    /// The replies that it holds now.
    pub currsize: usize,
    /// Seconds for which a reply is good.
    pub ttl: Option<f32>,
}

struct Contents {
    replies: LruCache<Key, (Instant, Response)>,
    hits: usize,
    misses: usize,
}

impl Contents {
    fn new() -> Self {
        Self {
            // A bounded cache would allocate its whole capacity at once.
            replies: LruCache::unbounded(),
            hits: 0,
            misses: 0,
        }
    }
}

pub(crate) struct ResponseCache {
    contents: Mutex<Contents>,
    size: usize,
    ttl: Option<f32>,
}

impl ResponseCache {
    pub fn new(options: &LoadOptions) -> Self {
        Self {
            contents: Mutex::new(Contents::new()),
            size: options.effective().cache_size,
            ttl: options.cache_ttl,
        }
    }

    /// `None` for a request that is not to be cached.
    pub fn key(&self, request: &Request) -> Option<Key> {
        let Request {
            prompt,
            options,
            truncated,
            trim_space,
            adapters,
            ..
        } = request;
        let cached =
            self.size > 0 && options.fixed_seed().is_some() && !request.stream && !request.scores;
        cached.then(|| {
            (
                prompt.clone(),
                format!("{options:?} {truncated} {trim_space} {}", adapters.key),
            )
        })
    }

    pub fn get(&self, key: &Key) -> Option<Response> {
        let mut contents = self.contents.lock();
        let fresh = |stored: &Instant| {
            self.ttl
                .is_none_or(|ttl| stored.elapsed().as_secs_f32() < ttl)
        };
        let found = contents
            .replies
            .get(key)
            .filter(|(stored, _)| fresh(stored));
        let response = found.map(|(_, response)| response.clone());
        match response {
            Some(_) => contents.hits += 1,
            None => contents.misses += 1,
        }
        response
    }

    pub fn put(&self, key: Key, response: Response) {
        let replies = &mut self.contents.lock().replies;
        replies.put(key, (Instant::now(), response));
        if replies.len() > self.size {
            replies.pop_lru();
        }
    }

    pub fn info(&self) -> ResponseCacheInfo {
        let contents = self.contents.lock();
        ResponseCacheInfo {
            hits: contents.hits,
            misses: contents.misses,
            maxsize: self.size,
            currsize: contents.replies.len(),
            ttl: self.ttl,
        }
    }

    pub fn clear(&self) {
        *self.contents.lock() = Contents::new();
    }
}
