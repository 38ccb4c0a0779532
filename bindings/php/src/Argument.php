<?php

declare(strict_types=1);

namespace Inferna;

use FFI;
use FFI\CData;

/**
 * PHP's values as the C library's. What would change on the way is refused by name.
 *
 * @internal
 */
final class Argument
{
    private static function refusal(string|int $name, string $reason): InfernaException
    {
        return new InfernaException(ErrorCode::InvalidArgument, "$name: $reason");
    }

    public static function text(string $name, string $text): string
    {
        if (str_contains($text, "\0")) {
            throw self::refusal($name, 'must not have a NUL character');
        }
        return $text;
    }

    public static function json(string|int $name, mixed $value): string
    {
        try {
            return json_encode($value, JSON_THROW_ON_ERROR);
        } catch (\JsonException $error) {
            throw self::refusal($name, $error->getMessage());
        }
    }

    public static function options(array $options): string
    {
        $fields = [];
        foreach ($options as $name => $value) {
            if (is_int($name)) {
                throw self::refusal('options', 'must be given by name, as in max_tokens: 20');
            }
            $fields[] = self::json('options', $name) . ':' . self::json($name, $value);
        }
        return '{' . implode(',', $fields) . '}';
    }

    /** Gives `$use` a slice, which is good only until it returns. */
    public static function slice(string $type, string $bytes, int $itemSize, callable $use): mixed
    {
        $ffi = Library::ffi();
        $memory = $ffi->new('char[' . (strlen($bytes) + 1) . ']');
        FFI::memcpy($memory, $bytes, strlen($bytes));
        $slice = $ffi->new($type);
        $slice->data = $ffi->cast('void *', FFI::addr($memory));
        $slice->size = intdiv(strlen($bytes), $itemSize);
        return $use($slice);
    }

    /** @param callable(CData): mixed $use */
    public static function tokens(array $tokens, callable $use): mixed
    {
        foreach ($tokens as $token) {
            if (!is_int($token) || $token < 0 || $token > 0xFFFFFFFF) {
                throw self::refusal('tokens', 'must be token ids');
            }
        }
        return self::slice('inferna_tokens', pack('L*', ...array_values($tokens)), 4, $use);
    }

    /** @param callable(CData): mixed $use */
    public static function samples(array $samples, callable $use): mixed
    {
        $bytes = '';
        foreach ($samples as $sample) {
            if (!is_float($sample) && !is_int($sample)) {
                throw self::refusal('samples', 'must be numbers');
            }
            $bytes .= pack('f', $sample);
        }
        return self::slice('inferna_floats', $bytes, 4, $use);
    }
}
