<?php

declare(strict_types=1);

namespace Inferna;

/**
 * Work that runs whether or not it is read. Leaving its loop early cancels it.
 *
 * @template Whole
 * @implements \IteratorAggregate<int, array<string, mixed>>
 */
final class Stream extends Handle implements \IteratorAggregate
{
    private readonly Signal $signal;

    /**
     * Makes the call `$name` on `$model`, which is then kept open.
     *
     * @internal
     * @param \Closure(string): Whole $read
     */
    public function __construct(
        private readonly Handle $model,
        private readonly \Closure $read,
        string $name,
        mixed ...$arguments,
    ) {
        $this->signal = new Signal();
        parent::__construct(Library::handle($name, $model, ...[...$arguments, $this->signal]));
    }

    /** A reply's part has one of `text`, `reasoning` and `tool_call`. A transcript's is a segment. */
    public function getIterator(): \Generator
    {
        $ended = false;
        try {
            while (($part = Library::json('stream_next', $this)) !== null) {
                yield $part;
            }
            $ended = true;
        } finally {
            if (!$ended) {
                $this->cancel();
            }
        }
    }

    /**
     * Waits for all of it, which includes the parts that were read.
     *
     * @return Whole
     */
    public function result(): mixed
    {
        return ($this->read)(Library::text('stream_result', $this));
    }

    /** Stops the work. Later reads throw `ErrorCode::Cancelled`. */
    public function cancel(): void
    {
        try {
            Library::call('signal_cancel', $this->signal);
        } catch (InfernaException) {
            // At shutdown the signal may be freed first, and in a fork there is no work to stop.
        }
    }
}
