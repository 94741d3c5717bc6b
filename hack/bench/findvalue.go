package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// findValue compares the search with one kubectl get of the same kinds, whose output would then need searching.
func (r *rig) findValue() {
	const value = "made-up-Zq81"
	r.fill(*size/2, secretOf(1<<10))
	r.fill(*size/2, configMapOf(1<<10, 100))
	r.fill(*size/20, secretOf(256<<10))
	r.fill(1, func(r *rig, meta metav1.ObjectMeta) error {
		return r.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"dsn": "password=" + value}})
	})
	kinds := strings.Fields(must(r.Run("", "kubectl", "api-resources", "--verbs=list", "-o", "name")))
	var ours, theirs []time.Duration
	peak := 0
	for range *rounds {
		var found strings.Builder
		search := exec.Command(filepath.Join(r.Root, "bin", "kubectl-excise"), "find-value", "-A", "-o", "json")
		search.Env, search.Stdin, search.Stdout, search.Stderr = r.Env(), strings.NewReader(value), &found, os.Stderr
		ours = append(ours, timed(func() { peak = max(peak, runForPeak(search)) }))
		if !strings.Contains(found.String(), "key dsn") || !strings.Contains(found.String(), `"unseen": []`) {
			check(errors.New("the plugin did not search everything: " + found.String()))
		}
		get := exec.Command(filepath.Join(r.Bin, "kubectl"), "get", strings.Join(kinds, ","), "-A", "-o", "json")
		get.Env = r.Env()
		theirs = append(theirs, timed(func() { check(get.Run()) }))
	}
	reportRatio("kubectl excise find-value -A", ours, theirs, "one kubectl get of all kinds", 0.5)
	reportMemory("kubectl excise find-value -A", peak, 128)
}

// runForPeak returns a command's largest resident set in MiB, as last seen. Its rusage would include this process's.
func runForPeak(cmd *exec.Cmd) (peak int) {
	check(cmd.Start())
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case err := <-ended:
			check(err)
			return peak
		case <-time.After(10 * time.Millisecond):
		}
		status, _ := os.ReadFile("/proc/" + strconv.Itoa(cmd.Process.Pid) + "/status") // It may just have ended.
		if match := highWaterMark.FindSubmatch(status); match != nil {
			peak = (must(strconv.Atoi(string(match[1]))) + 1023) / 1024
		}
	}
}
