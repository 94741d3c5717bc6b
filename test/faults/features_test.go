package faults

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	. "excise.dev/excise/test/support"
)

// features are the optional parts of a schedule's spec. The zero value selects by label, and uses none.
type features struct {
	// picks is how the objects are selected.
	picks                      string
	backup, approved, ifUnused bool
}

func chooseFeatures(seed uint64, kind string, once bool) features {
	random := rand.New(rand.NewPCG(seed, 1))
	ways := []string{"", "where", "dueAt", "keepNewest"}
	if kind == "FinalizerRemoval" { // Its objects are terminating, so the garbage collector does not get there first.
		ways[3] = "ownerMissing"
	}
	if kind != "SecretKeyRemoval" {
		ways = append(ways, "pattern")
	}
	if once {
		ways = append(ways, "names")
	}
	f := features{picks: ways[random.IntN(len(ways))], backup: random.IntN(2) == 0, approved: once && random.IntN(3) == 0}
	f.ifUnused = kind == "ResourceRemoval" && f.picks != "keepNewest" && f.picks != "names" && random.IntN(2) == 0
	return f
}

// prepare adds what the features need: objects that match and must be spared, and the digests of previews.
func (w *world) prepare() {
	if w.picks == "keepNewest" || w.picks == "dueAt" {
		time.Sleep(time.Second) // Creation times are in whole seconds.
	}
	for _, group := range []string{"a", "b"} {
		name := "spared-" + group
		if w.picks == "keepNewest" || w.ifUnused {
			w.spared = append(w.spared, w.create(name, group, 1))
		}
		if w.picks == "keepNewest" && w.kind == "FieldRemoval" { // Each kind keeps its own.
			w.spared = append(w.spared, w.create(name, group, 0))
		}
		if w.ifUnused {
			Pod(w.ns, name, "volumes: [{name: settings, configMap: {name: "+name+"}}]")
		}
	}
	for _, group := range []string{"a", "b"} {
		if w.approved {
			preview := NewRemoval(w.kind, w.ns, "%s, dryRun: true", w.spec(group, "Once"))
			w.digests[group] = preview.Ready("DryRun").PlanDigest
			preview.Delete()
		}
	}
}

func (w *world) target(group string) string {
	kinds := "apiVersion: v1, kind: ConfigMap, "
	switch {
	case w.kind == "SecretKeyRemoval":
		kinds = ""
	case w.picks == "pattern":
		kinds = "kinds: ['configmap*', 'secret*'], "
	case w.kind == "FieldRemoval":
		kinds = "kinds: [configmaps, secrets], "
	}
	selection := "selector: {matchLabels: {group: " + group + "}}"
	switch w.picks {
	case "where":
		selection = `all: true, where: "object.metadata.?labels.?group.orValue('') == '` + group + `'"`
	case "dueAt":
		selection += `, dueAt: "'1s'"`
	case "keepNewest":
		selection += ", keepNewest: {count: 1}"
	case "ownerMissing":
		selection += ", ownerMissing: true"
	case "names":
		var names []string
		for _, o := range map[string][]Object{"a": w.planned, "b": w.second}[group] {
			names = append(names, o.GetName())
		}
		selection = "names: [" + strings.Join(names, ", ") + "]"
	}
	return "target: {" + kinds + selection + "}"
}

func (w *world) spec(group, mode string) string {
	spec := "mode: " + mode + ", " + w.target(group) + map[string]string{
		"SecretKeyRemoval": ", keys: [doomed], deleteIfEmpty: true",
		"FinalizerRemoval": ", finalizers: [" + doomed + "], terminatingFor: 0s",
		"FieldRemoval":     ", annotations: [doomed], configMapKeys: [doomed]",
	}[w.kind]
	if w.backup {
		spec += ", backup: {}"
	}
	if w.ifUnused {
		spec += ", ifInUse: Skip"
	}
	if digest := w.digests[group]; digest != "" {
		spec += fmt.Sprintf(", expectPlan: %q", digest)
	}
	return spec
}

// checkBackup finds a copy of every object that only the removal has changed.
func (w *world) checkBackup(r Removal, objects []Object) {
	GinkgoHelper()
	preview := Excise("restore", w.kind+"/"+r.GetName(), "-n", w.ns, "--dry-run")
	for _, o := range objects {
		if !w.disturbed[o.GetUID()] {
			Expect(preview.Stdout).To(ContainSubstring("/"+o.GetName()+":"), "the backup has no copy of %s; %s", o.GetName(), preview.Stderr)
		}
	}
}
