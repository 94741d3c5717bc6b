// Package lists has what package slices lacks. No function changes the list that it is given.
package lists

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/client-go/util/workqueue"
)

// Map returns what f makes of each item.
func Map[T, R any](items []T, f func(T) R) []R {
	mapped := slices.Grow([]R(nil), len(items))
	for _, item := range items {
		mapped = append(mapped, f(item))
	}
	return mapped
}

// Parallel is Map with up to limit calls at once. Every item gets its call, also after a context has ended.
func Parallel[T, R any](limit int, items []T, f func(T) R) []R {
	mapped := make([]R, len(items))
	workqueue.ParallelizeUntil(context.Background(), limit, len(items), func(i int) { mapped[i] = f(items[i]) })
	return mapped
}

// Set returns the items sorted, each once.
func Set[T cmp.Ordered](items []T) []T { return slices.Compact(slices.Sorted(slices.Values(items))) }

// Distinct keeps the first item with each key.
func Distinct[T any, K comparable](items []T, key func(T) K) []T {
	seen := map[K]bool{}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
		k := key(item)
		again := seen[k]
		seen[k] = true
		return again
	})
}

// Unique keeps the first of equal items.
func Unique[T comparable](items []T) []T { return Distinct(items, func(item T) T { return item }) }

// Index returns the items with each key.
func Index[T any, K comparable](items []T, key func(T) K) map[K][]T {
	index := map[K][]T{}
	for _, item := range items {
		k := key(item)
		index[k] = append(index[k], item)
	}
	return index
}

// Groups is Index with the groups in the order of their first items.
func Groups[T any, K comparable](items []T, key func(T) K) [][]T {
	index := Index(items, key)
	return Map(Distinct(items, key), func(first T) []T { return index[key(first)] })
}
