<?php

declare(strict_types=1);

namespace Inferna;

/** A model that turns texts into vectors. */
final class Embedder extends Handle
{
    public static function load(string $model, mixed ...$options): self
    {
        $name = Argument::text('model', $model);
        return new self(Library::handle('embedder_load', $name, Argument::options($options), 0));
    }

    public function dimension(): int
    {
        return Library::int('embedder_dimension', $this);
    }

    /** @return list<float> */
    public function embed(string $text, mixed ...$options): array
    {
        $given = Argument::text('text', $text);
        return Library::floats('embedder_embed', $this, $given, Argument::options($options), 0);
    }

    /**
     * @param list<string> $texts
     * @return list<list<float>>
     */
    public function embedBatch(array $texts, mixed ...$options): array
    {
        $list = Argument::json('texts', $texts);
        $all = Library::floats('embedder_embed_batch', $this, $list, Argument::options($options), 0);
        return array_chunk($all, $this->dimension());
    }
}
