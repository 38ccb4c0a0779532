// Package inferna runs text and speech models on your own machine, through inferna's C library.
//
// Any goroutine may use any object, and calls that overlap on one model share a batch. An object
// is freed when it is collected, or sooner by Close.
package inferna

// #cgo pkg-config: inferna
// #include <inferna.h>
import "C"

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"strings"
	"unicode/utf8"
	"unsafe"
)

// Options has options by the names that the manual gives them, such as "max_tokens".
type Options map[string]any

// Token is a token's id.
type Token = uint32

type status = *C.inferna_error

// call converts the arguments of one C function. A bad one panics with a refusal, which invoke
// returns, so that the function is not reached.
type call struct {
	ctx  context.Context
	used []*handle
	// Stops watching ctx, and frees the signal.
	release func()
}

type refusal struct{ name, reason string }

// invoke runs a C function that has a result.
func invoke[R any](ctx context.Context, function func(*call, *R) status) (result R, err error) {
	if version := C.inferna_abi_version(); version != C.INFERNA_ABI_VERSION {
		return result, &Error{ErrEngine, fmt.Sprint("the library has another ABI, version ", version)}
	}
	c := &call{ctx: ctx, release: func() {}}
	defer func() {
		c.release()
		runtime.KeepAlive(c.used)
		switch raised := recover().(type) {
		case nil:
		case refusal:
			err = &Error{ErrInvalidArgument, raised.name + ": " + raised.reason}
		default:
			panic(raised)
		}
	}()
	failure := function(c, &result)
	if failure == nil {
		return result, nil
	}
	defer C.inferna_free(unsafe.Pointer(failure))
	err = &Error{Code(failure.code), C.GoString(failure.message)}
	return result, blame(ctx, err)
}

// do runs a C function that has no result.
func do(function func(*call) status) error {
	_, err := invoke(nil, func(c *call, _ *struct{}) status { return function(c) })
	return err
}

func (c *call) id(r resource) C.inferna_handle {
	if r.handle == nil {
		return 0
	}
	c.used = append(c.used, r.handle)
	return r.handle.id
}

// signal gives a signal that the call's context cancels.
func (c *call) signal() (signal C.inferna_handle) {
	if c.ctx == nil {
		panic(refusal{"ctx", "must not be nil"})
	}
	if c.ctx.Done() == nil {
		return 0
	}
	// It fails only at exit, and then so does the call.
	C.inferna_free(unsafe.Pointer(C.inferna_signal_new(&signal)))
	cancel := func() { C.inferna_free(unsafe.Pointer(C.inferna_signal_cancel(signal))) }
	if c.ctx.Err() != nil {
		cancel()
	}
	stop := context.AfterFunc(c.ctx, cancel)
	c.release = func() {
		stop()
		C.inferna_close(signal)
	}
	return signal
}

func (c *call) text(name, text string) *C.char {
	if strings.ContainsRune(text, 0) {
		panic(refusal{name, "must not have a NUL character"})
	}
	return (*C.char)(unsafe.Pointer(unsafe.StringData(text + "\x00")))
}

// valid refuses what encoding/json would replace in silence.
func (c *call) valid(name, text string) {
	if !utf8.ValidString(text) {
		panic(refusal{name, "must be UTF-8"})
	}
}

func (c *call) json(name string, value any) C.inferna_json {
	text, err := json.Marshal(value)
	if err != nil {
		panic(refusal{name, err.Error()})
	}
	return c.text(name, string(text))
}

func (c *call) options(options Options) C.inferna_json {
	encoded := make(map[string]json.RawMessage, len(options))
	for name, value := range options {
		if text, ok := value.(string); ok {
			c.valid(name, text)
		}
		encoded[name] = json.RawMessage(C.GoString(c.json(name, value)))
	}
	return c.json("options", encoded)
}

func (c *call) tokens(tokens []Token) C.inferna_tokens {
	return C.inferna_tokens{(*C.uint32_t)(unsafe.SliceData(tokens)), C.size_t(len(tokens))}
}
