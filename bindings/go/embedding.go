package inferna

// #include <inferna.h>
import "C"

import (
	"context"
	"slices"
)

// Embedder is a model that turns texts into vectors.
type Embedder struct{ resource }

// LoadEmbedder takes a path, a hub id or a short name.
func LoadEmbedder(ctx context.Context, model string, options Options) (*Embedder, error) {
	return open[Embedder](ctx, func(c *call, embedder *C.inferna_handle) status {
		name := c.text("model", model)
		return C.inferna_embedder_load(name, c.options(options), c.signal(), embedder)
	})
}

// Dimension is the length of its vectors.
func (e *Embedder) Dimension() (int, error) {
	return asInt(invoke(nil, func(c *call, size *C.int64_t) status {
		return C.inferna_embedder_dimension(c.id(e.resource), size)
	}))
}

// Embed gives the vector of one text.
func (e *Embedder) Embed(ctx context.Context, text string, options Options) ([]float32, error) {
	return asFloats(invoke(ctx, func(c *call, vector *C.inferna_floats) status {
		given := c.text("text", text)
		return C.inferna_embedder_embed(c.id(e.resource), given, c.options(options), c.signal(), vector)
	}))
}

// EmbedBatch gives the vector of each text, in order.
func (e *Embedder) EmbedBatch(ctx context.Context, texts []string, options Options) ([][]float32, error) {
	all, err := asFloats(invoke(ctx, func(c *call, all *C.inferna_floats) status {
		for _, text := range texts {
			c.valid("texts", text)
		}
		list := c.json("texts", append([]string{}, texts...))
		return C.inferna_embedder_embed_batch(c.id(e.resource), list, c.options(options), c.signal(), all)
	}))
	if len(all) == 0 {
		return nil, err
	}
	return slices.Collect(slices.Chunk(all, len(all)/len(texts))), nil
}
