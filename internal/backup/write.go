package backup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/internal/kube"
)

const (
	// worthAList is the fewest objects for which a list is sent instead of a read for each.
	worthAList = 4
	// manyNamespaces is the most that get a list each, before one list of all namespaces serves better.
	manyNamespaces = 20
)

// Write is a request that is about to be sent for one version of an object.
type Write struct {
	Resource kube.Resource
	Object   *kube.Object
	// One of these is set. Finalize has the names that go from a Namespace's spec.finalizers.
	Delete   bool
	Patch    kube.Patch
	Finalize []string
	// Replaces says that the Patch is carried out by deleting an immutable Secret and creating it again.
	Replaces bool
	// Dooms says that the Patch leaves the object with no live owner, so that the garbage collector takes it.
	Dooms bool
	// Orphans says that the object's dependents stay, and Retains that the volumes of the claims that go do.
	Orphans, Retains bool
	// Contents are the deletes that follow from the write, to any depth.
	Contents []Write
	// Unseen is why some of what a container holds is not known.
	Unseen *kube.Failure
}

// ends reports whether the object may be gone after the write.
func (w Write) ends() bool {
	return w.Delete || w.Dooms || (w.Object.Terminating() && (len(w.Finalize) > 0 || w.Patch.TakesFinalizers()))
}

type writeDigest [sha256.Size]byte

func (w Write) digest() writeDigest {
	patch, _ := json.Marshal(w.Patch) //nolint:errchkjson // Its values were encoded from strings.
	text := fmt.Appendln(patch, w.Object.ResourceVersion, w.Delete, w.Dooms, w.Retains, w.Finalize)
	for _, content := range w.Contents {
		if content.remade() {
			text = fmt.Appendln(text, content.Object.UID)
		} else if content.worthKeeping() {
			text = fmt.Appendln(text, content.Object.UID, content.Object.ResourceVersion)
		}
	}
	return sha256.Sum256(text)
}

// worthKeeping is false for the contents that no restore may bring back: Events are history, a removal would run
// again, and a backup would outlive its ttl.
func (w Write) worthKeeping() bool {
	r := w.Resource
	return r.Group != v1alpha1.GroupVersion.Group && !kube.IsBackup(r, w.Object) && !r.IsEvent()
}

// remade reports whether a content is left to its controller, so that the backup need only name it.
func (w Write) remade() bool {
	_, made := makerOf(w.Resource, w.Object.Labels, ownersOf(w.Object.Owners))
	return made
}

func (w Write) remadeEntry(id string) entry {
	return entry{
		ID: id, Target: w.Resource.Ref(w.Object), Resource: w.Resource.Resource, Content: true, Remade: true, Owners: ownersOf(w.Object.Owners),
	}
}

// entry says what the write destroys, given the object as the server holds it now.
func (w Write) entry(id string, body []byte) (entry, error) {
	before, err := parse(body)
	if err != nil {
		return entry{}, err
	}
	if before.GetUID() != w.Object.UID || before.GetResourceVersion() != w.Object.ResourceVersion {
		return entry{}, kube.ErrStale
	}
	e := entry{ID: id, Target: w.Resource.Ref(w.Object), Resource: w.Resource.Resource, Replaced: w.Replaces}
	if w.ends() {
		before.SetGroupVersionKind(w.Resource.GroupVersion().WithKind(w.Resource.Kind)) // A list's items have none.
		e.Object = encode(before)
	}
	if len(w.Patch) > 0 {
		if body, err = apply(w.Patch, body); err != nil {
			return entry{}, err
		}
		after, err := parse(body)
		if err != nil {
			return entry{}, err
		}
		if e.Fields = taken(before, after); e.Replaced {
			e.Rest = restOf(e.Target, e.Fields, after)
		}
		if w.Resource.Is(kube.Volumes) {
			e.Reclaim = reclaimBetween(before, after)
		}
	} else if len(w.Finalize) > 0 {
		e.Fields = slices.DeleteFunc(fieldsIn(before, specFinalizers, false), func(f field) bool { return !slices.Contains(w.Finalize, fmt.Sprint(f.Value)) })
	}
	if e.Object == nil && len(e.Fields) == 0 && e.Reclaim == nil {
		return entry{}, kube.Failf(v1alpha1.ReasonInvalidSpec, "what the write takes off is nothing that a backup can hold")
	}
	// An aggregated API may serve objects without a uid, and one such entry would spoil the whole backup.
	if _, valid := e.check(); !valid {
		return entry{}, kube.Failf(v1alpha1.ReasonBackupFailed, "%s has no uid, or is otherwise nothing that a backup can hold; delete it first, or do without a backup", e.Target)
	}
	return e, nil
}

// apply does to an object what the server would.
func apply(patch kube.Patch, body []byte) ([]byte, error) {
	raw, err := json.Marshal(patch)
	var operations jsonpatch.Patch
	if err == nil {
		operations, err = jsonpatch.DecodePatch(raw)
	}
	if err == nil {
		body, err = operations.Apply(body)
	}
	if err != nil {
		return nil, errors.New("the patch does not fit the object")
	}
	return body, nil
}

// contentEntry copies whichever version of a content was read, since no request is held to one.
func (w Write) contentEntry(id string, body []byte) (entry, error) {
	meta, err := metaOf(body)
	if err != nil {
		return entry{}, err
	}
	w.Object = &kube.Object{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion}
	e, err := w.entry(id, body)
	e.Content = true
	return e, err
}

func metaOf(body []byte) (metav1.ObjectMeta, error) {
	var partial metav1.PartialObjectMetadata
	if kjson.Unmarshal(body, &partial) != nil {
		return metav1.ObjectMeta{}, errUndecodable
	}
	return partial.ObjectMeta, nil
}

// read hands visit the entries of a write, its own last, and notes in c what a restore could not bring back.
func (k *Keeper) read(ctx context.Context, c *kept, w Write, preview bool, visit func(entry) error) error {
	if err := k.useStoredVersion(ctx, &w); err != nil {
		return err
	}
	body, err := k.client.GetRaw(ctx, w.Resource, w.Object.Key())
	if err != nil {
		return err
	}
	own, err := w.entry(c.id, body)
	if err != nil {
		return err
	}
	ahead := k.newForecast(preview)
	defer ahead.wait()
	ahead.examine(ctx, c, w, w, body)
	for _, content := range w.Contents {
		if !content.worthKeeping() {
			ahead.leftOut(c, content)
		} else if content.remade() {
			err = cmp.Or(err, visit(content.remadeEntry(c.id)))
		}
	}
	if err != nil {
		return err
	}
	err = k.readContents(ctx, w, func(content Write, body []byte) error {
		e, err := content.contentEntry(c.id, body)
		if err != nil {
			return err
		}
		ahead.examine(ctx, c, w, content, body)
		return visit(e)
	})
	if err != nil {
		return err
	}
	return visit(own)
}

// readContents hands visit every content that is stored whole, and still exists.
func (k *Keeper) readContents(ctx context.Context, top Write, visit func(Write, []byte) error) error {
	contents := slices.DeleteFunc(slices.Clone(top.Contents), func(w Write) bool { return !w.worthKeeping() || w.remade() })
	rest, err := k.list(ctx, contents, visit)
	if err != nil {
		return err
	}
	for _, w := range rest {
		body, err := k.client.GetRaw(ctx, w.Resource, w.Object.Key())
		if kube.Failed(err, v1alpha1.ReasonForbidden) { // It was found by a list, which may be all that the account may do.
			err = k.client.ListRaw(ctx, kube.Query{Resource: w.Resource, Namespace: w.Object.Namespace, Name: w.Object.Name}, func(found []byte) bool {
				body = found
				return false
			})
		}
		if err == nil && body != nil {
			err = visit(w, body)
		}
		if err != nil && !errors.Is(err, kube.ErrNotFound) {
			return err
		}
	}
	return nil
}

// list hands visit the objects that a few lists find, and returns the others. Only visit's errors count, as an
// account may well be allowed to read an object and not to list its kind.
func (k *Keeper) list(ctx context.Context, writes []Write, visit func(Write, []byte) error) (map[types.UID]Write, error) {
	rest := map[types.UID]Write{}
	for i := range writes {
		if err := k.useStoredVersion(ctx, &writes[i]); err != nil {
			return nil, err
		}
		rest[writes[i].Object.UID] = writes[i]
	}
	for _, q := range queries(writes) {
		var stopped error
		_ = k.client.ListRaw(ctx, q, func(body []byte) bool {
			meta, _ := metaOf(body)
			if w, wanted := rest[meta.UID]; wanted {
				delete(rest, meta.UID)
				stopped = visit(w, body)
			}
			return stopped == nil
		})
		if stopped != nil {
			return nil, stopped
		}
	}
	return rest, nil
}

// queries returns lists that find the objects, each narrowed to the labels that its objects share.
func queries(writes []Write) []kube.Query {
	kinds := map[kube.Resource]map[string][]*kube.Object{}
	for _, w := range writes {
		if kinds[w.Resource] == nil {
			kinds[w.Resource] = map[string][]*kube.Object{}
		}
		kinds[w.Resource][w.Object.Namespace] = append(kinds[w.Resource][w.Object.Namespace], w.Object)
	}
	var all []kube.Query
	for r, namespaces := range kinds {
		if len(namespaces) > manyNamespaces {
			namespaces = map[string][]*kube.Object{metav1.NamespaceAll: slices.Concat(slices.Collect(maps.Values(namespaces))...)}
		}
		for namespace, objects := range namespaces {
			shared := maps.Clone(objects[0].Labels)
			for _, o := range objects {
				maps.DeleteFunc(shared, func(name, value string) bool {
					other, has := o.Labels[name]
					return !has || other != value
				})
			}
			if len(objects) >= worthAList {
				all = append(all, kube.Query{Resource: r, Namespace: namespace, Labels: labels.Set(shared).String()})
			}
		}
	}
	return all
}
