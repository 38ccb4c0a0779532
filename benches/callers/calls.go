// For each job on its input, makes the calls at once and prints the seconds and steps they took.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"inferna"
)

type job struct {
	Prompts []string
	Options inferna.Options
	Stream  bool
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	llm := must(inferna.LoadLLM(ctx, os.Args[1], nil))
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var given job
		must(0, input.Decode(&given))
		var calls sync.WaitGroup
		before, began := must(llm.Status())["steps"], time.Now()
		for _, prompt := range given.Prompts {
			calls.Add(1)
			go func() {
				defer calls.Done()
				if !given.Stream {
					must(llm.Complete(ctx, prompt, given.Options))
					return
				}
				for delta, err := range llm.Stream(ctx, prompt, given.Options).All() {
					must(delta, err)
				}
			}()
		}
		calls.Wait()
		fmt.Println(time.Since(began).Seconds(), must(llm.Status())["steps"]-before)
	}
}
