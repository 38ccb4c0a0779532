<?php

declare(strict_types=1);

namespace Inferna;

/** A Whisper model. A transcript has `text`, `language`, `duration`, `segments` and `gaps`. */
final class Transcriber extends Handle
{
    public static function load(string $model, mixed ...$options): self
    {
        $name = Argument::text('model', $model);
        return new self(Library::handle('transcriber_load', $name, Argument::options($options), 0));
    }

    /** @return array<string, mixed> The transcript of the file at a path. */
    public function transcribe(string $path, mixed ...$options): array
    {
        return $this->stream($path, ...$options)->result();
    }

    /** @return Stream<array<string, mixed>> */
    public function stream(string $path, mixed ...$options): Stream
    {
        return $this->start('file', [Argument::text('path', $path)], $options);
    }

    /** As `stream`, for the contents of a file. */
    public function streamBytes(string $file, mixed ...$options): Stream
    {
        $start = fn ($bytes) => $this->start('bytes', [$bytes], $options);
        return Argument::slice('inferna_bytes', $file, 1, $start);
    }

    /** As `stream`, for one channel of samples from -1 to 1. */
    public function streamSamples(array $samples, int $sampleRate, mixed ...$options): Stream
    {
        $start = fn ($floats) => $this->start('samples', [$floats, $sampleRate], $options);
        return Argument::samples($samples, $start);
    }

    private function start(string $source, array $audio, array $options): Stream
    {
        $arguments = [...$audio, Argument::options($options)];
        return new Stream($this, Library::decode(...), "transcriber_stream_$source", ...$arguments);
    }
}
