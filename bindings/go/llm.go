package inferna

// #include <inferna.h>
import "C"

import (
	"context"
	"encoding/json"
)

// Message is a turn of a conversation, in OpenAI's form.
type Message struct {
	// Role is "system", "user", "assistant" or "tool".
	Role string `json:"role"`
	// Content is a string, or a list of parts.
	Content          any             `json:"content"`
	Name             string          `json:"name,omitempty"`
	ReasoningContent string          `json:"reasoning_content,omitempty"`
	ToolCallID       string          `json:"tool_call_id,omitempty"`
	ToolCalls        json.RawMessage `json:"tool_calls,omitempty"`
}

// ToolCall is the model's request to run a tool.
type ToolCall struct {
	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
	// Error says how the arguments break the tool's parameters, if they do.
	Error string `json:"error,omitempty"`
}

// Stats is what a reply took. Times are in seconds.
type Stats struct {
	PromptTokens     int     `json:"prompt_tokens"`
	CachedTokens     int     `json:"cached_tokens"`
	TruncatedTokens  int     `json:"truncated_tokens"`
	GeneratedTokens  int     `json:"generated_tokens"`
	TimeToFirstToken float64 `json:"time_to_first_token"`
	TotalTime        float64 `json:"total_time"`
	TokensPerSecond  float64 `json:"tokens_per_second"`
}

// Logprob is a token and its log-probability.
type Logprob struct {
	ID    Token  `json:"id"`
	Token string `json:"token"`
	// Logprob is nil for an impossible token.
	Logprob     *float32  `json:"logprob"`
	TopLogprobs []Logprob `json:"top_logprobs,omitzero"`
}

// Reply is a finished reply.
type Reply struct {
	Text      string     `json:"text"`
	Reasoning string     `json:"reasoning,omitempty"`
	ToolCalls []ToolCall `json:"tool_calls"`
	// FinishReason is "stop", "length" or "tool_calls".
	FinishReason string    `json:"finish_reason"`
	StopSequence string    `json:"stop_sequence,omitempty"`
	Seed         uint64    `json:"seed"`
	Stats        Stats     `json:"stats"`
	Logprobs     []Logprob `json:"logprobs"`
	// Choices has a string and a float64 for each of the option "choices": it, and its probability.
	Choices [][2]any `json:"choices"`
	// Message is the turn to add to the conversation, with its reasoning and calls.
	Message Message `json:"message"`
}

// Parse decodes a reply to "response_format" into value. One that was cut short is ErrParse.
func (r *Reply) Parse(value any) error {
	data, err := asBytes(invoke(nil, func(c *call, text *C.inferna_text) status {
		return C.inferna_reply_parse(c.json("reply", r), text)
	}))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// Delta is the next part of a reply. One of its fields is set.
type Delta struct {
	Text      string    `json:"text,omitempty"`
	Reasoning string    `json:"reasoning,omitempty"`
	ToolCall  *ToolCall `json:"tool_call,omitempty"`
}

// LLM is a language model.
type LLM struct{ resource }

// LoadLLM takes a path, a hub id or a short name. Generation options become the model's defaults.
func LoadLLM(ctx context.Context, model string, options Options) (*LLM, error) {
	return open[LLM](ctx, func(c *call, llm *C.inferna_handle) status {
		return C.inferna_llm_load(c.text("model", model), c.options(options), c.signal(), llm)
	})
}

func (c *call) messages(messages []Message) C.inferna_json {
	for _, message := range messages {
		if text, ok := message.Content.(string); ok {
			c.valid("messages", text)
		}
	}
	return c.json("messages", messages)
}

// Complete answers a prompt.
func (l *LLM) Complete(ctx context.Context, prompt string, options Options) (*Reply, error) {
	return asJSON[Reply](invoke(ctx, func(c *call, reply *C.inferna_text) status {
		text := c.text("prompt", prompt)
		return C.inferna_llm_complete(c.id(l.resource), text, c.options(options), c.signal(), reply)
	}))
}

// Chat answers a conversation.
func (l *LLM) Chat(ctx context.Context, messages []Message, options Options) (*Reply, error) {
	return asJSON[Reply](invoke(ctx, func(c *call, reply *C.inferna_text) status {
		turns := c.messages(messages)
		return C.inferna_llm_chat(c.id(l.resource), turns, c.options(options), c.signal(), reply)
	}))
}

// Stream starts to answer a prompt.
func (l *LLM) Stream(ctx context.Context, prompt string, options Options) *Stream[Delta, Reply] {
	return start[Delta, Reply](ctx, l.resource, func(c *call, stream *C.inferna_handle) status {
		text := c.text("prompt", prompt)
		return C.inferna_llm_stream(c.id(l.resource), text, c.options(options), c.signal(), stream)
	})
}

// StreamChat starts to answer a conversation.
func (l *LLM) StreamChat(ctx context.Context, messages []Message, options Options) *Stream[Delta, Reply] {
	return start[Delta, Reply](ctx, l.resource, func(c *call, stream *C.inferna_handle) status {
		turns := c.messages(messages)
		return C.inferna_llm_stream_chat(c.id(l.resource), turns, c.options(options), c.signal(), stream)
	})
}

// Status says what the engine is doing and has done, such as "running" and "largest_batch".
func (l *LLM) Status() (map[string]int, error) {
	return asMap[int](invoke(nil, func(c *call, counts *C.inferna_text) status {
		return C.inferna_llm_status(c.id(l.resource), counts)
	}))
}
