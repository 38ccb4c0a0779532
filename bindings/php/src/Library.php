<?php

declare(strict_types=1);

namespace Inferna;

use FFI;
use FFI\CData;

/**
 * Calls into the C library, by the names in inferna.h without their prefix.
 *
 * @internal
 */
final class Library
{
    private const ABI_VERSION = 1;

    private static ?FFI $ffi = null;

    public static function ffi(): FFI
    {
        return self::$ffi ??= self::load();
    }

    private static function load(): FFI
    {
        $name = PHP_OS_FAMILY === 'Darwin' ? 'libinferna.%d.dylib' : 'libinferna.so.%d';
        $path = getenv('INFERNA_LIBRARY') ?: sprintf($name, self::ABI_VERSION);
        $first = 'uint32_t inferna_abi_version(void); const char *inferna_header(void);';
        try {
            $library = FFI::cdef($first, $path);
        } catch (FFI\Exception $error) {
            $advice = 'INFERNA_LIBRARY names the library, and ffi.enable must allow it';
            throw new InfernaException(ErrorCode::File, "{$error->getMessage()}; $advice");
        }
        if ($library->inferna_abi_version() !== self::ABI_VERSION) {
            $reason = "$path does not have version " . self::ABI_VERSION . ' of the ABI';
            throw new InfernaException(ErrorCode::Engine, $reason);
        }
        // FFI has no preprocessor, and would turn a `const char *` into a string that we cannot free.
        $unread = '/^#ifdef __cplusplus.*?^#endif|^#[^\n]*|\bconst /ms';
        return FFI::cdef(preg_replace($unread, '', $library->inferna_header()), $path);
    }

    /** Makes a call that has no result. A handle stands for its number. */
    public static function call(string $name, mixed ...$arguments): void
    {
        $plain = array_map(fn ($it) => $it instanceof Handle ? $it->number() : $it, $arguments);
        $error = self::ffi()->{"inferna_$name"}(...$plain);
        if ($error !== null) {
            $kind = ErrorCode::tryFrom($error->code) ?? ErrorCode::Engine;
            $message = FFI::string($error->message);
            self::ffi()->inferna_free($error);
            throw new InfernaException($kind, $message);
        }
    }

    private static function result(string $type, string $name, array $arguments): CData
    {
        $result = self::ffi()->new($type);
        self::call($name, ...[...$arguments, FFI::addr($result)]);
        return $result;
    }

    /** The bytes of a result, which is then freed. */
    private static function take(string $type, int $itemSize, string $name, array $arguments): ?string
    {
        $slice = self::result($type, $name, $arguments);
        if ($slice->data === null) {
            return null;
        }
        $bytes = FFI::string($slice->data, $slice->size * $itemSize);
        self::ffi()->inferna_free($slice->data);
        return $bytes;
    }

    public static function handle(string $name, mixed ...$arguments): int
    {
        return self::result('inferna_handle', $name, $arguments)->cdata;
    }

    public static function int(string $name, mixed ...$arguments): int
    {
        return self::result('int64_t', $name, $arguments)->cdata;
    }

    public static function bool(string $name, mixed ...$arguments): bool
    {
        return self::result('bool', $name, $arguments)->cdata;
    }

    public static function text(string $name, mixed ...$arguments): ?string
    {
        return self::take('inferna_text', 1, $name, $arguments);
    }

    public static function json(string $name, mixed ...$arguments): mixed
    {
        return self::decode(self::text($name, ...$arguments) ?? 'null');
    }

    public static function decode(string $json): mixed
    {
        return json_decode($json, true, flags: JSON_THROW_ON_ERROR | JSON_BIGINT_AS_STRING);
    }

    /** @return list<int> */
    public static function tokens(string $name, mixed ...$arguments): array
    {
        return array_values(unpack('L*', self::take('inferna_tokens', 4, $name, $arguments)));
    }

    /** @return list<float> */
    public static function floats(string $name, mixed ...$arguments): array
    {
        return array_values(unpack('f*', self::take('inferna_floats', 4, $name, $arguments)));
    }
}
