<?php

declare(strict_types=1);

namespace Inferna;

/** A finished reply. */
final class Reply implements \JsonSerializable, \Stringable
{
    public readonly string $text;
    public readonly ?string $reasoning;
    /** @var list<array{id: string, name: string, arguments: array, error?: string}> */
    public readonly array $toolCalls;
    /** `stop`, `length` or `tool_calls`. */
    public readonly string $finishReason;
    public readonly ?string $stopSequence;
    /** It is a string of digits if an int cannot hold it. */
    public readonly int|string $seed;
    /** @var array<string, int|float> */
    public readonly array $stats;
    public readonly ?array $logprobs;
    /** @var ?list<array{string, float}> */
    public readonly ?array $choices;
    /** The turn to add to the conversation, with its reasoning and calls. */
    public readonly array $message;

    /** @internal */
    public function __construct(private readonly string $json)
    {
        [
            'text' => $this->text,
            'reasoning' => $this->reasoning,
            'tool_calls' => $this->toolCalls,
            'finish_reason' => $this->finishReason,
            'stop_sequence' => $this->stopSequence,
            'seed' => $this->seed,
            'stats' => $this->stats,
            'logprobs' => $this->logprobs,
            'choices' => $this->choices,
        ] = Library::decode($json);
        // As an array, a call's empty arguments would go back as a list.
        $this->message = (array) $this->jsonSerialize()->message;
    }

    /** The value of a reply to `response_format`. One that was cut short throws `ErrorCode::Parse`. */
    public function parsed(): mixed
    {
        return Library::json('reply_parse', $this->json);
    }

    public function jsonSerialize(): object
    {
        return json_decode($this->json, flags: JSON_THROW_ON_ERROR);
    }

    public function __toString(): string
    {
        return $this->text;
    }
}
