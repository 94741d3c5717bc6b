package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// plugin times one run of the plugin, and returns its standard output.
func (r *rig) plugin(args ...string) (took time.Duration, output string) {
	cmd := exec.Command(filepath.Join(r.Root, "bin", "kubectl-excise"), args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = r.Env(), &stderr
	took = timed(func() {
		out, err := cmd.Output()
		if output = string(out); err != nil {
			_, _ = os.Stderr.WriteString(stderr.String())
			check(err)
		}
	})
	return took, output
}

// findStuck compares the plugin with the usual way to find what is terminating: one kubectl get for each kind, as
// JSON, since a table does not show it.
func (r *rig) findStuck() {
	const stuck = 20
	r.fill(*size-stuck, deletes.create)
	namespace := r.fill(stuck, finalizers.create)
	kinds := strings.Fields(must(r.Run("", "kubectl", "api-resources", "--verbs=list", "-o", "name")))
	var ours, each, together []time.Duration
	for range *rounds {
		took, found := r.plugin("stuck", "-A", "--older-than=0s", "-o", "json")
		if ours = append(ours, took); strings.Count(found, `"namespace": "`+namespace+`"`) < stuck {
			check(errors.New("the plugin did not find what is stuck"))
		}
		each = append(each, timed(func() {
			for _, kind := range kinds {
				must(r.Run("", "kubectl", "get", kind, "-A", "-o", "json"))
			}
		}))
		together = append(together, timed(func() { must(r.Run("", "kubectl", "get", strings.Join(kinds, ","), "-A", "-o", "json")) }))
	}
	reportRatio("kubectl excise stuck -A", ours, each, "a kubectl get for each kind", 0.1)
	reportRatio("kubectl excise stuck -A", ours, together, "one kubectl get of all kinds", 0.1)
}
