package inferna

// #include <inferna.h>
import "C"

import (
	"context"
	"iter"
	"runtime"
	"sync"
)

// Stream is work that runs whether or not it is read, until its context is done or it is closed.
// An error in starting it comes from All or Result.
type Stream[Part, Whole any] struct {
	resource resource
	ctx      context.Context
	release  func()

	// The whole result or the first error, either of which outlives the handle.
	mutex sync.Mutex
	whole *Whole
	err   error
}

func start[Part, Whole any](
	ctx context.Context, parent resource, function func(*call, *C.inferna_handle) status,
) *Stream[Part, Whole] {
	s := &Stream[Part, Whole]{ctx: ctx}
	id, err := invoke(ctx, func(c *call, stream *C.inferna_handle) status {
		// The stream keeps the signal after this call.
		defer func() { s.release, c.release = c.release, func() {} }()
		return function(c, stream)
	})
	if s.release != nil {
		runtime.AddCleanup(s, func(release func()) { release() }, s.release)
	}
	if err != nil {
		s.end(nil, err)
		return s
	}
	s.resource = own(id, parent.handle)
	return s
}

// end records the outcome unless there is one, frees the stream, and gives the one that stands.
func (s *Stream[Part, Whole]) end(whole *Whole, err error) (*Whole, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.whole == nil && s.err == nil {
		s.whole, s.err = whole, err
	}
	s.Close()
	return s.whole, s.err
}

// All gives each part as it comes, and then an error if there is one. Leaving the loop closes the
// stream.
func (s *Stream[Part, Whole]) All() iter.Seq2[Part, error] {
	return func(yield func(Part, error) bool) {
		defer s.Close()
		for {
			part, err := asJSON[Part](invoke(s.ctx, func(c *call, part *C.inferna_text) status {
				return C.inferna_stream_next(c.id(s.resource), part)
			}))
			if part != nil {
				if yield(*part, nil) {
					continue
				}
				return
			}
			if err == nil {
				_, err = s.Result()
			} else {
				_, err = s.end(nil, err)
			}
			if err != nil {
				yield(*new(Part), err)
			}
			return
		}
	}
}

// Result waits for all of it, which includes the parts that were read, and closes the stream.
func (s *Stream[Part, Whole]) Result() (*Whole, error) {
	return s.end(asJSON[Whole](invoke(s.ctx, func(c *call, whole *C.inferna_text) status {
		return C.inferna_stream_result(c.id(s.resource), whole)
	})))
}

// Close stops the work. It always returns nil.
func (s *Stream[Part, Whole]) Close() error {
	if s.release != nil {
		s.release()
	}
	return s.resource.Close()
}
