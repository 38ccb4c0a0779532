//! The conversations of recent answers, for `previous_response_id`. They are kept only in memory.

use inferna_protocol::ApiError;
use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;

const MAX_BYTES: usize = 64 << 20;
const MAX_COUNT: usize = 1000;

/// Each is the JSON of its messages. The least recently used go first.
pub(crate) struct Conversations(Mutex<LruCache<String, String>>);

impl Conversations {
    pub fn new() -> Self {
        Self(LruCache::unbounded().into())
    }

    pub fn get(&self, id: &str) -> Result<Vec<Value>, ApiError> {
        let json = self.0.lock().get(id).cloned();
        json.and_then(|json| serde_json::from_str(&json).ok()).ok_or_else(|| ApiError {
            param: Some("previous_response_id".into()),
            ..ApiError::new(400, "previous_response_id: that response is not kept; send the whole conversation as input")
                .code("previous_response_not_found")
        })
    }

    pub fn put(&self, id: String, messages: Vec<Value>) {
        let json = Value::from(messages).to_string();
        let mut kept = self.0.lock();
        kept.put(id, json);
        let mut bytes: usize = kept.iter().map(|(_, json)| json.len()).sum();
        while bytes > MAX_BYTES || kept.len() > MAX_COUNT {
            bytes -= kept.pop_lru().map_or(0, |(_, json)| json.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_is_forgotten_past_either_limit() {
        for (count, bytes) in [(MAX_COUNT, 1), (4, MAX_BYTES / 4 - 10)] {
            let conversations = Conversations::new();
            let put = |id: usize| conversations.put(id.to_string(), vec!["a".repeat(bytes).into()]);
            (0..count).for_each(put);
            assert!(conversations.get("0").is_ok());
            put(count);
            assert!(conversations.get("0").is_ok() && conversations.get("1").is_err());
        }
    }
}
