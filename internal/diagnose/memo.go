package diagnose

import "sync"

type memoKey[T any] string

// remember returns what load gave the first time that this name was asked for with this type.
func remember[T any](memo *sync.Map, name string, load func() (T, error)) (T, error) {
	entry, _ := memo.LoadOrStore(memoKey[T](name), sync.OnceValues(load))
	return entry.(func() (T, error))() //nolint:forcetypeassert // The key's type fixes the value's.
}
