package user

import (
	"context"
	"errors"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"inferna"
)

var (
	background = context.Background()
	endless    = inferna.Options{"ignore_eos": true}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func second[T any](_ T, err error) error { return err }

func expect(t *testing.T, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || err != nil && !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, and not %v with %q", err, kind, words)
	}
}

func check(t *testing.T, holds bool) {
	t.Helper()
	if !holds {
		t.Error("it does not hold")
	}
}

func load(t *testing.T) *inferna.LLM {
	llm := must(inferna.LoadLLM(background, os.Getenv("MODEL"), nil))
	t.Cleanup(func() { llm.Close() })
	return llm
}

func until(llm *inferna.LLM, count string, wanted int) {
	for must(llm.Status())[count] != wanted {
		time.Sleep(time.Millisecond)
	}
}

func TestEightCallsShareABatchAndAreCancelledOrClosed(t *testing.T) {
	llm := load(t)
	ctx, cancel := context.WithCancel(background)
	ended := make(chan error)
	start := func(ctx context.Context) {
		for range 8 {
			go func() { ended <- second(llm.Complete(ctx, "a", endless)) }()
		}
	}
	start(ctx)
	until(llm, "largest_batch", 8)
	cancel()
	for range 8 {
		err := <-ended
		expect(t, err, context.Canceled, "")
		expect(t, err, inferna.ErrCancelled, "")
	}
	until(llm, "running", 0)
	expect(t, second(inferna.LoadLLM(ctx, os.Getenv("MODEL"), nil)), context.Canceled, "")

	start(background)
	until(llm, "running", 8)
	go llm.Close()
	llm.Close()
	for range 8 {
		expect(t, <-ended, inferna.ErrClosed, "closed")
	}
}

func TestAStreamStopsWhenLeftClosedOrLate(t *testing.T) {
	llm := load(t)
	left := llm.Stream(background, "a", endless)
	for range left.All() {
		break
	}
	expect(t, second(left.Result()), inferna.ErrClosed, "")
	until(llm, "running", 0)

	read := llm.Stream(background, "a", endless)
	go func() {
		until(llm, "running", 1)
		read.Close()
	}()
	expect(t, second(read.Result()), inferna.ErrClosed, "")
	until(llm, "running", 0)

	ctx, cancel := context.WithCancel(background)
	unread := llm.Stream(ctx, "a", endless)
	until(llm, "running", 1)
	cancel()
	until(llm, "running", 0)
	expect(t, second(unread.Result()), context.Canceled, "")

	ctx, cancel = context.WithTimeout(background, time.Millisecond)
	defer cancel()
	expect(t, second(llm.Stream(ctx, "a", endless).Result()), context.DeadlineExceeded, "")
}

func TestACallGoesBackIntoTheConversation(t *testing.T) {
	llm := load(t)
	messages := []inferna.Message{{Role: "user", Content: "What time is it?"}}
	parameters := map[string]any{"type": "object", "properties": struct{}{}}
	tools := []any{map[string]any{"name": "get_time", "parameters": parameters}}
	options := inferna.Options{"tools": tools, "tool_choice": "required", "parallel_tool_calls": false}
	stream := llm.StreamChat(background, messages, options)
	for delta, err := range stream.All() {
		check(t, err == nil && delta.ToolCall.Name == "get_time")
	}
	reply := must(stream.Result())
	result := inferna.Message{Role: "tool", ToolCallID: reply.ToolCalls[0].ID, Content: "noon"}
	options = inferna.Options{"tools": tools, "max_tokens": 1}
	reply = must(llm.Chat(background, append(messages, reply.Message, result), options))
	check(t, reply.Stats.GeneratedTokens == 1)

	var five int
	options = inferna.Options{"response_format": map[string]int{"const": 5}, "logprobs": true}
	check(t, must(llm.Complete(background, "a", options)).Parse(&five) == nil && five == 5)
}

func TestBadArgumentsAreRefusedByName(t *testing.T) {
	llm := load(t)
	refused := func(err error, words string) {
		t.Helper()
		expect(t, err, inferna.ErrInvalidArgument, words)
	}
	refused(second(llm.Complete(background, "a\x00b", nil)), "prompt: must not have a NUL")
	refused(second(llm.Complete(background, "\xff", nil)), "prompt: must be UTF-8")
	refused(second(llm.Chat(background, []inferna.Message{{Content: "\xff"}}, nil)), "UTF-8")
	refused(second(llm.Chat(background, nil, nil)), "messages: must be a list")
	refused(second(llm.Complete(background, "a", inferna.Options{"top_p": math.NaN()})), "top_p: ")
	refused(second(llm.Complete(nil, "a", nil)), "ctx: must not be nil")
	refused(second(llm.Stream(background, "a\x00", nil).Result()), "prompt: ")
	refused(second(new(inferna.LLM).Status()), "llm: is no object's handle")
	refused(second(inferna.NewContext(nil, nil)), "model: is no object's handle")
	refused(second(inferna.NewBatch(-1, 1)), "max_tokens: ")
	refused(second(inferna.NewSamplerChain(inferna.TopP(2, 1))), "top_p: must be")
	refused(second(inferna.NewSamplerChain(inferna.Sampler{})), "is no sampler")
}

func TestAContextOutlivesItsModel(t *testing.T) {
	builder := inferna.NewModelBuilder(os.Getenv("MODEL"))
	model := must(builder.GPULayers(0).Kernels(false).Build(background))
	tokens := must(model.Tokenize("Monday, Tuesday", false, true))
	check(t, must(model.Detokenize(tokens[:2])) == "Monday," && must(model.Detokenize(nil)) == "")
	check(t, must(model.NCtxTrain()) == 8192 && must(model.EmbeddingDim()) == 576)
	check(t, must(model.IsEndToken(2)) && !must(model.IsEndToken(9)))
	memory := must(inferna.NewContext(model, inferna.Options{"n_ctx": 256}))
	size := must(model.VocabSize())
	model.Close()
	expect(t, second(model.VocabSize()), inferna.ErrClosed, "")

	expect(t, errors.Join(memory.Decode(0, tokens), memory.Truncate(0, 2)), nil, "")
	check(t, slices.Equal(must(memory.Tokens(0)), tokens[:2]) && must(memory.NCtx()) == 256)
	check(t, memory.Decode(0, tokens) == nil && len(must(memory.Logits(0))) == size)
	check(t, memory.Clear() == nil && len(must(memory.Tokens(0))) == 0)
	batch := must(inferna.NewBatch(8, 1))
	check(t, batch.AddSequence(0, tokens) == nil && must(batch.Size()) == len(tokens))
	check(t, batch.Clear() == nil && must(batch.Size()) == 0)
	chain := must(inferna.NewSamplerChain(
		inferna.Penalties(8, 1.1, 0, 0), inferna.DRY(0.5, 2, 2), inferna.TopK(40),
		inferna.TopP(0.9, 1), inferna.MinP(0.01, 1), inferna.Typical(0.9, 1), inferna.TopNSigma(3),
		inferna.XTC(0.1, 0.1), inferna.Temperature(0.7), inferna.Mirostat(2, 5, 0.1), inferna.Dist(3),
	))
	options := inferna.Options{"max_tokens": 2}
	check(t, chain.Reset() == nil && must(memory.Generate(background, "a", chain, options)).Seed == 3)
	memory.Close()
	expect(t, second(memory.Generate(background, "a", nil, options)), inferna.ErrClosed, "")
}

func TestVectorsComeInABatchAndAudioFromMemory(t *testing.T) {
	embedder := must(inferna.LoadEmbedder(background, os.Getenv("EMBEDDER"), nil))
	vectors := must(embedder.EmbedBatch(background, []string{"a", "b"}, nil))
	model := must(inferna.LoadModel(background, os.Getenv("EMBEDDER"), nil))
	memory := must(inferna.NewContext(model, inferna.Options{"embeddings": true}))
	var cosine float32
	for index, x := range must(memory.GetEmbedding("b")) {
		cosine += x * vectors[1][index]
	}
	check(t, cosine > 0.999 && len(vectors[0]) == must(embedder.Dimension()))
	check(t, len(must(embedder.EmbedBatch(background, nil, nil))) == 0)

	transcriber := must(inferna.LoadTranscriber(background, os.Getenv("WHISPER"), nil))
	heard, file := "", inferna.AudioBytes(must(os.ReadFile(os.Getenv("RECORDING"))))
	for segment, err := range transcriber.Stream(background, file, nil).All() {
		heard += must(segment, err).Text
	}
	check(t, strings.Contains(heard, "my fellow Americans"))
	silence := inferna.AudioSamples(make([]float32, 8000), 8000)
	check(t, must(transcriber.Transcribe(background, silence, nil)).Duration == 1)
	err := second(transcriber.Transcribe(background, inferna.Audio{}, nil))
	expect(t, err, inferna.ErrInvalidArgument, "audio: ")
	check(t, must(inferna.SystemInfo())["version"] != nil)
}

func TestTheCollectorFreesAModelButNotWhileItIsInUse(t *testing.T) {
	file := os.Getenv("OTHER_MODEL")
	isMapped := func() bool {
		return strings.Contains(string(must(os.ReadFile("/proc/self/maps"))), file)
	}
	go func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			runtime.GC()
		}
	}()
	other := func() *inferna.LLM { return must(inferna.LoadLLM(background, file, nil)) }
	options := inferna.Options{"ignore_eos": true, "max_tokens": 20}
	check(t, must(other().Complete(background, "a", options)).FinishReason == "length")
	check(t, must(other().Stream(background, "a", options).Result()).FinishReason == "length")
	kept := other()
	check(t, isMapped() && must(kept.Status()) != nil)
	for isMapped() {
		time.Sleep(time.Millisecond)
	}
}
