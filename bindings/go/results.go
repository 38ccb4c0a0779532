package inferna

// #include <inferna.h>
import "C"

import (
	"encoding/json"
	"unsafe"
)

// take copies a result, and frees it.
func take[T, Raw any](data *Raw, size C.size_t) []T {
	defer C.inferna_free(unsafe.Pointer(data))
	return append([]T(nil), unsafe.Slice((*T)(unsafe.Pointer(data)), size)...)
}

func asInt(number C.int64_t, err error) (int, error) { return int(number), err }

func asBytes(text C.inferna_text, err error) ([]byte, error) {
	return take[byte](text.data, text.size), err
}

func asTokens(tokens C.inferna_tokens, err error) ([]Token, error) {
	return take[Token](tokens.data, tokens.size), err
}

func asFloats(floats C.inferna_floats, err error) ([]float32, error) {
	return take[float32](floats.data, floats.size), err
}

// asJSON gives nil where there is no text, as at the end of a stream.
func asJSON[T any](text C.inferna_text, err error) (*T, error) {
	data, err := asBytes(text, err)
	if data == nil {
		return nil, err
	}
	value := new(T)
	if err := json.Unmarshal(data, value); err != nil {
		return nil, err
	}
	return value, nil
}

func asMap[T any](text C.inferna_text, err error) (map[string]T, error) {
	entries, err := asJSON[map[string]T](text, err)
	if err != nil {
		return nil, err
	}
	return *entries, nil
}

// SystemInfo gives the versions, the CPU's features and the devices.
func SystemInfo() (map[string]any, error) {
	return asMap[any](invoke(nil, func(_ *call, info *C.inferna_text) status {
		return C.inferna_system_info(info)
	}))
}
