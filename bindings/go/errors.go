package inferna

import (
	"context"
	"errors"
	"fmt"
)

// Code is a kind of error, for errors.Is.
type Code int

// Error gives its name, such as "invalid_argument".
func (c Code) Error() string {
	if name, ok := codeNames[c]; ok {
		return name
	}
	return fmt.Sprint("error ", int(c))
}

// Error is an error of the library's.
type Error struct {
	Code    Code
	Message string
}

// Error gives its message.
func (e *Error) Error() string { return e.Message }

// Unwrap gives its Code.
func (e *Error) Unwrap() error { return e.Code }

// blame adds the context's error to a cancellation, so that errors.Is finds either.
func blame(ctx context.Context, err error) error {
	if ctx != nil && ctx.Err() != nil && errors.Is(err, ErrCancelled) {
		return fmt.Errorf("%w: %w", err, ctx.Err())
	}
	return err
}
