package inferna

// #include <inferna.h>
import "C"

import "context"

// Model is weights and a vocabulary, which contexts share and keep after it is closed.
type Model struct{ resource }

// LoadModel takes a path, a hub id or a short name. The params are "devices", "kernels",
// "main_gpu", "n_gpu_layers", "split_mode", "tensor_split" and "use_mmap".
func LoadModel(ctx context.Context, model string, params Options) (*Model, error) {
	return open[Model](ctx, func(c *call, loaded *C.inferna_handle) status {
		return C.inferna_model_load(c.text("model", model), c.options(params), c.signal(), loaded)
	})
}

// VocabSize is the number of tokens that it knows.
func (m *Model) VocabSize() (int, error) {
	return asInt(invoke(nil, func(c *call, size *C.int64_t) status {
		return C.inferna_model_vocab_size(c.id(m.resource), size)
	}))
}

// EmbeddingDim is the length of the vectors that pass between its layers.
func (m *Model) EmbeddingDim() (int, error) {
	return asInt(invoke(nil, func(c *call, size *C.int64_t) status {
		return C.inferna_model_embedding_dim(c.id(m.resource), size)
	}))
}

// NCtxTrain is the longest sequence that it was trained on.
func (m *Model) NCtxTrain() (int, error) {
	return asInt(invoke(nil, func(c *call, size *C.int64_t) status {
		return C.inferna_model_n_ctx_train(c.id(m.resource), size)
	}))
}

// IsEndToken reports whether a token ends a reply.
func (m *Model) IsEndToken(token Token) (bool, error) {
	ends, err := invoke(nil, func(c *call, ends *C.bool) status {
		return C.inferna_model_is_end_token(c.id(m.resource), C.int64_t(token), ends)
	})
	return bool(ends), err
}

// Tokenize gives the tokens of a text. With parseSpecial, it may spell out control tokens.
func (m *Model) Tokenize(text string, addBOS, parseSpecial bool) ([]Token, error) {
	return asTokens(invoke(nil, func(c *call, tokens *C.inferna_tokens) status {
		id, given := c.id(m.resource), c.text("text", text)
		return C.inferna_model_tokenize(id, given, C.bool(addBOS), C.bool(parseSpecial), tokens)
	}))
}

// Detokenize gives the text of tokens, with control tokens spelled out.
func (m *Model) Detokenize(tokens []Token) (string, error) {
	text, err := asBytes(invoke(nil, func(c *call, text *C.inferna_text) status {
		return C.inferna_model_detokenize(c.id(m.resource), c.tokens(tokens), text)
	}))
	return string(text), err
}

// ModelBuilder sets the params of LoadModel one call at a time. It is for one goroutine.
type ModelBuilder struct {
	model  string
	params Options
}

// NewModelBuilder takes a path, a hub id or a short name.
func NewModelBuilder(model string) *ModelBuilder { return &ModelBuilder{model, Options{}} }

// GPULayers sets the layers to put on the GPU, where there is one; -1 is all.
func (b *ModelBuilder) GPULayers(layers int) *ModelBuilder {
	b.params["n_gpu_layers"] = layers
	return b
}

// UseMmap sets whether to map the file or read it.
func (b *ModelBuilder) UseMmap(mapped bool) *ModelBuilder {
	b.params["use_mmap"] = mapped
	return b
}

// Kernels sets whether to use inferna's CPU kernels in place of ggml's.
func (b *ModelBuilder) Kernels(ours bool) *ModelBuilder {
	b.params["kernels"] = ours
	return b
}

// Build loads the model.
func (b *ModelBuilder) Build(ctx context.Context) (*Model, error) {
	return LoadModel(ctx, b.model, b.params)
}
