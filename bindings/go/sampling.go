package inferna

// #include <inferna.h>
import "C"

// Sampler is one step of a SamplerChain.
type Sampler struct {
	kind      string
	arguments Options
}

// Greedy keeps only the likeliest token.
func Greedy() Sampler { return Sampler{"greedy", nil} }

// Dist seeds the draw at the end of the chain.
func Dist(seed uint64) Sampler { return Sampler{"dist", Options{"seed": seed}} }

// Temperature divides the logits by t.
func Temperature(t float32) Sampler { return Sampler{"temperature", Options{"temperature": t}} }

// TopK keeps the k likeliest tokens; 0 keeps all.
func TopK(k int) Sampler { return Sampler{"top_k", Options{"k": k}} }

// TopP keeps the likeliest tokens up to a total probability of p, and at least minKeep.
func TopP(p float32, minKeep int) Sampler {
	return Sampler{"top_p", Options{"p": p, "min_keep": minKeep}}
}

// MinP keeps the tokens that are at least p as likely as the best, and at least minKeep.
func MinP(p float32, minKeep int) Sampler {
	return Sampler{"min_p", Options{"p": p, "min_keep": minKeep}}
}

// Typical keeps the most typical tokens up to a total probability of p, and at least minKeep.
func Typical(p float32, minKeep int) Sampler {
	return Sampler{"typical", Options{"p": p, "min_keep": minKeep}}
}

// TopNSigma keeps the tokens within n standard deviations of the best logit.
func TopNSigma(n float32) Sampler { return Sampler{"top_n_sigma", Options{"n": n}} }

// XTC, with this probability, drops all but the last of the tokens that reach threshold.
func XTC(probability, threshold float32) Sampler {
	return Sampler{"xtc", Options{"probability": probability, "threshold": threshold}}
}

// Penalties discourages the last lastN tokens, and those that the chain has sampled.
func Penalties(lastN int, repeat, frequency, presence float32) Sampler {
	given := Options{"last_n": lastN, "repeat": repeat, "frequency": frequency, "presence": presence}
	return Sampler{"penalties", given}
}

// DRY discourages the token that would make a repeat longer.
func DRY(multiplier, base float32, allowedLength int) Sampler {
	return Sampler{"dry", Options{"multiplier": multiplier, "base": base, "allowed_length": allowedLength}}
}

// Mirostat steers each token's surprise towards tau bits, with version 1 or 2.
func Mirostat(version int, tau, eta float32) Sampler {
	return Sampler{"mirostat", Options{"version": version, "tau": tau, "eta": eta}}
}

// SamplerChain chooses tokens. Penalties and DRY act first, the filters in the order added, and
// Mirostat last. A token is then drawn from what is left.
type SamplerChain struct{ resource }

// NewSamplerChain makes a chain of these steps.
func NewSamplerChain(samplers ...Sampler) (*SamplerChain, error) {
	chain, err := open[SamplerChain](nil, func(_ *call, chain *C.inferna_handle) status {
		return C.inferna_chain_new(chain)
	})
	for _, sampler := range samplers {
		if err == nil {
			err = chain.Add(sampler)
		}
	}
	if err != nil {
		return nil, err
	}
	return chain, nil
}

// Add adds a step, and starts afresh.
func (s *SamplerChain) Add(sampler Sampler) error {
	return do(func(c *call) status {
		kind := c.text("kind", sampler.kind)
		return C.inferna_chain_add(c.id(s.resource), kind, c.options(sampler.arguments))
	})
}

// Reset forgets what it has sampled, and returns to its seed.
func (s *SamplerChain) Reset() error {
	return do(func(c *call) status { return C.inferna_chain_reset(c.id(s.resource)) })
}
