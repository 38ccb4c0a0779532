package inferna

// #include <inferna.h>
import "C"

import "context"

// Context is a model's working memory, with numbered sequences. Calls on them take turns.
type Context struct{ resource }

// NewContext makes a context. The params are "adaptive_threads", "embeddings", "n_batch", "n_ctx",
// "n_seq_max" and "n_threads".
func NewContext(model *Model, params Options) (*Context, error) {
	return open[Context](nil, func(c *call, made *C.inferna_handle) status {
		return C.inferna_context_new(c.id(unwrap(model)), c.options(params), made)
	})
}

// NCtx is the most tokens in all sequences together.
func (x *Context) NCtx() (int, error) {
	return asInt(invoke(nil, func(c *call, size *C.int64_t) status {
		return C.inferna_context_n_ctx(c.id(x.resource), size)
	}))
}

// Generate answers a prompt as an LLM does, with the samplers of chain unless that is nil. The
// numbered sequences are left as they are.
func (x *Context) Generate(ctx context.Context, prompt string, chain *SamplerChain, options Options) (*Reply, error) {
	return asJSON[Reply](invoke(ctx, func(c *call, reply *C.inferna_text) status {
		id, text, samplers := c.id(x.resource), c.text("prompt", prompt), c.id(unwrap(chain))
		return C.inferna_context_generate(id, text, c.options(options), samplers, c.signal(), reply)
	}))
}

// GetEmbedding gives the vector of a text. The context must be one for "embeddings".
func (x *Context) GetEmbedding(text string) ([]float32, error) {
	return asFloats(invoke(nil, func(c *call, vector *C.inferna_floats) status {
		return C.inferna_context_get_embedding(c.id(x.resource), c.text("text", text), vector)
	}))
}

// Decode adds tokens to the end of one sequence.
func (x *Context) Decode(sequence int, tokens []Token) error {
	return do(func(c *call) status {
		return C.inferna_context_decode(c.id(x.resource), C.int64_t(sequence), c.tokens(tokens))
	})
}

// DecodeBatch adds a batch's tokens to the ends of their sequences. One that is refused adds none.
func (x *Context) DecodeBatch(batch *Batch) error {
	return do(func(c *call) status {
		return C.inferna_context_decode_batch(c.id(x.resource), c.id(unwrap(batch)))
	})
}

// Tokens gives the tokens of a sequence.
func (x *Context) Tokens(sequence int) ([]Token, error) {
	return asTokens(invoke(nil, func(c *call, tokens *C.inferna_tokens) status {
		return C.inferna_context_tokens(c.id(x.resource), C.int64_t(sequence), tokens)
	}))
}

// Logits gives the model's score for each token that could come next in a sequence.
func (x *Context) Logits(sequence int) ([]float32, error) {
	return asFloats(invoke(nil, func(c *call, logits *C.inferna_floats) status {
		return C.inferna_context_logits(c.id(x.resource), C.int64_t(sequence), logits)
	}))
}

// Sample chooses a sequence's next token. It is not added until it is decoded.
func (x *Context) Sample(sequence int, chain *SamplerChain) (Token, error) {
	token, err := invoke(nil, func(c *call, token *C.int64_t) status {
		return C.inferna_context_sample(c.id(x.resource), C.int64_t(sequence), c.id(unwrap(chain)), token)
	})
	return Token(token), err
}

// Truncate keeps the start of a sequence. A recurrent or sliding-window model keeps all or none.
func (x *Context) Truncate(sequence, length int) error {
	return do(func(c *call) status {
		return C.inferna_context_truncate(c.id(x.resource), C.int64_t(sequence), C.int64_t(length))
	})
}

// Clear empties every sequence.
func (x *Context) Clear() error {
	return do(func(c *call) status { return C.inferna_context_clear(c.id(x.resource)) })
}

// Batch is tokens for several sequences, to be decoded together.
type Batch struct{ resource }

// NewBatch makes a batch for up to maxTokens in all, in sequences numbered below nSequences.
func NewBatch(maxTokens, nSequences int) (*Batch, error) {
	return open[Batch](nil, func(_ *call, batch *C.inferna_handle) status {
		return C.inferna_batch_new(C.int64_t(maxTokens), C.int64_t(nSequences), batch)
	})
}

// AddSequence adds tokens to the end of one sequence.
func (b *Batch) AddSequence(sequence int, tokens []Token) error {
	return do(func(c *call) status {
		return C.inferna_batch_add_sequence(c.id(b.resource), C.int64_t(sequence), c.tokens(tokens))
	})
}

// Size is the number of tokens in it.
func (b *Batch) Size() (int, error) {
	return asInt(invoke(nil, func(c *call, size *C.int64_t) status {
		return C.inferna_batch_size(c.id(b.resource), size)
	}))
}

// Clear empties it, for the next step.
func (b *Batch) Clear() error {
	return do(func(c *call) status { return C.inferna_batch_clear(c.id(b.resource)) })
}
