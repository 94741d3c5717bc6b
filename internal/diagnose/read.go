package diagnose

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"excise.dev/excise/internal/kube"
)

type memoKey[T any] string

// remember returns what load gave the first time that this name was asked for with this type.
func remember[T any](memo *sync.Map, name string, load func() (T, error)) (T, error) {
	type answer struct {
		known chan struct{}
		value T
		err   error
	}
	entry, asked := memo.Load(memoKey[T](name))
	if !asked {
		entry, asked = memo.LoadOrStore(memoKey[T](name), &answer{known: make(chan struct{})})
	}
	a := entry.(*answer) //nolint:forcetypeassert // The key's type fixes the value's.
	if !asked {
		a.value, a.err = load()
		close(a.known)
	}
	<-a.known // Behind the mutex of a sync.Once, a simulated clock would stand still.
	return a.value, a.err
}

var whole = kube.Detail{Full: true, Body: true}

// each hands every object of a namespace to visit, both in its Go type and in the small form that may be kept.
func each[T any](ctx context.Context, d *Diagnoser, r kube.Resource, namespace string, visit func(*kube.Object, *T)) error {
	var decodeErr error
	_, err := d.client.List(ctx, kube.Query{Resource: r, Namespace: namespace, Detail: whole}, func(o *kube.Object) bool {
		var typed *T
		if typed, decodeErr = kube.BodyAs[T](o); decodeErr == nil {
			visit(withoutBody(o), typed)
		}
		return decodeErr == nil
	})
	return cmp.Or(err, decodeErr)
}

func withoutBody(o *kube.Object) *kube.Object {
	small := *o
	small.Body = nil
	return &small
}

func ignoreNotFound(err error) error {
	if errors.Is(err, kube.ErrNotFound) {
		return nil
	}
	return err
}
