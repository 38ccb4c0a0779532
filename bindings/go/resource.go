package inferna

// #include <inferna.h>
import "C"

import (
	"context"
	"runtime"
)

// resource is the part of each object that owns its handle. A copy shares the handle.
type resource struct{ handle *handle }

type handle struct {
	id C.inferna_handle
	// A stream's model, which must not be collected before it.
	parent *handle
}

func own(id C.inferna_handle, parent *handle) resource {
	owned := &handle{id, parent}
	// Closing waits for the engine, and cleanups share one goroutine.
	runtime.AddCleanup(owned, func(id C.inferna_handle) { go closeHandle(id) }, id)
	return resource{owned}
}

func closeHandle(id C.inferna_handle) { C.inferna_close(id) }

// Close frees it, and gives its running and later calls ErrClosed. It always returns nil.
func (r resource) Close() error {
	if r.handle != nil {
		C.inferna_close(r.handle.id)
	}
	return nil
}

// object is a struct that has only a resource.
type object interface{ ~struct{ resource } }

// unwrap gives nil the handle 0, which the library refuses or takes for none.
func unwrap[T object](given *T) resource {
	if given == nil {
		return resource{}
	}
	return struct{ resource }(*given).resource
}

// open runs a C function that makes an object.
func open[T object](ctx context.Context, function func(*call, *C.inferna_handle) status) (*T, error) {
	id, err := invoke(ctx, function)
	if err != nil {
		return nil, err
	}
	return &T{own(id, nil)}, nil
}
