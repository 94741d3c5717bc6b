package watch

import (
	"cmp"
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

// entryBytes is what a feed takes for each object, besides the object.
const entryBytes = 80

// selectors are known by their text.
type selectors map[string]labels.Selector

func (all selectors) match(o *kube.Object) bool {
	if v := o.Verdict; v != nil && v.Excluded != "" && v.Warning == "" {
		return false
	}
	for _, selector := range all {
		if selector.Matches(labels.Set(o.Labels)) {
			return true
		}
	}
	return false
}

// wanted returns the subscribers' selectors, with or without those that were refused.
func (f *feed) wanted(refusedToo bool) selectors {
	all := selectors{}
	for s := range f.subscribers {
		if text := s.selector.String(); refusedToo || f.refused[text] == nil {
			all[text] = s.selector
		}
	}
	return all
}

func sizeOf(o *kube.Object) int64 {
	if o == nil {
		return 0
	}
	return entryBytes + o.Size()
}

// measure gives back the room that was asked for and is not used.
func (f *feed) measure() {
	f.size = 0
	for _, o := range f.objects {
		f.size += sizeOf(o)
	}
	f.holding.Set(f.size)
}

// list returns the objects that any of the selectors match. Without one, it only learns the resourceVersion.
func (f *feed) list(ctx context.Context, which selectors) (map[types.NamespacedName]*kube.Object, string, error) {
	query, objects := f.query, map[types.NamespacedName]*kube.Object{}
	if len(which) == 0 {
		query.Limit = 1
	}
	for selector := range which {
		if len(which) == 1 && selector != "" {
			query.Labels = selector
		}
	}
	var full error
	size := f.size
	version, err := f.client.List(ctx, query, func(o *kube.Object) bool {
		if !which.match(o) {
			return len(which) > 0
		}
		// Only this goroutine writes f.objects. Keeping what is unchanged saves holding everything twice.
		if known := f.objects[o.Key()]; known != nil && known.UID == o.UID && known.ResourceVersion == o.ResourceVersion {
			o = known
		} else {
			size += sizeOf(o)
			full = f.holding.Request(size)
		}
		objects[o.Key()] = o
		return full == nil
	})
	return objects, version, cmp.Or(err, full)
}

// relist starts the mirror afresh. If not all fits, it is left empty, for cover to take in as much as does.
func (f *feed) relist(ctx context.Context) (string, error) {
	defer f.measure()
	f.mu.Lock()
	which := f.wanted(false)
	f.mu.Unlock()
	objects, version, err := f.list(ctx, which)
	if kube.Failed(err, v1alpha1.ReasonTooLarge) {
		which = selectors{}
		objects, version, err = f.list(ctx, which)
	}
	if err != nil {
		return "", err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, o := range f.objects {
		if now := objects[key]; now != o {
			f.mark(key, o, now)
		}
	}
	f.objects, f.covered = objects, which
	for s := range f.subscribers {
		s.everything = true
	}
	return version, nil
}

// cover forgets what nobody selects any more, and lists what new subscribers select, while the watch waits. Where
// there is no room for that, only the selectors that do not fit are refused, until cover is asked to retry.
func (f *feed) cover(ctx context.Context, retry bool) error {
	f.mu.Lock()
	wanted, missing := f.wanted(true), f.wanted(retry)
	maps.DeleteFunc(missing, func(text string, _ labels.Selector) bool { return f.covered[text] != nil })
	if f.covered[""] != nil { // Every object is here already.
		f.take(missing, nil)
		clear(missing)
	}
	before := len(f.covered)
	maps.DeleteFunc(f.refused, func(text string, _ error) bool { return wanted[text] == nil })
	maps.DeleteFunc(f.covered, func(text string, _ labels.Selector) bool { return wanted[text] == nil })
	if len(f.covered) < before {
		maps.DeleteFunc(f.objects, func(_ types.NamespacedName, o *kube.Object) bool { return !f.covered.match(o) })
		f.measure()
	}
	f.mu.Unlock()
	if len(missing) == 0 {
		return nil
	}
	return f.extend(ctx, missing)
}

func (f *feed) extend(ctx context.Context, which selectors) error {
	found, _, err := f.list(ctx, which)
	f.mu.Lock()
	tooLarge := kube.Failed(err, v1alpha1.ReasonTooLarge)
	if err == nil {
		f.take(which, found)
	}
	f.measure()
	for s := range f.subscribers {
		if text := s.selector.String(); tooLarge && len(which) == 1 && which[text] != nil {
			f.refused[text] = err
			s.wake()
		}
	}
	f.mu.Unlock()
	if !tooLarge {
		return err
	}
	for text, selector := range which {
		if len(which) > 1 {
			if err := f.extend(ctx, selectors{text: selector}); err != nil {
				return err
			}
		}
	}
	return nil
}

// take makes selectors covered, given those of their matches that may be missing.
func (f *feed) take(which selectors, found map[types.NamespacedName]*kube.Object) {
	for text, selector := range which {
		f.covered[text] = selector
		delete(f.refused, text)
	}
	for key, o := range found {
		f.mark(key, f.objects[key], o)
		f.objects[key] = o
	}
	for s := range f.subscribers {
		if which[s.selector.String()] != nil {
			s.everything = true
			s.wake()
		}
	}
}

// apply takes in an event, unless there is no room for its object.
func (f *feed) apply(kind apiwatch.EventType, o *kube.Object) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := o.Key()
	for trigger := range f.triggers[key] {
		trigger.fire()
	}
	known := f.objects[key]
	if known != nil && kube.Older(o.ResourceVersion, known.ResourceVersion) { // A list has overtaken the watch.
		return true
	}
	if kind == apiwatch.Deleted || !f.covered.match(o) {
		o = nil
	}
	size := f.size + sizeOf(o) - sizeOf(known)
	if f.holding.Request(size) != nil {
		return false
	}
	if f.size, f.objects[key] = size, o; o == nil {
		delete(f.objects, key)
	}
	f.mark(key, known, o)
	return true
}

// mark tells of a change those subscribers that select the object as it was or as it is.
func (f *feed) mark(key types.NamespacedName, before, after *kube.Object) {
	for s := range f.subscribers {
		if !s.selects(before) && !s.selects(after) {
			continue
		}
		if s.changed == nil {
			s.changed = map[types.NamespacedName]struct{}{}
			s.wake()
		}
		s.changed[key] = struct{}{}
	}
}
