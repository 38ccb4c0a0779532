// Answers a prompt: example MODEL PROMPT
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"inferna"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: example MODEL PROMPT")
	}
	ctx := context.Background()
	llm, err := inferna.LoadLLM(ctx, os.Args[1], nil)
	if err != nil {
		log.Fatal(err)
	}
	defer llm.Close()
	for delta, err := range llm.Stream(ctx, os.Args[2], inferna.Options{"max_tokens": 512}).All() {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Print(delta.Text)
	}
	fmt.Println()
}
