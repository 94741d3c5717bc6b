package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"excise.dev/excise/api/v1alpha1"
	"excise.dev/excise/hack/localcluster"
	"excise.dev/excise/internal/status"
)

const workers = 16

// rig is a control plane with the operator running.
type rig struct {
	*localcluster.Cluster
	operator   *localcluster.Operator
	client     client.WithWatch
	metadata   metadata.Interface
	namespaces int
}

func withRig(measure func(*rig)) {
	log.SetLogger(logr.Discard())
	r := &rig{Cluster: must(localcluster.Start(localcluster.Options{}))}
	defer func() { check(r.Stop()) }()
	check(r.Install())
	check(v1alpha1.AddToScheme(scheme.Scheme))
	r.client, r.metadata = must(client.NewWithWatch(r.Config, client.Options{})), must(metadata.NewForConfig(r.Config))
	r.restartOperator()
	measure(r)
}

// restartOperator gives a new process, whose peak memory is its own, and returns once that does work.
func (r *rig) restartOperator(args ...string) { r.restartAs("", args...) }

func (r *rig) restartAs(program string, args ...string) {
	if r.operator != nil {
		check(r.operator.Terminate())
	}
	r.operator = must(r.StartOperator(localcluster.OperatorOptions{Binary: program, Args: args, Profiles: *profiles != ""}))
	r.remove(finalizers.removal(r.namespace(), "warm-up", v1alpha1.Selection{Name: "absent"}), 0)
	check(wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		conn, err := net.Dial("tcp", r.operator.MetricsAddress) // It listens once it has made its certificate.
		return err == nil && conn.Close() == nil, nil
	}))
}

func (r *rig) namespace() string {
	r.namespaces++
	name := "bench-" + strconv.Itoa(r.namespaces)
	check(r.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
	return name
}

func each(n int, work func(i int) error) {
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range n {
		group.Go(func() error { return work(i) })
	}
	check(group.Wait())
}

// remove returns the time from creating a removal until it is Ready, having changed as many objects as expected.
func (r *rig) remove(removal v1alpha1.Removal, changed int) time.Duration {
	return r.removeAll([]v1alpha1.Removal{removal}, changed)
}

// removeAll is remove for removals of one kind in one namespace, applied at once.
func (r *rig) removeAll(removals []v1alpha1.Removal, changed int) time.Duration {
	gvk := must(r.client.GroupVersionKindFor(removals[0]))
	list, ok := must(scheme.Scheme.New(gvk.GroupVersion().WithKind(gvk.Kind + "List"))).(client.ObjectList)
	if !ok {
		check(errors.New("no list for " + gvk.Kind))
	}
	waiting := map[string]bool{}
	for _, removal := range removals {
		waiting[removal.GetName()] = true
	}
	return timed(func() {
		each(len(removals), func(i int) error { return r.client.Create(ctx, removals[i]) })
		for len(waiting) > 0 { // The server ends a watch that falls behind.
			r.awaitReady(list, removals[0].GetNamespace(), waiting, changed)
		}
	})
}

// awaitReady takes the removals that are Ready out of waiting, until none is left or its watch ends.
func (r *rig) awaitReady(list client.ObjectList, namespace string, waiting map[string]bool, changed int) {
	watcher := must(r.client.Watch(ctx, list, client.InNamespace(namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}))
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		seen, ok := event.Object.(v1alpha1.Removal)
		if !ok || !waiting[seen.GetName()] {
			continue
		}
		current := seen.GetStatus()
		ready := status.Ready(current)
		if status.IsStalled(current) || (ready.Status == metav1.ConditionTrue && current.Summary.Changed != int64(changed)) {
			check(fmt.Errorf("%s did not change %d objects: %s", seen.GetName(), changed, ready.Message))
		}
		if ready.Status == metav1.ConditionTrue {
			if delete(waiting, seen.GetName()); len(waiting) == 0 {
				return
			}
		}
	}
}

// kubectlPatch times one kubectl process that takes a finalizer off.
func (r *rig) kubectlPatch(key types.NamespacedName) time.Duration {
	return timed(func() {
		must(r.Run("", "kubectl", "patch", "configmap", key.Name, "-n", key.Namespace, "--type=json", "-p", `[{"op":"remove","path":"/metadata/finalizers/0"}]`))
	})
}

var requestSeries = regexp.MustCompile(`(?m)^rest_client_requests_total\{code="([^"]*)".*method="(\w+)".*\} (\S+)$`)

// requests counts what the operator has sent with any of the methods, or with all if none is given.
func (r *rig) requests(methods ...string) int {
	return r.countRequests(func(_, method string) bool { return len(methods) == 0 || slices.Contains(methods, method) })
}

func (r *rig) refusals() int {
	return r.countRequests(func(code, _ string) bool { return code == "403" })
}

func (r *rig) countRequests(wanted func(code, method string) bool) (n int) {
	request := must(http.NewRequest(http.MethodGet, "https://"+r.operator.MetricsAddress+"/metrics", nil))
	request.Header.Set("Authorization", "Bearer "+r.Config.BearerToken)
	// The operator makes its own certificate.
	reply, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}).RoundTrip(request)
	check(err)
	defer reply.Body.Close()
	series := requestSeries.FindAllStringSubmatch(string(must(io.ReadAll(reply.Body))), -1)
	if len(series) == 0 {
		check(errors.New("the metrics have no request counts: " + reply.Status))
	}
	for _, one := range series {
		if wanted(one[1], one[2]) {
			n += int(must(strconv.ParseFloat(one[3], 64)))
		}
	}
	return n
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory is the operator's largest resident set so far, in MiB. It needs Linux.
func (r *rig) peakMemory() int {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", r.operator.PID())))
	return (must(strconv.Atoi(string(highWaterMark.FindSubmatch(status)[1]))) + 1023) / 1024
}
