// Runs the case in its argument, and prints the result as JSON, or "error CODE MESSAGE".
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"inferna"
)

func check(err error) {
	if failure := (*inferna.Error)(nil); errors.As(err, &failure) {
		fmt.Println("error", failure.Code, failure.Message)
		os.Exit(0)
	} else if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func run(call, model string, input json.RawMessage, options inferna.Options) (result any) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var text string
	var messages []inferna.Message
	if json.Unmarshal(input, &text) != nil {
		check(json.Unmarshal(input, &messages))
	}
	switch call {
	case "embed":
		return must(must(inferna.LoadEmbedder(ctx, model, nil)).Embed(ctx, text, options))
	case "transcribe":
		transcriber := must(inferna.LoadTranscriber(ctx, model, nil))
		return must(transcriber.Transcribe(ctx, inferna.AudioFile(text), options))
	case "loop":
		weights := must(inferna.NewModelBuilder(model).UseMmap(true).Build(ctx))
		memory := must(inferna.NewContext(weights, options))
		chain, batch := must(inferna.NewSamplerChain(inferna.Greedy())), must(inferna.NewBatch(16, 1))
		check(batch.AddSequence(0, must(weights.Tokenize(text, false, true))))
		check(memory.DecodeBatch(batch))
		for range 3 {
			check(memory.Decode(0, []inferna.Token{must(memory.Sample(0, chain))}))
		}
		return must(memory.Tokens(0))
	}
	llm := must(inferna.LoadLLM(ctx, model, nil))
	switch call {
	case "complete":
		return must(llm.Complete(ctx, text, options))
	case "chat":
		return must(llm.Chat(ctx, messages, options))
	case "parse":
		check(must(llm.Complete(ctx, text, options)).Parse(&result))
		return result
	}
	var parts []inferna.Delta
	for part, err := range llm.Stream(ctx, text, options).All() {
		parts = append(parts, must(part, err))
		if call == "cancel" {
			cancel()
		}
	}
	return parts
}

func main() {
	var given struct {
		Call, Model string
		Input       json.RawMessage
		Options     inferna.Options
	}
	check(json.Unmarshal([]byte(os.Args[1]), &given))
	fmt.Println(string(must(json.Marshal(run(given.Call, given.Model, given.Input, given.Options)))))
}
