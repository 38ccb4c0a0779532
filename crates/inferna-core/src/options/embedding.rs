word_enum! {
    /// How a text's vector comes from those of its tokens.
    Pooling {
        /// Their mean.
        Mean = "mean",
        /// The first token's.
        Cls = "cls",
        /// The last token's.
        Last = "last",
    }
}

word_enum! {
    /// What a text is, for a model that marks the two sides of a search.
    TextKind {
        /// What is asked.
        Query = "query",
        /// What is searched.
        Document = "document",
    }
}

options! {
    /// How to embed texts.
    EmbedOptions {
        /// How a text's vector comes from those of its tokens. The default is the model's own, or
        /// the mean if it has none.
        pooling: Pooling,
        /// Scales each vector to length 1.
        normalize: bool = true,
        /// Cuts a text that is past the model's limit, instead of refusing it.
        truncate: bool = false,
        /// Puts the model's prefix for this kind before each text. By default there is none.
        kind: TextKind,
    }
}

load_options! {
    /// How to load an embedder or a reranker.
    EncoderOptions {
        /// The tokens in one batch. A longer text gets a batch of its own.
        #[option(range(1.0, 8192.0), flags(&["-b", "--batch-size"]))]
        n_batch: usize = 512,
        /// Layers to offload to the GPU, where there is one; -1, the default, is all.
        #[option(flags(&["-ngl", "--gpu-layers"]))]
        n_gpu_layers: i32,
        /// What goes before a query, in place of the model's own prefix.
        query_prefix: String,
        /// What goes before a document, in place of the model's own prefix.
        document_prefix: String,
    }
}
