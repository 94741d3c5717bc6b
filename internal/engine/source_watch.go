package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/action"
	"excise.dev/excise/internal/kube"
	"excise.dev/excise/internal/target"
	"excise.dev/excise/internal/watch"
)

// watchScope is one kind in one namespace, or in all.
type watchScope struct {
	resource  *kube.Resource
	namespace string
}

// following is one watch, with the uids of the objects in it that the run has been told of.
type following struct {
	*watch.Subscription
	told map[types.NamespacedName]types.UID
}

// watcher turns what watches see into updates.
type watcher struct {
	*session
	kinds []*kube.Resource
	news  chan struct{}
	// namespaces follows the Namespaces for a namespaceSelector.
	namespaces *watch.Subscription
	scopes     map[watchScope]*following
	omitted    target.Omissions

	// objects and changed are what the next update has to tell.
	objects []*observation
	changed bool
}

// followWatches is the source of a standing rule.
func followWatches(ctx context.Context, s *session, send func(update)) (err error) {
	w := &watcher{session: s, news: make(chan struct{}, 1), scopes: map[watchScope]*following{}, omitted: target.Omissions{}, changed: true}
	if w.kinds, err = s.newWorker().targetKinds(ctx); err != nil {
		return err
	}
	defer func() {
		w.close()
		send(update{objects: w.objects})
	}()
	for last := (update{}); ; {
		u := update{target: target.Summarize(s.Removal, w.kinds)}
		working, err := w.catchUp(ctx)
		if kube.Failed(err, v1alpha1.ReasonUnknownKind) {
			return err // The kind may come back with another plural or scope.
		} else if err != nil {
			u.failure = kube.FailureOf(err)
		}
		if working {
			u.session = s
		}
		if w.changed || len(w.objects) > 0 || u.session != last.session || u.failure != last.failure {
			last = u
			u.objects, u.warnings, w.objects, w.changed = w.objects, w.omitted.Warnings(), nil, false
			send(u)
		}
		select {
		case <-w.news:
		case <-ctx.Done():
			return nil
		}
	}
}

func (w *watcher) subscribe(query kube.Query) *watch.Subscription {
	return w.Watches.Subscribe(w.client.Account(), query, func() {
		select {
		case w.news <- struct{}{}:
		default:
		}
	})
}

// catchUp keeps the subscriptions in step with the namespaces, and takes in what they have seen. The rule can work
// once no watch is still starting, unless all are broken: one namespace that is refused does not stop the others.
func (w *watcher) catchUp(ctx context.Context) (working bool, err error) {
	worker := w.newWorker()
	var namespaces []watch.Change
	working = true
	if w.namespaces == nil && w.Removal.GetTarget().NamespaceSelector != nil {
		w.namespaces = w.subscribe(kube.Query{Resource: kube.Namespaces})
	}
	if w.namespaces != nil {
		namespaces, working, err = w.namespaces.Changes()
	}
	follow := func(scope watchScope) {
		if w.scopes[scope] == nil {
			query := w.selection.Query(*scope.resource, scope.namespace, worker.executor.Detail(*scope.resource, false))
			w.scopes[scope] = &following{w.subscribe(query), map[types.NamespacedName]types.UID{}}
		}
	}
	for _, r := range w.kinds {
		if namespace, fixed := w.selection.Scope(*r); fixed {
			follow(watchScope{r, namespace})
			continue
		}
		for _, change := range namespaces {
			if scope := (watchScope{r, change.Key.Name}); change.Object != nil && w.selection.Covers(change.Object) {
				follow(scope)
				w.scopes[scope].Rewind() // Its labels may have been off for a moment, and objects skipped for that.
			} else {
				w.leave(scope)
			}
		}
	}
	anyLive := len(w.scopes) == 0
	for _, scope := range slices.SortedFunc(maps.Keys(w.scopes), func(a, b watchScope) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.resource.Kind, b.resource.Kind))
	}) {
		changes, live, failure := w.scopes[scope].Changes()
		working, anyLive, err = working && (live || failure != nil), anyLive || live, cmp.Or(err, failure)
		for _, change := range changes {
			if ctx.Err() == nil {
				w.track(ctx, worker, scope, change)
			}
		}
	}
	return working && anyLive, err
}

// track takes in the present state of one name.
func (w *watcher) track(ctx context.Context, worker *worker, scope watchScope, change watch.Change) {
	told, o := w.scopes[scope].told, change.Object
	var (
		excluded target.Exclusion
		seen     *observation
	)
	if o != nil && o.UID != "" {
		subject := action.Subject{Resource: scope.resource, Object: o}
		c := w.planner.Plan(&subject)
		if excluded = worker.exclusion(&subject, c); excluded.Why == "" && c.HasWork() && !c.Dormant {
			// A guard that cannot be checked now is checked again before the write.
			f, _ := worker.assess(ctx, &subject, &c, "")
			seen = &observation{Subject: subject, finding: f, watched: true}
		}
	}
	ref := scope.resource.Ref(&kube.Object{Namespace: change.Key.Namespace, Name: change.Key.Name})
	w.changed = w.omitted.Set(ref, excluded) || w.changed
	if uid, ok := told[change.Key]; ok && (seen == nil || o.UID != uid) {
		w.lose(uid, o == nil || o.UID != uid)
		delete(told, change.Key)
	}
	if seen != nil {
		w.objects, told[change.Key] = append(w.objects, seen), o.UID
	}
}

func (w *watcher) lose(uid types.UID, gone bool) {
	w.objects = append(w.objects, &observation{Subject: action.Subject{Object: &kube.Object{UID: uid}}, lost: true, gone: gone})
}

func (w *watcher) leave(scope watchScope) {
	f := w.scopes[scope]
	if f == nil {
		return
	}
	f.Close()
	delete(w.scopes, scope)
	for _, uid := range f.told {
		w.lose(uid, false)
	}
	maps.DeleteFunc(w.omitted, func(ref v1alpha1.ObjectReference, _ target.Exclusion) bool {
		return ref.Kind == scope.resource.Kind && (scope.namespace == "" || ref.Namespace == scope.namespace)
	})
	w.changed = true
}

func (w *watcher) close() {
	for scope := range w.scopes {
		w.leave(scope)
	}
	if w.namespaces != nil {
		w.namespaces.Close()
	}
}
