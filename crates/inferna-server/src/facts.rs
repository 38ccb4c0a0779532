//! What clients are told of a model, whether or not it is loaded.

use inferna::models::Kind;

use crate::pool::Entry;

impl Entry {
    /// The most tokens of prompt and reply.
    pub fn context_length(&self) -> Option<u64> {
        let trained = self
            .listed
            .info
            .as_ref()
            .and_then(|info| info.context_length);
        let chosen = self.llm().map(|llm| llm.n_ctx()).or(self.listed.n_ctx);
        chosen.map(|tokens| tokens as u64).or(trained)
    }

    /// In Ollama's words. The first call runs the model's chat template, so it blocks.
    pub fn capabilities(&self) -> Vec<&'static str> {
        let (listed, is) = (&self.listed, |kind| self.listed.kind == kind);
        let info = listed.info.as_ref().filter(|_| is(Kind::Text));
        let own = || info.map(|info| listed.formats.get_or_init(|| info.formats()).clone());
        let formats = self.llm().and_then(|llm| llm.formats().ok()).or_else(own);
        let all = [
            ("completion", is(Kind::Text)),
            (
                "tools",
                formats.as_ref().is_some_and(|it| it.tool_format.is_some()),
            ),
            (
                "thinking",
                formats.is_some_and(|it| it.reasoning_format.is_some()),
            ),
            ("vision", listed.sees),
            ("embedding", is(Kind::Embedding)),
        ];
        all.into_iter()
            .filter_map(|(name, has)| has.then_some(name))
            .collect()
    }
}
