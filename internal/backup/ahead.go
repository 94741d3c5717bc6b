package backup

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Expect announces writes. The next Keep copies their objects from a few lists, which spares a read and a batch for
// each. Until then nothing is stored, so a plan that is refused leaves no copy.
func (k *Keeper) Expect(writes []Write) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, w := range writes {
		// A container is stored with what it holds at the time of the write.
		if k.copies[w.Object.UID] == nil && !w.Resource.IsContainer() {
			k.expected = append(k.expected, w)
		}
	}
}

// prepare leaves whatever it cannot store to each write's own turn, which then says why.
func (k *Keeper) prepare(ctx context.Context) {
	if k.preparing.Acquire(ctx, 1) != nil {
		return
	}
	defer k.preparing.Release(1)
	k.mu.Lock()
	writes := k.expected
	k.expected = nil
	k.mu.Unlock()
	if len(writes) == 0 || k.store.Check(ctx) != nil {
		return
	}
	var (
		b      batch
		copies = map[types.UID]*kept{}
		ahead  = k.newForecast(false)
	)
	defer ahead.wait()
	flush := func() error {
		ahead.wait()
		backup, err := k.append(ctx, b.close())
		if err == nil {
			for uid, c := range copies {
				c.backup = backup
				k.remember(uid, c)
			}
		}
		b, copies = batch{}, map[types.UID]*kept{}
		return err
	}
	visit := func(w Write, body []byte) error {
		c := &kept{id: newID(), write: w.digest()}
		if e, err := w.entry(c.id, body); err == nil && b.add(e) == nil {
			copies[w.Object.UID] = c
			k.noteOwners(w)
			ahead.examine(ctx, c, w, w, body)
		}
		if b.packed.Len() < batchBytes {
			return nil
		}
		return flush()
	}
	unlisted, err := k.list(ctx, writes, visit)
	// A dependent cannot wait for its own turn, since the garbage collector may take it first.
	expected := map[types.UID]bool{}
	for _, w := range writes {
		expected[w.Object.UID] = true
	}
	for _, w := range unlisted {
		dependent := slices.ContainsFunc(w.Object.Owners, func(ref metav1.OwnerReference) bool { return expected[ref.UID] })
		if err == nil && w.ends() && dependent {
			if body, unread := k.client.GetRaw(ctx, w.Resource, w.Object.Key()); unread == nil {
				err = visit(w, body)
			}
		}
	}
	if err == nil && len(copies) > 0 {
		_ = flush()
	}
}

func (k *Keeper) noteOwners(w Write) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, ref := range w.Object.Owners {
		if w.ends() {
			k.dependents[ref.UID] = append(k.dependents[ref.UID], w.Object.UID)
		}
	}
}

// collect keeps for good the copies of what the garbage collector may take because an owner has gone.
func (k *Keeper) collect(owner types.UID) {
	dependents := k.dependents[owner]
	delete(k.dependents, owner)
	for _, uid := range dependents {
		if c := k.copies[uid]; c != nil {
			c.collected = true
		}
		k.collect(uid)
	}
}
