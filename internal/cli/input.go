package cli

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/term"
)

// interruptible gives up on a read when ctx ends. The read itself cannot be stopped, but the program is about to end.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := read()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

// readSecretly reads standard input up to a limit or, on a terminal, one line that is not shown.
func (p *plugin) readSecretly(ctx context.Context, prompt string, limit int64) ([]byte, error) {
	file, ok := p.in.(*os.File)
	if !ok || !isTerminal(file) {
		return interruptible(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(p.in, limit)) })
	}
	fd := int(file.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return nil, err
	}
	p.log.write(prompt, false)
	defer p.log.linef("")
	value, err := interruptible(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
	return value, errors.Join(err, term.Restore(fd, state)) // Ctrl-C would leave the echo off.
}
