//! Remembers whole replies to requests whose result is fixed, in memory or in a file.

mod file;

use std::time::{SystemTime, UNIX_EPOCH};

use inferna_core::{
    LoadOptions, Request, Response, Result, Sampler, Task, TokenLogprob, Tokenizer,
};
use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use self::file::CacheFile;

/// A hash of the prompt, and of everything else that shapes the response.
pub(crate) type Key = [u8; 32];

/// The use of the response cache.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ResponseCacheInfo {
    /// Requests answered from the cache.
    pub hits: usize,
    /// Requests that could have been, but were generated.
    pub misses: usize,
    /// The most replies that it holds, or 0 for a file, which has no limit.
    pub maxsize: usize,
    /// The replies that it holds now.
    pub currsize: usize,
    /// Seconds for which a reply is good.
    pub ttl: Option<f32>,
}

/// Files hold this as JSON.
#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    /// In seconds since 1970.
    stored: f64,
    response: Response,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    scores: Vec<TokenLogprob>,
}

impl Entry {
    /// Puts back what a response's JSON leaves out.
    fn into_response(self, tokenizer: &dyn Tokenizer) -> Response {
        let mut response = self.response;
        response.prompt_logprobs = self.scores;
        if let Some(first) = response.prompt_logprobs.first_mut() {
            first.chosen.logprob = f32::NAN;
        }
        let sampled = response.logprobs.iter_mut().flatten();
        for step in sampled.chain(&mut response.prompt_logprobs) {
            for token in step.top_logprobs.iter_mut().chain([&mut step.chosen]) {
                token.bytes = tokenizer.piece(token.id);
            }
        }
        response
    }
}

enum Store {
    Memory(LruCache<Key, Entry>),
    File(CacheFile),
}

struct Contents {
    store: Store,
    hits: usize,
    misses: usize,
}

pub(crate) struct ResponseCache {
    contents: Mutex<Contents>,
    /// The model and how it was loaded, if there is a cache at all.
    model: Option<Value>,
    size: usize,
    ttl: Option<f32>,
}

fn now() -> f64 {
    let since = SystemTime::now().duration_since(UNIX_EPOCH);
    since.map_or(0.0, |since| since.as_secs_f64())
}

/// Without those that are unset, so that a new option changes no key.
fn those_set(options: &impl Serialize) -> Value {
    let mut options = json!(options);
    if let Value::Object(fields) = &mut options {
        fields.retain(|_, value| !value.is_null());
        fields.sort_keys();
    }
    options
}

/// The load options that change what a model writes by more than rounding does.
fn telling(options: &LoadOptions) -> Value {
    let mut options = those_set(options);
    if let Value::Object(fields) = &mut options {
        let starts = [
            "cache_type",
            "image_",
            "mmproj",
            "rope_",
            "template",
            "yarn_",
        ];
        fields.retain(|name, _| starts.iter().any(|start| name.starts_with(start)));
    }
    options
}

impl ResponseCache {
    /// `context` is the most tokens that a prompt and its reply may have.
    pub fn new(options: &LoadOptions, fingerprint: &str, context: usize) -> Result<Self> {
        let size = options.effective().cache_size;
        let store = match &options.cache_file {
            Some(path) => Store::File(CacheFile::open(path)?),
            // A bounded cache would allocate its whole capacity at once.
            None => Store::Memory(LruCache::unbounded()),
        };
        let is_on = size > 0 || options.cache_file.is_some();
        Ok(Self {
            contents: Mutex::new(Contents {
                store,
                hits: 0,
                misses: 0,
            }),
            model: is_on.then(|| json!([fingerprint, context, telling(options)])),
            size,
            ttl: options.cache_ttl,
        })
    }

    /// `None` for a request that is not to be cached. Files hold these, so they must not change.
    pub fn key(&self, request: &Request) -> Option<Key> {
        let model = self.model.as_ref()?;
        let seed = request.options.fixed_seed();
        let sampler = Sampler::new(&request.options, request.filters.clone(), 0);
        let replies = request.task == Task::Reply;
        if replies && seed.is_none() && !sampler.is_greedy() {
            return None;
        }
        let mut options = request.options.clone();
        options.seed = seed;
        let all = json!([
            model,
            request.prompt,
            those_set(&options),
            request.filters,
            request.adapters.key,
            request.truncated,
            request.trim_space,
            request.markup.is_some(),
            request.scores,
            replies,
        ]);
        Some(Sha256::digest(all.to_string()).into())
    }

    pub fn get(&self, key: &Key, tokenizer: &dyn Tokenizer) -> Option<Response> {
        let mut contents = self.contents.lock();
        let found = match &mut contents.store {
            Store::Memory(entries) => entries.get(key).cloned(),
            Store::File(file) => warned(file.get(key)),
        };
        let is_fresh = |entry: &Entry| self.ttl.is_none_or(|ttl| now() - entry.stored < ttl.into());
        let found = found.filter(is_fresh);
        match found {
            Some(_) => contents.hits += 1,
            None => contents.misses += 1,
        }
        found.map(|entry| entry.into_response(tokenizer))
    }

    pub fn put(&self, key: Key, mut response: Response) {
        let entry = Entry {
            stored: now(),
            scores: std::mem::take(&mut response.prompt_logprobs),
            response,
        };
        match &mut self.contents.lock().store {
            Store::Memory(entries) => {
                entries.put(key, entry);
                if entries.len() > self.size {
                    entries.pop_lru();
                }
            }
            Store::File(file) => warned(file.put(&key, &entry)),
        }
    }

    pub fn info(&self) -> ResponseCacheInfo {
        let mut contents = self.contents.lock();
        ResponseCacheInfo {
            hits: contents.hits,
            misses: contents.misses,
            maxsize: self.size,
            currsize: match &mut contents.store {
                Store::Memory(entries) => entries.len(),
                Store::File(file) => warned(file.count()),
            },
            ttl: self.ttl,
        }
    }

    pub fn clear(&self) {
        let mut contents = self.contents.lock();
        (contents.hits, contents.misses) = (0, 0);
        match &mut contents.store {
            Store::Memory(entries) => entries.clear(),
            Store::File(file) => warned(file.clear()),
        }
    }
}

/// A full disk costs the cache, and not the reply.
fn warned<T: Default>(result: Result<T>) -> T {
    result.unwrap_or_else(|error| {
        tracing::warn!("the response cache failed: {error}");
        T::default()
    })
}
