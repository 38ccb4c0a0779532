<?php

declare(strict_types=1);

namespace Inferna;

/** A language model. Options are named arguments, such as `max_tokens: 20`. */
final class LLM extends Handle
{
    /** Takes a path, a hub id or a short name. Generation options become the model's defaults. */
    public static function load(string $model, mixed ...$options): self
    {
        $name = Argument::text('model', $model);
        return new self(Library::handle('llm_load', $name, Argument::options($options), 0));
    }

    public function complete(string $prompt, mixed ...$options): Reply
    {
        $text = Argument::text('prompt', $prompt);
        return new Reply(Library::text('llm_complete', $this, $text, Argument::options($options), 0));
    }

    /** @param list<array<string, mixed>> $messages In OpenAI's form. */
    public function chat(array $messages, mixed ...$options): Reply
    {
        $turns = Argument::json('messages', $messages);
        return new Reply(Library::text('llm_chat', $this, $turns, Argument::options($options), 0));
    }

    /**
     * Starts to answer a prompt or a conversation.
     *
     * @return Stream<Reply>
     */
    public function stream(string|array $prompt, mixed ...$options): Stream
    {
        [$name, $given] = is_string($prompt)
            ? ['llm_stream', Argument::text('prompt', $prompt)]
            : ['llm_stream_chat', Argument::json('messages', $prompt)];
        $read = static fn (string $json) => new Reply($json);
        return new Stream($this, $read, $name, $given, Argument::options($options));
    }

    /** @return array<string, int> What the engine is doing and has done. */
    public function status(): array
    {
        return Library::json('llm_status', $this);
    }
}
